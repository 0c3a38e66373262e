//! The cut-over: the proof that we hold all that Apache has committed, and that it can commit nothing more.
//!
//! With [`Fence::Stop`], for `n` voters and a quorum of `q`:
//!
//! 1. `n - q` voters are seen to be stopped. From then on every quorum includes the leader that we follow.
//! 2. A marker commits. So that leader had its quorum after those stops, and nobody had elected another before them.
//! 3. One more voter is seen to be stopped. No proposal can find a quorum any more.
//! 4. The leader answers a `sync`. So it still led, had nothing outstanding, and has sent us every commit.
//!
//! No step ends on a timeout. A timeout only gives the cut-over up.

use std::collections::{BTreeSet, VecDeque};

use bytes::Bytes;
use quorate_tree::{BridgeChange, BridgePhase, BridgeState, Zxid};
use quorate_wire::ErrorCode;
use quorate_zab::{Epoch, Time};

use crate::forwarding::Milestone;
use crate::servers::Servers;
use crate::upstream::{Upstream, append, check_order, decode};
use crate::voters::{self, Voter};
use crate::{Log, Mode, Probe, Settings, Transaction};

#[derive(Clone, Debug)]
pub struct CutOver {
    pub fence: Fence,
    /// Servers that the caller knows to be stopped. That counts only while they do not answer.
    pub stopped: BTreeSet<usize>,
    pub hold_ms: u64,
    pub allow_clients: bool,
    /// Begin none, and refuse only what the first stops would not mend.
    pub dry_run: bool,
}

#[derive(Clone, Debug)]
pub enum Fence {
    Stop,
    Reconfig,
    /// The records that follow `after` in the most advanced log of a stopped majority.
    Disks {
        after: Zxid,
        transactions: Vec<Bytes>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CutOverError {
    #[error("this ensemble is not taking over from Apache; see quorate.bridge.servers")]
    NoBridge,
    #[error("the bridge is not following Apache's leader")]
    NotFollowing,
    #[error(
        "Apache has {theirs} voters, and quorate.bridge.servers lists {listed}; list every member, with :observer behind each observer"
    )]
    VotersDiffer { theirs: u32, listed: usize },
    #[error(
        "Apache's quorum has groups and weights, so counting stopped voters proves nothing; use the reconfig fence"
    )]
    Weighted,
    #[error("quorate.bridge.servers is wrong about whether {0} is an observer")]
    WrongRole(String),
    #[error("Apache still has clients, on {0}; move them first, or allow them to be cut off")]
    HasClients(String),
    #[error(
        "stop {0} first, which leaves Apache just its quorum; a server that is down must refuse connections, or be named as stopped"
    )]
    StopFirst(String),
    #[error("Apache has one voter, which cannot answer once it is stopped; stop it, and cut over from its disk")]
    SoleVoter,
    #[error("this release of ZooKeeper has no reconfig; stop its members instead")]
    NoReconfig,
    #[error("the bridge has no whole copy of Apache's tree to add the end of a log to; start Apache again")]
    NothingToContinue,
    #[error("the bridge is at {0}, and the end of the log does not continue from there")]
    DoesNotContinue(Zxid),
    #[error("{0} of Apache's voters must be stopped before their logs are read, and only {1} are seen to be")]
    TooFewStopped(usize, usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Progress {
    pub step: Step,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Draining,
    AwaitingStop,
    Proving,
    GivenUp,
}

/// Apache's voters, as the probes and the caller's word show them.
pub(crate) struct Voters<'a> {
    pub settings: &'a Settings,
    pub servers: &'a Servers,
    pub named_stopped: &'a BTreeSet<usize>,
}

