//! Turns what was seen and done into status. Nothing in it changes while the cluster does not, or each look would be
//! a write.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use quorate_admin::Role;

use crate::api::{
    CertificateStatus, ClientTlsMode, MemberRole, MemberStatus, RecoveryStatus, Status, SurvivorStatus, ZoneStatus,
};
use crate::cluster::Cluster;
use crate::error::Error;
use crate::memory::{self, Budget};
use crate::nodes::Nodes;
use crate::observe::Observed;
use crate::plan::{self, Step, View, Wait};
use crate::record::MemberId;
use crate::resources::{keys, ports};
use crate::trouble::{Trouble, Troubles, why_not_running};
use crate::upkeep::certificates::Bundle;
use crate::upkeep::{Outcome, Progress, volumes};

const START_ALLOWANCE: SignedDuration = SignedDuration::from_mins(10);

pub fn set_condition(status: &mut Status, kind: &str, holds: bool, reason: &str, message: impl ToString) {
    put_condition(&mut status.conditions, status.observed_generation, kind, holds, reason, message);
}

/// A condition's time moves only when its truth does.
pub fn put_condition(
    conditions: &mut Vec<Condition>,
    observed_generation: Option<i64>,
    kind: &str,
    holds: bool,
    reason: &str,
    message: impl ToString,
) {
    let mut condition = Condition {
        type_: kind.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: reason.into(),
        message: message.to_string().chars().take(2000).collect(),
        observed_generation,
        last_transition_time: Time(Timestamp::now()),
    };
    match conditions.iter_mut().find(|known| known.type_ == kind) {
        Some(known) => {
            if known.status == condition.status {
                condition.last_transition_time = known.last_transition_time.clone();
            }
            *known = condition;
        }
        None => conditions.push(condition),
    }
}

/// For a failure that kept the operator from looking at the cluster at all.
pub fn failure(status: &mut Status, error: &Error) {
    set_condition(status, "Ready", false, error.reason(), error);
    status.next_step = Some(error.to_string());
}

pub struct Report<'a> {
    pub cluster: &'a Cluster,
    pub observed: &'a Observed,
    pub view: &'a View<'a>,
    pub nodes: &'a Nodes,
}

