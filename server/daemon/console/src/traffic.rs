//! The member's recent request rate and latency, kept so that a page has a history as soon as it opens.

use std::collections::VecDeque;
use std::time::Duration;

use quorate_member::{Now, Summary, Traffic};
use serde::Serialize;

pub const INTERVAL: Duration = Duration::from_secs(2);
const SAMPLES: usize = 150;

#[derive(Default)]
pub struct History {
    last: Option<(Now, Traffic)>,
    pub samples: VecDeque<Sample>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    at_ms: i64,
    reads: Rate,
    writes: Rate,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Rate {
    per_second: f64,
    /// `None` if there was no request.
    mean_ms: Option<f64>,
}

impl History {
    pub fn record(&mut self, now: Now, traffic: Traffic) {
        let Some((then, earlier)) = self.last.replace((now, traffic)) else { return };
        let seconds = now.monotonic.since(then.monotonic).max(1) as f64 / 1e3;
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample {
            at_ms: now.wall_ms,
            reads: Rate::between(earlier.read_latency_ms, traffic.read_latency_ms, seconds),
            writes: Rate::between(earlier.update_latency_ms, traffic.update_latency_ms, seconds),
        });
    }
}

impl Rate {
    fn between(earlier: Summary, later: Summary, seconds: f64) -> Self {
        // `srst`, or reopening the member, starts the counts afresh.
        let since = later.count.checked_sub(earlier.count).zip(later.sum.checked_sub(earlier.sum));
        let (count, sum_ms) = since.unwrap_or((later.count, later.sum));
        Self { per_second: count as f64 / seconds, mean_ms: (count > 0).then(|| sum_ms as f64 / count as f64) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_what_came_since_the_last_sample_or_since_a_reset() {
        let summary = |count, sum| Summary { count, sum, ..Summary::default() };
        let since = |later| Rate::between(summary(100, 500), later, 2.0);
        assert_eq!(since(summary(110, 530)), Rate { per_second: 5.0, mean_ms: Some(3.0) });
        assert_eq!(since(summary(100, 500)), Rate { per_second: 0.0, mean_ms: None });
        assert_eq!(since(summary(4, 2)), Rate { per_second: 2.0, mean_ms: Some(0.5) });
    }
}