impl Voters<'_> {
    fn all(&self) -> impl Iterator<Item = usize> {
        (0..self.settings.servers.len()).filter(|server| self.settings.servers[*server].is_voter)
    }

    /// How many can be stopped with a quorum left.
    fn spare(&self) -> usize {
        self.all().count().saturating_sub(1) / 2
    }

    /// By probes that began after the mark.
    fn stopped(&self, mark: u64) -> BTreeSet<usize> {
        let is_stopped = |server: &usize| match self.servers.since(*server, mark) {
            Some(Probe::Refused) => true,
            Some(Probe::Unreachable) => self.named_stopped.contains(server),
            _ => false,
        };
        self.all().filter(is_stopped).collect()
    }

    /// Those to stop before the marker, and the one to stop after it. Voters that are of no use to Apache go first.
    pub fn order_of_stops(&self, leader: usize) -> (Vec<usize>, Option<usize>) {
        let stopped = self.stopped(0);
        let mut running: Vec<_> = self.all().filter(|server| *server != leader && !stopped.contains(server)).collect();
        running
            .sort_by_key(|server| (matches!(self.servers.latest(*server), Probe::Serving { .. }), usize::MAX - server));
        let later = running.split_off(self.spare().saturating_sub(stopped.len()).min(running.len()));
        (running, later.first().copied())
    }

    fn names(&self, servers: impl IntoIterator<Item = usize>) -> String {
        servers.into_iter().map(|server| self.settings.servers[server].name.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Counting stops proves nothing unless the list is Apache's own.
    fn check_list(&self, state: &BridgeState) -> Result<(), CutOverError> {
        let listed = self.all().count();
        if state.voters == Some(0) {
            return Err(CutOverError::Weighted);
        }
        if let Some(theirs) = state.voters.filter(|theirs| *theirs as usize != listed) {
            return Err(CutOverError::VotersDiffer { theirs, listed });
        }
        let is_wrong = |(server, probe): &(&crate::Server, &Probe)| matches!(probe, Probe::Serving { mode, .. } if server.is_voter == (*mode == Mode::Observer));
        let wrong = self.settings.servers.iter().zip(self.servers.probes()).find(is_wrong);
        wrong.map_or(Ok(()), |(server, _)| Err(CutOverError::WrongRole(server.name.clone())))
    }

    /// Whether a cut-over can begin.
    pub fn admit(
        &self,
        request: &CutOver,
        state: &BridgeState,
        upstream: Option<&Upstream>,
    ) -> Result<(), CutOverError> {
        if let Fence::Disks { after, transactions } = &request.fence {
            return self.admit_log(*after, transactions, state);
        }
        let is_following = |it: &&Upstream| it.is_following() && state.phase == BridgePhase::Following;
        let upstream = upstream.filter(is_following).ok_or(CutOverError::NotFollowing)?;
        let with_clients =
            self.names((0..self.settings.servers.len()).filter(|it| self.servers.latest(*it).clients() > 0));
        if !with_clients.is_empty() && !request.allow_clients {
            return Err(CutOverError::HasClients(with_clients));
        }
        if let Fence::Reconfig = request.fence {
            return upstream.configuration.as_ref().map(drop).ok_or(CutOverError::NoReconfig);
        }
        self.check_list(state)?;
        // What the caller has just stopped may not have been probed yet. The attempt looks again.
        let (mut first, last) = self.order_of_stops(upstream.server);
        first.retain(|server| !self.named_stopped.contains(server));
        match last {
            _ if !request.dry_run && !first.is_empty() && self.named_stopped.len() < self.spare() => {
                Err(CutOverError::StopFirst(self.names(first)))
            }
            None => Err(CutOverError::SoleVoter),
            Some(_) => Ok(()),
        }
    }

    fn admit_log(&self, after: Zxid, transactions: &[Bytes], state: &BridgeState) -> Result<(), CutOverError> {
        self.check_list(state)?;
        let stopped = self.stopped(0).len();
        if stopped <= self.spare() {
            return Err(CutOverError::TooFewStopped(self.spare() + 1, stopped));
        }
        if state.phase == BridgePhase::Loading {
            return Err(CutOverError::NothingToContinue);
        }
        let continues = |last, bytes: &Bytes| {
            let next = decode(bytes, self.settings).ok()?.zxid;
            check_order(last, next).ok().map(|()| next)
        };
        let end = Some(after)
            .filter(|after| *after == state.zxid)
            .and_then(|after| transactions.iter().try_fold(after, continues));
        end.map(drop).ok_or(CutOverError::DoesNotContinue(state.zxid))
    }
}

/// One cut-over, from the request until it is proved or given up.
pub(crate) struct Attempt {
    pub request: CutOver,
    deadline: Time,
    /// Only probes that began after the request count.
    mark: u64,
    stage: Stage,
    pub voters: Vec<Voter>,
}

enum Stage {
    /// Nothing is held yet.
    Preparing,
    Marking {
        first: BTreeSet<usize>,
    },
    AwaitingStop {
        first: BTreeSet<usize>,
    },
    Syncing {
        first: BTreeSet<usize>,
    },
    Reconfiguring,
    Adopting(VecDeque<Bytes>),
    Proved,
}

/// How a member's report can be confirmed now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Confirmation {
    ByMarker,
    /// A marker that is outstanding at the last stop would keep the `sync` from ever being answered.
    BySync,
    Later,
}

impl Attempt {
    pub fn new(request: CutOver, now: Time, mark: u64, voters: Vec<Voter>) -> Self {
        Self { deadline: now + request.hold_ms, request, mark, stage: Stage::Preparing, voters }
    }

    pub fn is_proved(&self) -> bool {
        matches!(self.stage, Stage::Proved)
    }

    /// Of the end of the log that it adopts, if any.
    pub fn last_epoch(&self) -> Epoch {
        let Fence::Disks { transactions, .. } = &self.request.fence else { return Epoch(0) };
        let last = transactions.last().and_then(|bytes| Transaction::decode(bytes).ok());
        last.map_or(Epoch(0), |transaction| transaction.zxid.epoch())
    }

    pub fn holds_writes(&self) -> bool {
        !matches!(self.stage, Stage::Preparing)
    }

    pub fn needs_link(&self) -> bool {
        !matches!(self.request.fence, Fence::Disks { .. })
    }

