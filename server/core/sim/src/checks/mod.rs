//! The invariants, one to a file. Convergence, the last, is in `crate::convergence`.

mod agreement;
mod durability;
mod leadership;
mod levels;
mod limits;
mod locks;
mod memory;
mod one_history;
mod order;
mod restarts;
mod results;
mod stalls;
mod watches;
mod work;

use std::fmt;

use quorate_zab::{Body, Entry, Zxid};
use tracing::info;

use self::agreement::History;
pub use self::durability::Contents;
use self::durability::Durability;
use self::leadership::Leadership;
use self::levels::Levels;
use self::one_history::OneHistory;
pub use self::order::Order;
use self::results::{Effect, Results};
pub use self::watches::Watches;
use crate::Probe;
use crate::model::Model;
use crate::plan::{Plan, member_id};
use crate::process::Process;
use crate::world::World;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub check: &'static str,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "check {} {}", self.check, self.detail)
    }
}

pub type CheckResult = Result<(), Violation>;

macro_rules! fail {
    ($check:literal, $($detail:tt)*) => {
        return Err($crate::checks::Violation { check: $check, detail: format!($($detail)*) })
    };
}

macro_rules! ensure {
    ($holds:expr, $($violation:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            $crate::checks::fail!($($violation)*);
        }
    };
}

pub(crate) use ensure;
pub(crate) use fail;

pub struct Checks {
    pub history: History,
    pub durability: Durability,
    pub leadership: Leadership,
    pub levels: Levels,
    one_history: OneHistory,
    pub results: Results,
    pub model: Model,
    /// The last configuration entry that any member has logged, committed or not.
    pub last_configuration_logged: Zxid,
    last_counter: u32,
    max_request_bytes: usize,
}

impl Checks {
    pub fn new(plan: &Plan) -> Self {
        Self {
            history: History::default(),
            durability: Durability::new(plan.nodes()),
            leadership: Leadership::new(plan.nodes()),
            levels: Levels::new(plan.nodes()),
            one_history: OneHistory::default(),
            results: Results::new(plan.memory_bytes.is_some()),
            // About half of what fits in eight iterations, since passing over deleted nodes takes work too.
            model: Model::new(plan.work_per_iteration / 128),
            last_configuration_logged: Zxid::ZERO,
            last_counter: plan.last_counter,
            max_request_bytes: plan.max_request_bytes,
        }
    }

    pub fn logged(&mut self, entry: &Entry) -> CheckResult {
        if matches!(entry.body, Body::Configuration(_)) {
            self.last_configuration_logged = self.last_configuration_logged.max(entry.zxid);
            self.durability.configured(entry);
        }
        limits::check(entry, self.last_counter, self.max_request_bytes)?;
        self.leadership.logged(entry)
    }
}

impl World {
    /// Passes whatever a member has applied since the last call through the checks.
    pub fn check_applied(&mut self, process: &mut Process) -> CheckResult {
        let (node, shared) = (process.pid.node, process.member.shared().clone());
        let applied = shared.last_zxid();
        if process.applied == Some(applied) {
            return Ok(());
        }
        info!("{} m{} has applied {applied}", self.now, member_id(node));
        self.checks.one_history.applied(node, process.member.applied_configuration().as_deref())?;
        let mut previous = process.applied.replace(applied).unwrap_or(process.opened_at);
        self.coverage.add(Probe::AheadOfDisk, (applied > process.member.durable()).into());
        let unwritten = process.writing.iter().chain(&process.queued).map(|(_, write)| write);
        for entry in self.checks.durability.applied(node, (previous, applied), unwritten)? {
            if self.checks.history.applied(node, previous, &entry)? {
                self.commit(&entry)?;
            }
            previous = entry.zxid;
        }
        if self.nodes[node].diverged {
            return Ok(());
        }
        self.checks.history.reached(node, applied, shared.digest())
    }

    /// Called when the first member applies this entry.
    fn commit(&mut self, entry: &Entry) -> CheckResult {
        let Checks { history, durability, results, model, .. } = &mut self.checks;
        durability.committed(entry, history.configuration().expect("history begins with one"))?;
        self.coverage.hit(Probe::Entry);
        self.coverage.add(Probe::Epoch, (entry.zxid.counter() == 0).into());
        self.coverage.add(Probe::CounterExhausted, (entry.zxid.counter() == self.plan.last_counter).into());
        match &entry.body {
            _ if self.takeover.is_some() => self.check_bridged_commit(entry)?,
            Body::Configuration(first) if first.founded && entry.zxid.counter() == 0 => {
                self.coverage.hit(Probe::DiskReassignment);
            }
            Body::Configuration(joint) if joint.outgoing.is_some() => {
                self.coverage.hit(if joint.version == entry.zxid { Probe::MembershipChange } else { Probe::Admission });
            }
            Body::Payload(payload) => match results.commit(model, entry.zxid, payload)? {
                Effect::Expired(session) => {
                    self.coverage.hit(Probe::Expiry);
                    locks::expired(&self.clients, session, self.now)?;
                }
                Effect::Batch => self.coverage.hit(Probe::ClosingInBatches),
                Effect::ContainerDeleted => self.coverage.hit(Probe::ContainerCleanup),
                Effect::Resumed => self.coverage.hit(Probe::Resume),
                Effect::Other => {}
            },
            _ => {}
        }
        Ok(())
    }

    pub fn check_lock(&mut self) -> CheckResult {
        self.coverage.hit(Probe::LockGrant);
        locks::granted(&self.clients, self.now)
    }
}
