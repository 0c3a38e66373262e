//! A member's state at one moment, for monitoring.

use std::sync::Arc;
use std::time::Duration;

use quorate_member::{Inspection, Service, Shared, Summary};
use quorate_runtime::{Call, Server, clock};
use quorate_wire::SessionId;
use quorate_zab::{Phase, QuorumServer, QuorumServers, Role, Status, Time, Zxid};

/// A member whose thread takes longer than this to answer is not serving writes either.
const INSPECT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Report {
    pub shared: Arc<Shared>,
    pub service: Service,
    pub status: Status,
    pub applied: Zxid,
    /// The tree's digest at some recent zxids, oldest first.
    pub digests: Vec<(Zxid, u64)>,
    pub standalone: bool,
    pub leading_ms: Option<u64>,
    pub pending_syncs: usize,
}

/// How many members follow a leader, and how many of them are caught up.
#[derive(Default)]
pub struct Learners {
    pub all: usize,
    pub synced_voters: usize,
    /// Those that are not in the configuration, or whose disk it does not name yet.
    pub synced_joiners: usize,
    pub synced_observers: usize,
}

impl Report {
    /// `None` while the member is being opened.
    pub async fn take(server: &Server) -> Option<Self> {
        server.shared()?;
        let Inspection { shared, status, digests, leading_ms, pending_syncs, .. } =
            tokio::time::timeout(INSPECT_TIMEOUT, server.inspect()).await.ok()??;
        let (service, applied) = (shared.service(clock::now().monotonic), shared.last_zxid());
        let standalone = server.settings().ensemble.standalone;
        Some(Self { shared, service, status: status.zab, applied, digests, standalone, leading_ms, pending_syncs })
    }

    pub async fn if_serving(server: &Server) -> Option<Self> {
        Self::take(server).await.filter(Self::is_serving)
    }

    pub fn is_serving(&self) -> bool {
        self.service != Service::None
    }

    pub fn is_read_only(&self) -> bool {
        self.service == Service::ReadOnly
    }

    /// Whether it leads an ensemble. Apache does not call a standalone server a leader.
    pub fn leads(&self) -> bool {
        self.mode() == "leader"
    }

    pub fn servers(&self) -> Option<&QuorumServers> {
        self.status.configuration.as_ref().map(|configuration| &configuration.members)
    }

    pub fn own_entry(&self) -> Option<&QuorumServer> {
        self.servers()?.get(&self.status.id)
    }

    pub fn has_role(&self, role: Role) -> bool {
        self.own_entry().is_some_and(|entry| entry.role == role)
    }

    pub fn mode(&self) -> &'static str {
        match () {
            () if self.is_read_only() => "read-only",
            () if self.standalone => "standalone",
            () if self.status.leader == Some(self.status.id) => "leader",
            () if self.has_role(Role::Observer) => "observer",
            () => "follower",
        }
    }

    pub fn phase(&self) -> &'static str {
        match self.status.phase {
            Phase::Election => "election",
            Phase::Discovery => "discovery",
            Phase::Synchronisation => "synchronization",
            Phase::Broadcast => "broadcast",
        }
    }

    pub fn peer_state(&self) -> String {
        let activity = match self.status.leader {
            None => "leaderelection",
            Some(leader) if leader == self.status.id => "leading",
            Some(_) if self.has_role(Role::Observer) => "observing",
            Some(_) => "following",
        };
        format!("{activity} - {}", self.phase())
    }

    pub fn learners(&self) -> Learners {
        let mut learners = Learners { all: self.status.followers.len(), ..Learners::default() };
        for follower in self.status.followers.iter().filter(|follower| follower.synchronised) {
            match self.servers().and_then(|servers| servers.get(&follower.id)) {
                Some(entry) if entry.role == Role::Observer => learners.synced_observers += 1,
                Some(entry) if entry.disk == Some(follower.disk) => learners.synced_voters += 1,
                _ => learners.synced_joiners += 1,
            }
        }
        learners
    }
}

/// When each session will expire, soonest first. Only a leader knows.
pub async fn session_deadlines(server: &Server) -> Vec<(Time, SessionId)> {
    server.call(Call::SessionDeadlines).await.unwrap_or_default()
}

/// Last, least and greatest, each -1 until there is one, as Apache gives sizes.
pub fn sizes(summary: Summary) -> [i64; 3] {
    [summary.last, summary.min, summary.max].map(|size| if summary.count == 0 { -1 } else { size.cast_signed() })
}

pub fn hex(session: SessionId) -> String {
    format!("{:#x}", session.0)
}

/// To four places, as Apache gives means.
pub fn rounded(mean: f64) -> f64 {
    (mean * 1e4).round() / 1e4
}
