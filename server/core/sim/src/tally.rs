//! What the seeds reached, so that a simulator that has gone blind is noticed.

use std::fmt;

macro_rules! seen {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Seen {
            $($name,)*
        }

        const ALL: &[Seen] = &[$(Seen::$name,)*];
    };
}

seen! {
    Event,
    Entry,
    Reply,
    Sync,
    Notification,
    CatchUpNotification,
    LockGrant,
    Resume,
    Expiry,
    Sweep,
    OversizedRequest,
    FullSocket,
    SlowReaderKept,
    ForwardRepeated,
    Epoch,
    CounterExhausted,
    Diff,
    Trunc,
    Snap,
    LogRead,
    Purge,
    PurgeForSpace,
    AheadOfDisk,
    GrowthRefused,
    WatchRefused,
    ClosingInBatches,
    Trial,
    Crash,
    CrashWhileFounding,
    Doubt,
    RefusedToStart,
    DiskFailure,
    DiskFull,
    Wipe,
    Rot,
    Rollback,
    Copy,
    Swap,
    Reseating,
    Edit,
    LevelRaised,
    StallExplained,
    CorruptionRepaired,
    DivergenceRepaired,
    Admission,
    MembershipChange,
    LeaderRemoved,
    Handover,
    GracefulStop,
    WaitsForAPerson,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally([u64; ALL.len()]);

impl Default for Tally {
    fn default() -> Self {
        Self([0; ALL.len()])
    }
}

impl Tally {
    pub(crate) fn note(&mut self, seen: Seen) {
        self.add(seen, 1);
    }

    pub(crate) fn add(&mut self, seen: Seen, count: u64) {
        self.0[seen as usize] += count;
    }

    pub fn count(&self, seen: Seen) -> u64 {
        self.0[seen as usize]
    }

    pub fn merge(&mut self, other: &Self) {
        ALL.iter().for_each(|&seen| self.add(seen, other.count(seen)));
    }

    pub fn unseen(&self) -> Vec<Seen> {
        ALL.iter().copied().filter(|&seen| self.count(seen) == 0 && seen != Seen::WaitsForAPerson).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(ALL.iter().map(|&seen| (seen, self.count(seen)))).finish()
    }
}