impl Report<'_> {
    pub fn ensemble(&self, status: &mut Status, bundle: Option<&Bundle>) {
        let Self { cluster, view, .. } = *self;
        let port =
            if cluster.spec.tls.clients.mode == ClientTlsMode::Required { ports::CLIENT_TLS } else { ports::CLIENT };
        let versions: BTreeSet<_> = view.ids().filter_map(|id| Some(view.answer(id)?.version.as_str())).collect();
        let leader = view.leader.as_ref().map(|leader| cluster.pod_name(leader.status.id));

        status.connect_string = Some(format!("{}:{port}", cluster.client_host()));
        status.selector = Some(format!("{},{}=voter", cluster.selector(), keys::ROLE));
        status.default_image = Some(view.record.default_image.clone());
        if view.record.founding.is_none() && view.record.ensemble.is_some() {
            status.ensemble = view.record.ensemble.clone();
        }
        if view.configuration().is_some() {
            status.replicas = view.voters().len() as i32;
        }
        status.ready_members = view.ids().filter(|id| view.is_healthy(*id)).count() as i32;
        status.version = (!versions.is_empty()).then(|| Vec::from_iter(versions).join(", "));
        status.feature_level = view.feature_level().map(i32::from).or(status.feature_level);
        status.members = view.ids().map(|id| self.member(id)).collect();
        status.recovery = self.recovery();
        status.certificates = bundle.map(|bundle| CertificateStatus {
            certificate: bundle.identity.leaf().fingerprint(),
            expires: Timestamp::from_second(bundle.identity.leaf().expires_at).unwrap_or(Timestamp::MAX).to_string(),
            authorities: bundle.authorities.fingerprints(),
        });
        let troubles = self.troubles();
        match &leader {
            Some(pod) => set_condition(status, "Available", true, "Serving", format!("{pod} leads")),
            None => {
                set_condition(status, "Available", false, "NoLeader", troubles.after("No leader answers the operator"))
            }
        }
        match troubles.reason() {
            Some(reason) => set_condition(status, "MembersServing", false, reason, &troubles),
            None if view.record.roster.is_empty() => {
                set_condition(status, "MembersServing", false, "NotRunning", "There are no members yet")
            }
            None => set_condition(status, "MembersServing", true, "Serving", "Every member serves"),
        }
        status.leader = leader;
        self.fault_tolerance(status);
        self.zone_tolerance(status);
        self.memory(status);
    }

    /// `failure` is that of the step, or of the Services.
    pub fn progress(&self, status: &mut Status, step: &Step, failure: Option<&Error>, upkeep: &[(&str, Outcome)]) {
        let mut message = step.to_string();
        if let Step::Wait(wait) = step
            && let Some(trouble) = wait.member().and_then(|id| self.trouble(id))
        {
            message = format!("{message}: {}", trouble.message);
        }
        if let (Step::Wait(Wait::Restoring(_)), Some(restore)) = (step, &self.observed.restore)
            && let Some(trouble) = restore.pod.as_ref().and_then(why_not_running)
        {
            message = format!("{message}: {trouble}");
        }
        if matches!(step, Step::Wait(Wait::QuorumLost { .. })) {
            let silent = self.view.voters().into_iter().filter(|id| self.view.answer(*id).is_none());
            let place = |id| self.zone(id).map_or(format!("member {id}"), |zone| format!("member {id} in {zone}"));
            let silent: Vec<_> = silent.map(place).collect();
            if !silent.is_empty() {
                message = format!("{message}. No answer from {}", silent.join(", "));
            }
        }
        if matches!(step, Step::Wait(Wait::QuorumLost { .. } | Wait::Electing)) {
            message = self.troubles().after(&message);
        }
        let mut pending = match (step, failure) {
            (Step::Idle, None)
                if self.cluster.spec.paused && !volumes::have_their_owners(self.cluster, self.observed) =>
            {
                Some(("Paused", "Put spec.storage.whenDeleted into effect".to_owned()))
            }
            (Step::Idle, None) => None,
            (Step::Idle, Some(error)) => Some((error.reason(), error.to_string())),
            (_, Some(error)) => Some((error.reason(), format!("{message}: {error}"))),
            (_, None) if self.cluster.spec.paused && !step.calls().is_empty() => Some(("Paused", message)),
            (Step::Wait(Wait::OnTrial(id)), None) if self.is_failing(*id) => Some(("RolloutStalled", message)),
            (_, None) => Some((step.reason(), message)),
        };
        for (kind, outcome) in upkeep {
            let (reason, message) = match outcome {
                Ok(Progress::Done) => ("Synced", String::new()),
                Ok(Progress::Waiting(message)) => ("Waiting", message.clone()),
                Err(error) => (error.reason(), error.to_string()),
            };
            set_condition(status, kind, reason == "Synced", reason, &message);
            // A failure here may be the very reason that members do not start. A wait here harms no client.
            if outcome.is_err() && (pending.is_none() || status.ensemble.is_none()) {
                pending = Some((reason, message));
            }
        }

        let (reason, message) = pending.clone().unwrap_or((step.reason(), step.to_string()));
        set_condition(status, "Ready", pending.is_none(), reason, &message);
        status.next_step = pending.is_some().then(|| message.clone());
        if self.cluster.spec.paused {
            set_condition(status, "Progressing", false, "Paused", "spec.paused holds every change");
            status.next_step = status.next_step.take().map(|step| format!("Paused. Next: {step}"));
        } else {
            set_condition(status, "Progressing", pending.is_some(), reason, message);
        }
    }

    /// As opposed to merely restarting. GitOps tools take this for a failed deployment.
    fn is_failing(&self, id: MemberId) -> bool {
        let Some(pod) = self.observed.pods.get(&id).filter(|pod| pod.metadata.deletion_timestamp.is_none()) else {
            return false;
        };
        let is_late = |Time(created): &Time| Timestamp::now().duration_since(*created) > START_ALLOWANCE;
        why_not_running(pod).is_some_and(|why| !why.starts_with("ContainerCreating"))
            || pod.metadata.creation_timestamp.as_ref().is_some_and(is_late)
    }

    fn zone(&self, id: MemberId) -> Option<String> {
        self.nodes.zone_of(self.observed.node_of(id)?)
    }

    fn member(&self, id: MemberId) -> MemberStatus {
        let view = self.view;
        let is_joining = !view.has_joined(id) && (view.configuration().is_some() || view.record.ensemble.is_none());
        MemberStatus {
            id: id as i64,
            pod: self.cluster.pod_name(id),
            role: match view.record.roster[&id].role {
                _ if is_joining => MemberRole::Joining,
                Role::Voter => MemberRole::Voter,
                Role::Observer => MemberRole::Observer,
            },
            zone: self.zone(id),
            node: self.observed.node_of(id).map(String::from),
            state: view.answer(id).map_or("Unknown".into(), |status| format!("{:?}", status.state)),
            ready: view.is_healthy(id),
            up_to_date: view.is_current(id),
            highest_feature_level: view.answer(id).map(|status| status.feature_levels().highest.into()),
            message: self.trouble(id).map(|trouble| trouble.message),
        }
    }

    fn trouble(&self, id: MemberId) -> Option<Trouble> {
        let is_foreign = self.view.is_foreign(id) && self.view.record.ensemble.is_some();
        Trouble::of(self.observed.pods.get(&id), self.observed.answers.get(&id), is_foreign)
    }

    fn troubles(&self) -> Troubles {
        self.view.ids().filter_map(|id| Some((id, self.trouble(id)?))).collect()
    }

    fn recovery(&self) -> Option<RecoveryStatus> {
        let offer = plan::recovery_offer(self.view)?;
        let survivor = |&(id, zxid): &(_, quorate_admin::Zxid)| SurvivorStatus {
            id: id as i64,
            zone: self.zone(id),
            zxid: zxid.to_string(),
        };
        Some(RecoveryStatus {
            approval: offer.approval,
            member: offer.recovery.survivor as i64,
            zxid: offer.recovery.zxid.to_string(),
            survivors: offer.survivors.iter().map(survivor).collect(),
            lost: offer.lost.iter().map(|id| *id as i64).collect(),
        })
    }

    fn fault_tolerance(&self, status: &mut Status) {
        let voters = self.view.voters();
        let slack = self.view.slack(&voters);
        let (reason, message) = match voters.len() {
            1 => ("SingleVoter", "With one voter, any restart is an outage, an upgrade's too".into()),
            count if slack > 0 => ("VotersToSpare", format!("{slack} of the {count} voters may fail")),
            _ => ("NoVoterToSpare", "No further voter may fail".into()),
        };
        set_condition(status, "FaultTolerant", slack > 0, reason, message);
    }

    fn memory(&self, status: &mut Status) {
        let budget = |member| {
            let has_limit = memory::has_limit(self.observed.pods.get(&member)?);
            Some(Budget { member, memory: self.view.answer(member)?.memory?, has_limit })
        };
        match memory::condition(&self.view.ids().filter_map(budget).collect::<Vec<_>>()) {
            Some((holds, reason, message)) => set_condition(status, "MemoryAvailable", holds, reason, message),
            None => status.conditions.retain(|condition| condition.type_ != "MemoryAvailable"),
        }
    }

    fn zone_tolerance(&self, status: &mut Status) {
        let voters = self.view.voters();
        let mut zones = BTreeMap::<String, BTreeSet<MemberId>>::new();
        for (zone, id) in voters.iter().filter_map(|id| Some((self.zone(*id)?, *id))) {
            zones.entry(zone).or_default().insert(id);
        }
        let zone_status = |(name, there): (String, BTreeSet<MemberId>)| {
            let elsewhere = voters.difference(&there).filter(|id| self.view.is_healthy(**id)).count();
            ZoneStatus { name, voters: there.len() as i32, survivable: elsewhere >= plan::quorum(voters.len()) }
        };
        status.zones = zones.into_iter().map(zone_status).collect();

        let names = |survivable| {
            let zones = status.zones.iter().filter(|zone| zone.survivable == survivable);
            zones.map(|zone| zone.name.as_str()).collect::<Vec<_>>().join(" or ")
        };
        let (holds, reason, message) = match (names(true).as_str(), names(false).as_str()) {
            ("", "") => (false, "NoZones", "No voter runs on a node with a zone label".into()),
            (_, "") => (true, "AnyZoneMayFail", "The loss of any one zone is survivable".into()),
            ("", fatal) => (false, "ZoneHoldsQuorum", format!("Losing {fatal} stops writes")),
            (safe, fatal) => {
                (false, "ZoneHoldsQuorum", format!("Losing {fatal} stops writes; losing {safe} is survivable"))
            }
        };
        set_condition(status, "ZoneTolerant", holds, reason, message);
    }
}
