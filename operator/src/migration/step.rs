//! The steps of a migration, and what the condition `Migrated` says of each.

use std::fmt;

use quorate_admin::CutOver;

use super::record::{Attempt, Stage};

pub const GIVEN_UP: &str = "CutOverGivenUp";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Wait(Wait),
    Abort,
    Resume,
    /// Records the attempt if the leader accepts a dry run, so that no server is stopped in vain.
    Begin(Attempt, CutOver),
    AddGate,
    StopPods(Vec<String>),
    /// Records the attempt, and then has the leader hold writes.
    CutOver(Attempt, CutOver),
    StopLastPod(String),
    /// Tells the leader of more stopped servers, and then records that.
    ConfirmStopped(Attempt, CutOver),
    GiveUp(Attempt),
    RemoveGate,
    RecreatePods(Vec<String>),
    RestoreStrategy,
    RecordLead,
    ScaleToZero,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    NoLeader,
    Unsupported,
    Loading(Option<String>),
    Detached(Option<String>),
    Bridged { has_clients: bool },
    Aborted,
    Clients(Vec<String>),
    Unsettled,
    NoStatefulSet(String),
    FencedByOther(String),
    Controller,
    ApacheUnsteady,
    PodsStopping(Vec<String>),
    StopFirst { first: Vec<String>, last: Option<String>, hold_seconds: i32 },
    StopLast(String),
    Holding(String),
    Failed { cause: String, must_restart: bool },
    SteppingDown,
    ApacheLeads(String),
    Complete { running: Vec<String> },
}

impl Step {
    /// Whether clients' writes wait once it is taken.
    pub fn holds_writes(&self) -> bool {
        matches!(
            self,
            Step::CutOver(..) | Step::StopLastPod(_) | Step::ConfirmStopped(..) | Step::Wait(Wait::Holding(_))
        )
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Step::Wait(wait) => wait.reason(),
            Step::Abort => "AbortingMigration",
            Step::Resume => "ResumingMigration",
            Step::AddGate | Step::StopPods(_) | Step::ScaleToZero => "StoppingApache",
            Step::Begin(..)
            | Step::CutOver(..)
            | Step::StopLastPod(_)
            | Step::ConfirmStopped(..)
            | Step::RecordLead => "CuttingOver",
            Step::GiveUp(_) => GIVEN_UP,
            Step::RemoveGate | Step::RecreatePods(_) | Step::RestoreStrategy => "RestoringApache",
        }
    }
}

