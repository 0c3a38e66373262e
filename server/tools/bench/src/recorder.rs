use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;

use crate::setup::run_all;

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
    /// The time spent in [`Recorder::driving`], and the processor time that the generator used meanwhile.
    driving: Duration,
    processor: Duration,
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
    /// The generator has one thread, so near 1 it is the generator that limits the result.
    generator_cores: f64,
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().expect("processor time is not negative")
}

impl Recorder {
    pub fn for_window(after: Duration, length: Duration) -> Self {
        let from = Instant::now() + after;
        Self { from, until: Some(from + length), ..Self::from_now() }
    }

    pub fn from_now() -> Self {
        let (from, latencies_us) = (Instant::now(), Histogram::new(3).expect("three digits are supported"));
        let measurements =
            Measurements { latencies_us, last: from, driving: Duration::ZERO, processor: Duration::ZERO };
        Self { from, until: None, measurements: Rc::new(measurements.into()) }
    }

    /// Runs the part of a workload that is measured, and notes what it costs the generator.
    pub async fn driving<T>(&self, work: impl Future<Output = T>) -> T {
        let (began, used) = (Instant::now(), processor_time());
        let result = work.await;
        let mut measurements = self.measurements.borrow_mut();
        measurements.processor += processor_time() - used;
        measurements.driving += began.elapsed();
        result
    }

    /// Runs the tasks of a workload that is measured from end to end.
    pub async fn run_all<T: 'static>(
        &self,
        tasks: impl IntoIterator<Item = impl Future<Output = anyhow::Result<T>> + 'static>,
    ) -> anyhow::Result<Vec<T>> {
        self.driving(run_all(tasks)).await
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
        let Measurements { latencies_us, last, driving, processor } = &*self.measurements.borrow();
        let (operations, seconds) = (latencies_us.len(), (self.until.unwrap_or(*last) - self.from).as_secs_f64());
        Summary {
            operations,
            seconds,
            per_second: if operations == 0 { 0.0 } else { operations as f64 / seconds },
            p50_us: latencies_us.value_at_quantile(0.5),
            p99_us: latencies_us.value_at_quantile(0.99),
            max_us: latencies_us.max(),
            generator_cores: if driving.is_zero() { 0.0 } else { processor.div_duration_f64(*driving) },
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { operations, seconds, per_second, .. } = self;
        let [p50, p99, max] = [self.p50_us, self.p99_us, self.max_us].map(Duration::from_micros);
        write!(
            formatter,
            "{operations} in {seconds:.2} s: {per_second:.0} a second; p50 {p50:?}, p99 {p99:?}, max {max:?}; \
             the generator used {:.0}% of a core",
            self.generator_cores * 100.0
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
