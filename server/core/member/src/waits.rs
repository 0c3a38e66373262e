//! How long writes wait at each stage, by Little's law: the depth of a stage, integrated over time, is the sum of the
//! waits in it. So no write carries a timestamp, and one that never completes still shows.

/// One stage, since the member was opened. Times are in any one unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Occupancy {
    pub depth: u64,
    pub entered: u64,
    pub waited: u64,
    at: u64,
}

impl Occupancy {
    pub fn advance(&mut self, now: u64) {
        self.waited += self.depth * now.saturating_sub(self.at);
        self.at = self.at.max(now);
    }

    /// How many were in the stage at some time since `earlier`.
    pub fn visits_since(&self, earlier: &Self) -> u64 {
        self.entered - earlier.entered + earlier.depth
    }

    /// Their mean wait within that time.
    pub fn mean_since(&self, earlier: &Self) -> f64 {
        (self.waited - earlier.waited) as f64 / self.visits_since(earlier).max(1) as f64
    }
}

/// In milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Waits {
    /// The sum, for this member's writes, of the time from their arrival until they were forwarded.
    pub admission: u64,
    /// This member's writes, from then until they are applied here.
    pub forwarded: Occupancy,
    /// On a leader, everyone's writes until they are proposed.
    pub unproposed: Occupancy,
    /// Everyone's writes, from their commit until they are applied here.
    pub unapplied: Occupancy,
}

impl Waits {
    pub(crate) fn advance(&mut self, now: u64) {
        for stage in [&mut self.forwarded, &mut self.unproposed, &mut self.unapplied] {
            stage.advance(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_never_completes_has_waited_all_along() {
        let mut stage = Occupancy { depth: 2, entered: 2, ..Occupancy::default() };
        stage.advance(500);
        let earlier = stage;
        stage.advance(3_500);
        assert_eq!((stage.visits_since(&earlier), stage.mean_since(&earlier)), (2, 3_000.0));
    }
}
