//! Counts how often each notable path was reached, so that we notice when the seeds stop exercising one.

use std::fmt;

macro_rules! probes {
    ($($name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Probe {
            $($name,)*
        }

        const ALL: &[Probe] = &[$(Probe::$name,)*];
    };
}

probes! {
    Event,
    Entry,
    Reply,
    Sync,
    Notification,
    CatchUpNotification,
    LockGrant,
    Resume,
    Expiry,
    ContainerCleanup,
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
    RecursiveRemove,
    Scenario,
    Crash,
    CrashWhileFounding,
    MaybeStale,
    RefusedToStart,
    DiskFailure,
    DiskFull,
    Wipe,
    Corruption,
    Rollback,
    Copy,
    Swap,
    DiskReassignment,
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
    ConnectionResumed,
    ReplyAfterResuming,
    EventAfterResuming,
    EntriesAppliedAgain,
    ConnectionNotFrozen,
    StoppedInsteadOfFreezing,
    CrashWhileRenewing,
    CrashWhileDraining,
    CrashAfterFreezing,
    CrashWhileGiving,
    OnlySomeSocketsKept,
    KeeperCrash,
    KeeperUnreachable,
    SlowSuccessor,
    ClosedByKeeper,
    CrashBeforeResuming,
    CrashAfterResuming,
    UnreadableState,
    Overtaken,
    NeedsManualRecovery,
    ApacheDiff,
    ApacheTrunc,
    ApacheFuzzySnap,
    ApacheLostTail,
    ApacheExpiry,
    SessionChangedSides,
    AbortOrResume,
    CutOverGivenUp,
    LedByStop,
    LedByReconfig,
    LedByDisks,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Coverage([u64; ALL.len()]);

impl Default for Coverage {
    fn default() -> Self {
        Self([0; ALL.len()])
    }
}

impl Coverage {
    pub(crate) fn hit(&mut self, probe: Probe) {
        self.add(probe, 1);
    }

    pub(crate) fn add(&mut self, probe: Probe, count: u64) {
        self.0[probe as usize] += count;
    }

    pub(crate) fn count(&self, probe: Probe) -> u64 {
        self.0[probe as usize]
    }

    pub fn merge(&mut self, other: &Self) {
        ALL.iter().for_each(|&probe| self.add(probe, other.count(probe)));
    }

    pub fn missed(&self) -> Vec<Probe> {
        ALL.iter().copied().filter(|&probe| self.count(probe) == 0 && probe != Probe::NeedsManualRecovery).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(ALL.iter().map(|&probe| (probe, self.count(probe)))).finish()
    }
}
