//! Why a member does not serve: from its own status if it answers, and otherwise from its pod.

use std::fmt;

use k8s_openapi::api::core::v1::Pod;
use quorate_admin::Status;

use crate::pods::{describe_exit, failed_exit, is_ready, why_not_running};
use crate::record::{MemberId, join_ids};

#[derive(Debug, PartialEq, Eq)]
pub struct Diagnosis {
    severity: Severity,
    /// One word, for a condition.
    reason: String,
    pub message: String,
}

/// From the least likely root cause to the most. Members stall because others have exited, and seldom the other way
/// round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Severity {
    Unexplained,
    Stalled,
    Broken,
}

impl Diagnosis {
    /// `answer` is absent unless the member's container runs.
    pub fn of(pod: Option<&Pod>, answer: Option<&Result<Status, String>>, is_foreign: bool) -> Option<Self> {
        let Some(pod) = pod else {
            return Some(Self::new(Severity::Unexplained, "NotRunning", "it has no pod"));
        };
        match (answer, failed_exit(pod)) {
            _ if pod.metadata.deletion_timestamp.is_some() => {
                Some(Self::new(Severity::Unexplained, "NotRunning", "its pod is terminating"))
            }
            (Some(Ok(status)), _) => Self::reported(status, is_foreign),
            (None, Some(exit)) => Some(Self::new(Severity::Broken, "Exited", describe_exit(exit))),
            // A member that exits at every start also runs for a moment at every start.
            (Some(Err(cause)), Some(exit)) if !is_ready(pod) => {
                Some(Self::new(Severity::Broken, "Exited", format!("{cause}; before that, {}", describe_exit(exit))))
            }
            (Some(Err(cause)), _) => Some(Self::new(Severity::Unexplained, "NoAnswer", cause)),
            (None, None) => {
                let why = why_not_running(pod).unwrap_or_else(|| "its pod is starting".into());
                Some(Self::new(Severity::Unexplained, "NotRunning", why))
            }
        }
    }

    /// For a member whose pod Kubernetes will not create.
    pub fn refused(cause: &str) -> Self {
        Self::new(Severity::Broken, "PodRefused", format!("its pod is refused: {cause}"))
    }

    fn reported(status: &Status, is_foreign: bool) -> Option<Self> {
        match (&status.stall, &status.disk_trouble) {
            // Only the operator knows which ensemble is the right one.
            _ if is_foreign => {
                Some(Self::new(Severity::Broken, "ForeignVolume", "its volume belongs to another ensemble"))
            }
            (Some(stall), None) => Some(Self::new(Severity::Stalled, &stall.reason, &stall.message)),
            (Some(stall), Some(_)) => Some(Self::new(Severity::Broken, &stall.reason, &stall.message)),
            (None, Some(cause)) => Some(Self::new(Severity::Broken, "DiskTrouble", cause)),
            (None, None) if status.serving => None,
            (None, None) => {
                Some(Self::new(Severity::Unexplained, "NotServing", "it has yet to catch up with a leader"))
            }
        }
    }

    fn new(severity: Severity, reason: &str, message: impl Into<String>) -> Self {
        Self { severity, reason: reason.into(), message: message.into() }
    }
}

/// Those of a whole cluster, the likeliest root cause first, since a condition's message may be cut short.
pub struct Diagnoses(Vec<(Diagnosis, Vec<MemberId>)>);

impl Diagnoses {
    pub fn reason(&self) -> Option<&str> {
        self.0.first().map(|(diagnosis, _)| diagnosis.reason.as_str())
    }

    pub fn append_to(&self, sentence: &str) -> String {
        if self.0.is_empty() { sentence.into() } else { format!("{sentence}. {self}") }
    }
}

impl FromIterator<(MemberId, Diagnosis)> for Diagnoses {
    fn from_iter<I: IntoIterator<Item = (MemberId, Diagnosis)>>(members: I) -> Self {
        let mut groups: Vec<(Diagnosis, Vec<MemberId>)> = Vec::new();
        for (id, diagnosis) in members {
            match groups.iter_mut().find(|(known, _)| *known == diagnosis) {
                Some((_, ids)) => ids.push(id),
                None => groups.push((diagnosis, vec![id])),
            }
        }
        groups.sort_by_key(|(diagnosis, _)| std::cmp::Reverse(diagnosis.severity));
        Self(groups)
    }
}

impl fmt::Display for Diagnoses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sentences = self.0.iter().map(|(diagnosis, ids)| {
            let noun = if ids.len() == 1 { "Member" } else { "Each of members" };
            let ids = join_ids(ids);
            format!("{noun} {ids}: {}", diagnosis.message.trim_end_matches('.'))
        });
        f.write_str(&sentences.collect::<Vec<_>>().join(". "))
    }
}

#[cfg(test)]
mod tests {
    use quorate_admin::Stall;
    use serde_json::{Value, json};

    use super::*;

    fn pod(ready: bool, state: Value, last_state: Value) -> Pod {
        let container = json!({"name": "quorate", "ready": ready, "state": state, "lastState": last_state});
        serde_json::from_value(json!({"status": {"containerStatuses": [container]}})).unwrap()
    }

    fn failed_start() -> Value {
        json!({"terminated": {"exitCode": 1, "reason": "Error", "message": "INFO starting\nquorate: /data is newer\n"}})
    }

    fn exited() -> Diagnosis {
        let backing_off = json!({"waiting": {"reason": "CrashLoopBackOff"}});
        Diagnosis::of(Some(&pod(false, backing_off, failed_start())), None, false).unwrap()
    }

    fn stalled() -> Diagnosis {
        let stall = Stall { reason: "NoQuorum".into(), message: "it hears no majority; start member 3".into() };
        let answer = Ok(Status { stall: Some(stall), ..Status::default() });
        Diagnosis::of(Some(&pod(false, json!({"running": {}}), json!({}))), Some(&answer), false).unwrap()
    }

    #[test]
    fn a_stall_is_reported_with_the_members_own_message() {
        let diagnoses = Diagnoses::from_iter([(1, stalled())]);
        assert_eq!(diagnoses.reason(), Some("NoQuorum"));
        assert_eq!(diagnoses.append_to("No leader"), "No leader. Member 1: it hears no majority; start member 3");
    }

    #[test]
    fn an_exit_comes_before_the_stalls_that_it_causes() {
        let diagnoses = Diagnoses::from_iter([(1, stalled()), (2, stalled()), (3, exited())]);
        assert_eq!(diagnoses.reason(), Some("Exited"));
        assert_eq!(
            diagnoses.to_string(),
            "Member 3: it exited with code 1: quorate: /data is newer. \
             Each of members 1, 2: it hears no majority; start member 3"
        );
    }

    #[test]
    fn an_exit_is_reported_through_the_next_start_and_forgotten_once_the_member_is_ready() {
        let diagnosis = |ready, answer| {
            Diagnosis::of(Some(&pod(ready, json!({"running": {}}), failed_start())), Some(&answer), false)
                .map(|it| it.reason)
        };
        assert_eq!(diagnosis(false, Err("connection refused".into())).unwrap(), "Exited");
        assert_eq!(diagnosis(true, Err("timed out".into())).unwrap(), "NoAnswer");
        assert_eq!(diagnosis(true, Ok(Status { serving: true, ..Status::default() })), None);
    }

    #[test]
    fn a_member_that_ran_out_of_memory_is_not_explained_by_its_log() {
        let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "message": "INFO serving\n"}});
        assert_eq!(why_not_running(&pod(false, killed, json!({}))).unwrap(), "it exited with code 137: OOMKilled");
    }
}
