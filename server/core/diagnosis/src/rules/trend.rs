//! How a count moved over the window. A rise counts only if it shows in each third, which rules out bursts.

use crate::{Member, Sample};

/// A count at the window's start, at its thirds and at its end, each with its time in seconds.
#[derive(Clone, Copy)]
pub struct Trend([(f64, f64); 4]);

impl Trend {
    /// `None` unless four samples have the count.
    pub fn of(member: &Member, count: impl Fn(&Sample) -> Option<f64>) -> Option<Self> {
        Self::through(&Vec::from_iter(member.samples.iter().filter_map(|sample| Some((sample.at_ms, count(sample)?)))))
    }

    pub fn through(points: &[(u64, f64)]) -> Option<Self> {
        let last = points.len().checked_sub(1).filter(|last| *last >= 3)?;
        Some(Self([0, 1, 2, 3].map(|third| points[third * last / 3]).map(|(at_ms, count)| (at_ms as f64 / 1e3, count))))
    }

    pub fn first(self) -> f64 {
        self.0[0].1
    }

    pub fn last(self) -> f64 {
        self.0[3].1
    }

    pub fn gain(self) -> f64 {
        self.last() - self.first()
    }

    pub fn seconds(self) -> f64 {
        self.0[3].0 - self.0[0].0
    }

    pub fn rate(self) -> f64 {
        self.gain() / self.seconds().max(1e-3)
    }

    /// The least that it gained in any third.
    pub fn least_gain(self) -> f64 {
        self.0.windows(2).map(|pair| pair[1].1 - pair[0].1).fold(f64::INFINITY, f64::min)
    }

    /// Whether it rose throughout, and by `rate` a second in all.
    pub fn sustains(self, rate: f64) -> bool {
        self.least_gain() > 0.0 && self.rate() >= rate
    }
}
