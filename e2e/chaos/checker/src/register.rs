//! The sequential model: a znode is a register with a version.

use std::time::Duration;

use porcupine_rs::{CheckResult, Model, Operation};

use crate::history::{Outcome, Record};

const CHECK_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
struct Register {
    value: u64,
    version: u32,
}

impl Register {
    fn write(self, value: u64, expected: Option<u32>) -> Option<Self> {
        expected.is_none_or(|version| version == self.version).then_some(Self { value, version: self.version + 1 })
    }
}

impl Model for Register {
    type State = Self;
    type Op = Outcome;
    type Metadata = ();

    fn init() -> Self {
        Self::default()
    }

    fn step(&state: &Self, &outcome: &Outcome) -> (bool, Self) {
        match outcome {
            Outcome::Read { value, version } => (state == Self { value, version }, state),
            Outcome::Written { value, expected, version } => {
                let next = Self { value, version };
                (state.write(value, expected) == Some(next), next)
            }
            Outcome::Refused { expected } => (expected != state.version, state),
            Outcome::Unanswered { value, expected } => (true, state.write(value, expected).unwrap_or(state)),
        }
    }
}

/// Checks the records of one register.
pub fn check(records: &[Record]) -> CheckResult {
    let operations: Vec<Operation<Register>> = records
        .iter()
        .map(|record| Operation {
            client_id: None,
            call_time: record.called_ns,
            // A write that never took effect is one that is ordered after everything else.
            return_time: match record.outcome {
                Outcome::Unanswered { .. } => i64::MAX,
                _ => record.returned_ns,
            },
            op: record.outcome,
            metadata: None,
        })
        .collect();
    porcupine_rs::check_operations_timeout(&operations, CHECK_TIMEOUT)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_legal(history: &[(i64, i64, Outcome)]) -> bool {
        let records: Vec<Record> = history
            .iter()
            .map(|&(called_ns, returned_ns, outcome)| Record { register: 0, called_ns, returned_ns, outcome })
            .collect();
        check(&records) == CheckResult::Ok
    }

    fn read(value: u64, version: u32) -> Outcome {
        Outcome::Read { value, version }
    }

    fn written(value: u64, expected: Option<u32>, version: u32) -> Outcome {
        Outcome::Written { value, expected, version }
    }

    const UNANSWERED: Outcome = Outcome::Unanswered { value: 7, expected: None };

    #[test]
    fn a_read_may_miss_a_write_only_while_that_is_under_way() {
        assert!(is_legal(&[(0, 3, written(7, None, 1)), (1, 2, read(0, 0))]));
        assert!(!is_legal(&[(0, 1, written(7, None, 1)), (2, 3, read(0, 0))]));
    }

    #[test]
    fn two_writes_cannot_both_win_one_version() {
        let winner = (0, 3, written(7, Some(0), 1));
        assert!(is_legal(&[winner, (1, 2, Outcome::Refused { expected: 0 })]));
        assert!(!is_legal(&[winner, (1, 2, written(8, Some(0), 1))]));
        assert!(!is_legal(&[winner, (1, 2, written(8, Some(0), 2))]));
    }

    #[test]
    fn a_refusal_needs_a_cause() {
        assert!(!is_legal(&[(0, 1, Outcome::Refused { expected: 0 })]));
    }

    #[test]
    fn an_unanswered_write_may_happen_late_or_never() {
        assert!(is_legal(&[(0, 1, UNANSWERED), (2, 3, read(0, 0))]));
        assert!(is_legal(&[(0, 1, UNANSWERED), (2, 3, read(0, 0)), (4, 5, read(7, 1))]));
    }

    #[test]
    fn an_unanswered_write_may_not_happen_twice_or_be_undone() {
        assert!(!is_legal(&[(0, 1, UNANSWERED), (2, 3, read(7, 2))]));
        assert!(!is_legal(&[(0, 1, UNANSWERED), (2, 3, read(7, 1)), (4, 5, read(0, 0))]));
    }
}