impl Wait {
    fn reason(&self) -> &'static str {
        match self {
            Wait::NoLeader | Wait::Unsettled => "AwaitingMembers",
            Wait::Unsupported => "InvalidSpec",
            Wait::NoStatefulSet(_) | Wait::FencedByOther(_) => "BadInput",
            Wait::Loading(_) => "CopyingApache",
            Wait::Detached(_) => "ApacheUnreachable",
            Wait::Bridged { .. } => "Bridged",
            Wait::Aborted => "MigrationAborted",
            Wait::Clients(_) => "ClientsOnApache",
            Wait::Controller | Wait::ApacheUnsteady | Wait::PodsStopping(_) | Wait::SteppingDown => "AwaitingApache",
            Wait::StopFirst { .. } => "StopServers",
            Wait::StopLast(_) => "StopLastServer",
            Wait::Holding(_) => "CuttingOver",
            Wait::Failed { .. } => "CutOverFailed",
            Wait::ApacheLeads(_) => "ApacheLeadsAgain",
            Wait::Complete { .. } => "Complete",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Wait(wait) => wait.fmt(f),
            Step::Abort => write!(f, "Close every client's connection, and stop following Apache"),
            Step::Resume => write!(f, "Follow Apache again"),
            Step::Begin(attempt, _) => write!(f, "Begin attempt {} to cut over", attempt.number),
            Step::AddGate => write!(f, "Keep new pods of Apache from starting"),
            Step::StopPods(pods) => write!(f, "Stop {}", pods.join(", ")),
            Step::CutOver(_, request) => write!(f, "Hold writes, for at most {} s", request.hold_ms / 1000),
            Step::StopLastPod(pod) => write!(f, "Stop {pod}, which ends Apache's quorum"),
            Step::ConfirmStopped(_, request) => write!(f, "Confirm the stop of {}", request.stopped.join(", ")),
            Step::GiveUp(Attempt { number, stage: Stage::GivenUp { cause }, .. }) => {
                write!(f, "Give up attempt {number}: {cause}")
            }
            Step::GiveUp(attempt) => write!(f, "Give up attempt {}", attempt.number),
            Step::RemoveGate => write!(f, "Let new pods of Apache start again"),
            Step::RecreatePods(pods) => write!(f, "Start {} again", pods.join(", ")),
            Step::RestoreStrategy => write!(f, "Give Apache's StatefulSet its own update strategy back"),
            Step::RecordLead => write!(f, "The cut-over is committed, and quorate leads"),
            Step::ScaleToZero => write!(f, "Scale Apache's StatefulSet to 0, keeping its volumes"),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PHASE: &str = "spec.migrateFrom.phase";
        let because = |problem: &Option<String>| problem.as_ref().map_or(String::new(), |it| format!(": {it}"));
        match self {
            Wait::NoLeader => write!(f, "Waiting for the members to have a leader"),
            Wait::Unsupported => write!(
                f,
                "The leader does not follow Apache. If it does not after a restart, its image is too old for \
                 spec.migrateFrom; delete this resource and its claims, and apply it again with a later spec.image"
            ),
            Wait::Loading(problem) => {
                write!(f, "No client is served until Apache's tree is copied{}", because(problem))
            }
            Wait::Detached(problem) => {
                write!(f, "No client is served until the link to Apache's leader is back{}", because(problem))
            }
            Wait::Bridged { has_clients } => {
                match has_clients {
                    false => write!(f, "Apache leads, and has no clients left. Set")?,
                    true => write!(
                        f,
                        "Apache leads, and both serve clients. Move those in status.migration here, then set"
                    )?,
                }
                write!(f, " {PHASE} to CutOver, which cannot be undone. To go back, set it to Abort")
            }
            Wait::Aborted => write!(
                f,
                "No client is served, and Apache has every write. Set {PHASE} to Bridge to go on, or delete this \
                 resource and its claims"
            ),
            Wait::Clients(servers) => write!(
                f,
                "The cut-over begins once no client is left on {}. Move those in status.migration, or set \
                 spec.migrateFrom.allowClients",
                servers.join(", ")
            ),
            Wait::Unsettled => write!(f, "The cut-over begins once every member is ready and matches the spec"),
            Wait::NoStatefulSet(name) => {
                write!(f, "StatefulSet {name} does not exist, so the operator cannot stop Apache")
            }
            Wait::FencedByOther(cluster) => {
                write!(f, "CoordinationCluster {cluster} is taking over from the same StatefulSet")
            }
            Wait::Controller => write!(f, "Waiting for Kubernetes to notice the change to Apache's StatefulSet"),
            Wait::ApacheUnsteady => {
                write!(f, "Waiting for Apache to have a voter to spare, or a bare quorum that serves")
            }
            Wait::PodsStopping(pods) => write!(f, "Waiting for {} to stop", pods.join(", ")),
            Wait::StopFirst { first, last, hold_seconds } => write!(
                f,
                "Stop {}, so that it stays stopped; Apache keeps its quorum. Writes are then held, the reason becomes \
                 StopLastServer, and you have {hold_seconds} s to stop {}",
                first.join(" and "),
                last.as_deref().unwrap_or("the server that it names"),
            ),
            Wait::StopLast(last) => write!(f, "Writes are held. Stop {last} now, so that it stays stopped"),
            Wait::Holding(progress) => write!(f, "Writes are held: {progress}"),
            Wait::Failed { cause, must_restart } => write!(
                f,
                "The cut-over was given up, and nothing is lost: {}. {} try again, set {PHASE} to Bridge and then to \
                 CutOver",
                cause.trim_end_matches('.'),
                if *must_restart { "Start the servers that you stopped. To" } else { "To" },
            ),
            Wait::SteppingDown => write!(f, "quorate leads. Waiting for Apache's former leader to step down"),
            Wait::ApacheLeads(server) => write!(
                f,
                "Apache leads again at {server}, after the cut-over. Its clients see another history, and may be granted \
                 locks that are held here. Stop every Apache server now"
            ),
            Wait::Complete { running } if running.is_empty() => write!(
                f,
                "quorate leads, and no Apache server answers. Make sure that none starts again, then remove \
                 spec.migrateFrom"
            ),
            Wait::Complete { running } => write!(
                f,
                "quorate leads. Stop {}, make sure that no Apache server starts again, then remove spec.migrateFrom",
                running.join(", ")
            ),
        }
    }
}
