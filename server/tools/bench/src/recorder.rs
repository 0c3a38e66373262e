use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::Serialize;

/// Counts the operations that complete within a window. Clones share the count.
#[derive(Clone)]
pub struct Recorder {
    from: Instant,
    /// `None` for work that is done once, whose window closes with its last operation.
    until: Option<Instant>,
    measurements: Rc<RefCell<Measurements>>,
}

struct Measurements {
    latencies_us: Histogram<u64>,
    last: Instant,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    operations: u64,
    seconds: f64,
    per_second: f64,
    p50_us: u64,
    p99_us: u64,
    max_us: u64,
}

impl Recorder {
    pub fn for_window(after: Duration, length: Duration) -> Self {
        let from = Instant::now() + after;
        Self { from, until: Some(from + length), ..Self::from_now() }
    }

    pub fn from_now() -> Self {
        let (from, latencies_us) = (Instant::now(), Histogram::new(3).expect("three digits are supported"));
        Self { from, until: None, measurements: Rc::new(Measurements { latencies_us, last: from }.into()) }
    }

    pub fn is_open(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    pub fn record(&self, began: Instant, ended: Instant) {
        if ended >= self.from && self.is_open(ended) {
            let mut measurements = self.measurements.borrow_mut();
            measurements.latencies_us.record((ended - began).as_micros() as u64).expect("the histogram grows");
            measurements.last = ended;
        }
    }

    pub fn summary(&self) -> Summary {
        let Measurements { latencies_us, last } = &*self.measurements.borrow();
        let (operations, seconds) = (latencies_us.len(), (self.until.unwrap_or(*last) - self.from).as_secs_f64());
        Summary {
            operations,
            seconds,
            per_second: if operations == 0 { 0.0 } else { operations as f64 / seconds },
            p50_us: latencies_us.value_at_quantile(0.5),
            p99_us: latencies_us.value_at_quantile(0.99),
            max_us: latencies_us.max(),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operations, seconds, per_second, .. } = self;
        let [p50, p99, max] = [self.p50_us, self.p99_us, self.max_us].map(Duration::from_micros);
        write!(
            formatter,
            "{operations} in {seconds:.2} s: {per_second:.0} a second; p50 {p50:?}, p99 {p99:?}, max {max:?}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_ends_within_the_window_counts() {
        let second = Duration::from_secs(1);
        let recorder = Recorder::for_window(second, 2 * second);
        for ended in [recorder.from - second / 2, recorder.from, recorder.from + second, recorder.from + 2 * second] {
            recorder.record(ended - Duration::from_micros(700), ended);
        }
        let summary = recorder.summary();
        assert_eq!((summary.operations, summary.per_second, summary.p99_us), (2, 1.0, 700));
    }
}