    /// From the `reconfig` on, only Apache's answer can end it: Apache cannot go on until that is acknowledged.
    pub fn can_be_given_up(&self) -> bool {
        !matches!(self.stage, Stage::Reconfiguring | Stage::Adopting(_) | Stage::Proved)
    }

    pub fn confirmation(&self) -> Confirmation {
        match self.stage {
            Stage::Preparing => Confirmation::ByMarker,
            Stage::AwaitingStop { .. } | Stage::Syncing { .. } => Confirmation::BySync,
            _ => Confirmation::Later,
        }
    }

    pub fn progress(&self) -> Progress {
        let (step, message) = match self.stage {
            Stage::Preparing => (Step::Draining, "checking Apache's members"),
            Stage::Marking { .. } => (Step::Draining, "writes wait, and those under way are finishing"),
            Stage::AwaitingStop { .. } => (Step::AwaitingStop, "writes wait until one more voter is stopped"),
            _ => (Step::Proving, "proving that Apache can commit nothing more"),
        };
        Progress { step, message: message.into() }
    }

    pub fn handle_milestone(&mut self, milestone: Milestone, outcome: Result<(), ErrorCode>) -> Result<(), String> {
        match (milestone, &mut self.stage) {
            (Milestone::Marker, Stage::Marking { first }) => {
                self.stage = Stage::AwaitingStop { first: std::mem::take(first) }
            }
            (Milestone::Sync, Stage::Syncing { .. }) => self.stage = Stage::Proved,
            (Milestone::Reconfig, Stage::Reconfiguring) => {
                outcome.map_err(|error| match error {
                    ErrorCode::ReconfigDisabled => "Apache has reconfigEnabled=false; stop its members instead".into(),
                    error => format!("Apache refused the reconfig: {error}"),
                })?;
                self.stage = Stage::Proved;
            }
            _ => {}
        }
        Ok(())
    }

    /// Appends at most one entry, for which the log has room. Returns whether it got any further, or why it gives up.
    pub fn step(
        &mut self,
        now: Time,
        (settings, servers, state): (&Settings, &Servers, &BridgeState),
        upstream: Option<&mut Upstream>,
        log: &mut impl Log,
    ) -> Result<bool, String> {
        let voters = Voters { settings, servers, named_stopped: &self.request.stopped };
        let stopped = voters.stopped(self.mark);
        if let Stage::Marking { first } | Stage::AwaitingStop { first } | Stage::Syncing { first } = &self.stage {
            let is_back = |server: &usize| !matches!(servers.latest(*server), Probe::Refused | Probe::Unreachable);
            if let Some(server) = first.iter().copied().find(is_back) {
                return Err(format!("{} has started again; keep it from restarting", voters.names([server])));
            }
        }
        if now >= self.deadline && self.can_be_given_up() {
            return Err(self.overdue().into());
        }
        let forwarding = upstream.and_then(Upstream::forwarding);
        self.stage = match (&mut self.stage, &self.request.fence, forwarding) {
            // An earlier attempt's marker or sync must not pass for this one's.
            (Stage::Preparing, _, Some((forwarding, _))) if forwarding.has_milestones() => return Ok(false),
            (Stage::Preparing, Fence::Stop, Some((forwarding, link))) if stopped.len() >= voters.spare() => {
                forwarding.mark(link, now);
                Stage::Marking { first: stopped }
            }
            (Stage::AwaitingStop { first }, _, Some((forwarding, link)))
                if stopped.union(first).count() > voters.spare() =>
            {
                forwarding.sync(link, None);
                Stage::Syncing { first: std::mem::take(first) }
            }
            (Stage::Preparing, Fence::Reconfig, Some((forwarding, link)))
                if self.voters.iter().all(|it| it.is_synchronised) =>
            {
                forwarding.reconfig(link, now, &voters::members());
                Stage::Reconfiguring
            }
            (Stage::Preparing, Fence::Disks { after, transactions }, _)
                if log.is_applied() && stopped.len() > voters.spare() =>
            {
                voters.admit_log(*after, transactions, state).map_err(|error| error.to_string())?;
                log.append(BridgeChange::Adopt.into());
                Stage::Adopting(transactions.iter().cloned().collect())
            }
            (Stage::Adopting(transactions), ..) => match transactions.pop_front() {
                Some(bytes) => {
                    append(decode(&bytes, settings).expect("it was decoded before"), log);
                    return Ok(true);
                }
                None => Stage::Proved,
            },
            _ => return Ok(false),
        };
        Ok(true)
    }

    fn overdue(&self) -> &'static str {
        match (&self.stage, &self.request.fence) {
            (Stage::Preparing, Fence::Reconfig) => "Apache did not accept the bridge as a follower in time",
            (Stage::Preparing, _) => "too few of Apache's voters were seen to be stopped in time",
            (Stage::Marking { .. }, _) => "Apache did not commit the writes under way in time",
            (Stage::AwaitingStop { .. }, _) => "no further voter was seen to be stopped in time",
            _ => "Apache's leader did not answer after the last stop, so it may have a proposal outstanding",
        }
    }
}
