//! When to sample the members: ten times, spread over the window.

use std::time::{Duration, Instant};

use crate::exam::MAX_LISTED_WATCHES;
use crate::{Clock, Member, Sample, Source};

const INTERVALS: u32 = 9;

pub struct Schedule<C> {
    clock: C,
    start: Instant,
    window: Duration,
    ticks: u32,
}

/// A sample is due.
#[derive(Clone, Copy)]
pub struct Tick {
    /// Watches cost the most to list, so only the samples that divide the window into thirds have them.
    pub with_watches: bool,
}

impl<C: Clock> Schedule<C> {
    pub fn new(clock: C, window: Duration) -> Self {
        Self { start: clock.now(), clock, window, ticks: 0 }
    }

    /// Waits until the next sample is due. `None` after the last.
    pub async fn next(&mut self) -> Option<Tick> {
        let index = Some(self.ticks).filter(|index| *index <= INTERVALS)?;
        self.ticks += 1;
        // Slow answers stretch the window, because samples taken back to back would show no rates.
        let pause = if index == 0 { Duration::ZERO } else { self.window / INTERVALS };
        self.clock.sleep_until((self.start + pause * index).max(self.clock.now() + pause / 2)).await;
        Some(Tick { with_watches: index % 3 == 0 })
    }
}

impl Member {
    pub fn add(&mut self, sample: Sample, tick: Tick, schedule: &Schedule<impl Clock>) {
        if tick.with_watches && sample.watches.is_none() {
            let why = || format!("listing more than {MAX_LISTED_WATCHES} watches would burden the member");
            self.unavailable.entry(Source::Watches).or_insert_with(why);
        }
        let at_ms = (schedule.clock.now() - schedule.start).as_millis() as u64;
        self.samples.push(Sample { at_ms, ..sample });
    }
}
