//! Builds a cluster's status. It must not change while the cluster does not, or every reconcile would write it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use quorate_admin::Role;

use crate::api::{
    CertificateStatus, ClientTlsMode, MemberRole, MemberStatus, RecoveryStatus, Status, SurvivorStatus, ZoneStatus,
};
use crate::cluster::Cluster;
use crate::conditions::set_condition;
use crate::diagnosis::{Diagnoses, Diagnosis};
use crate::error::Error;
use crate::memory::{self, Budget};
use crate::migration;
use crate::nodes::Nodes;
use crate::observe::Observed;
use crate::plan::{self, ClusterState, Step, Wait};
use crate::pods::{self, why_not_running};
use crate::record::MemberId;
use crate::resources::{keys, ports};
use crate::sync::certificates::Bundle;
use crate::sync::{Outcome, Progress};
use crate::tenant;

/// For a failure that kept the operator from observing the cluster at all.
pub fn set_failure(status: &mut Status, error: &Error) {
    set_condition(status, "Ready", false, error.reason(), error);
    status.next_step = Some(error.to_string());
}

pub struct Report<'a> {
    pub cluster: &'a Cluster,
    pub observed: &'a Observed,
    pub state: &'a ClusterState<'a>,
    pub nodes: &'a Nodes,
}

impl Report<'_> {
    pub fn set_ensemble_status(&self, status: &mut Status, bundle: Option<&Bundle>) {
        let Self { cluster, state, .. } = *self;
        let port =
            if cluster.spec.tls.clients.mode == ClientTlsMode::Required { ports::CLIENT_TLS } else { ports::CLIENT };
        let versions: BTreeSet<_> = state.ids().filter_map(|id| Some(state.status(id)?.version.as_str())).collect();
        let leader = state.leader.as_ref().map(|leader| cluster.pod_name(leader.status.id));

        status.connect_string = Some(format!("{}:{port}", cluster.client_host()));
        status.tenant_policy = Some(tenant::policy(cluster, self.observed));
        status.selector = Some(format!("{},{}=voter", cluster.selector(), keys::ROLE));
        status.default_image = Some(state.record.default_image.clone());
        // Until members answer, a record may be a copy of another cluster's.
        let is_own = state.configuration().is_some() && !state.is_copy();
        if state.record.founding.is_none() && is_own {
            status.ensemble = state.record.ensemble.clone();
        }
        if state.configuration().is_some() {
            status.replicas = state.voters().len() as i32;
        }
        status.ready_members = state.ids().filter(|id| state.serves(*id)).count() as i32;
        status.version = (!versions.is_empty()).then(|| Vec::from_iter(versions).join(", "));
        status.feature_level = state.feature_level().map(i32::from).or(status.feature_level);
        status.members = state.ids().map(|id| self.member(id)).collect();
        status.recovery = self.recovery();
        status.certificates = bundle.map(|bundle| CertificateStatus {
            certificate: bundle.identity.leaf().fingerprint(),
            expires: Timestamp::from_second(bundle.identity.leaf().expires_at).unwrap_or(Timestamp::MAX).to_string(),
            authorities: bundle.authorities.fingerprints(),
        });
        let diagnoses = self.diagnoses();
        match &leader {
            Some(_) if state.leader.as_ref().is_some_and(|leader| !leader.status.serving) => {
                set_condition(status, "Available", false, "Bridge", "The members serve only while they follow Apache")
            }
            Some(pod) => set_condition(status, "Available", true, "Serving", format!("{pod} leads")),
            None => set_condition(
                status,
                "Available",
                false,
                "NoLeader",
                diagnoses.append_to("No leader answers the operator"),
            ),
        }
        match diagnoses.reason() {
            Some(reason) => set_condition(status, "MembersServing", false, reason, &diagnoses),
            None if state.record.roster.is_empty() => {
                set_condition(status, "MembersServing", false, "NotRunning", "There are no members yet")
            }
            None => set_condition(status, "MembersServing", true, "Serving", "Every member serves"),
        }
        status.leader = leader;
        self.set_fault_tolerance(status);
        self.set_zone_tolerance(status);
        self.set_memory_available(status);
    }

    /// `failure` is that of the step, or of the Services.
    pub fn set_progress(
        &self,
        status: &mut Status,
        step: &Step,
        failure: Option<&Error>,
        synced: &[(&str, Outcome)],
        migration: Option<&migration::Report>,
    ) {
        let mut message = step.to_string();
        if let Step::Wait(wait) = step
            && let Some(diagnosis) = wait.member().and_then(|id| self.diagnosis(id))
        {
            message = format!("{message}: {}", diagnosis.message);
        }
        if let (Step::Wait(Wait::Restoring(_)), Some(restore)) = (step, &self.observed.restore)
            && let Some(diagnosis) = restore.pod.as_ref().and_then(why_not_running).or(restore.refusal.clone())
        {
            message = format!("{message}: {diagnosis}");
        }
        if let (Step::Wait(Wait::ImageFails(_)), Some(check)) = (step, &self.observed.image_check) {
            let cause = check.pod.as_ref().and_then(why_not_running);
            message = format!("{message}: {}", cause.as_deref().unwrap_or("it has not ended within the deadline"));
        }
        if matches!(step, Step::Wait(Wait::QuorumLost { .. })) {
            let silent = self.state.voters().into_iter().filter(|id| self.state.status(*id).is_none());
            let place = |id| self.zone(id).map_or(format!("member {id}"), |zone| format!("member {id} in {zone}"));
            let silent: Vec<_> = silent.map(place).collect();
            if !silent.is_empty() {
                message = format!("{message}. No answer from {}", silent.join(", "));
            }
        }
        if matches!(step, Step::Wait(Wait::QuorumLost { .. } | Wait::Electing)) {
            message = self.diagnoses().append_to(&message);
        }
        let mut pending = match (step, failure) {
            (Step::Idle, None) => migration.and_then(migration::Report::pending),
            (Step::Idle, Some(error)) => Some((error.reason(), error.to_string())),
            (_, Some(error)) => Some((error.reason(), format!("{message}: {error}"))),
            (_, None) if self.cluster.spec.paused && !step.calls().is_empty() => Some(("Paused", message)),
            (Step::Wait(Wait::RevisionUnproven(id)), None) if self.is_failing(*id) => Some(("RolloutStalled", message)),
            (Step::Wait(wait), None) if self.is_refused(*wait) => Some(("PodRefused", message)),
            (_, None) => Some((step.reason(), message)),
        };
        migration::Report::write(migration, status);
        for (kind, outcome) in synced {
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
            set_condition(status, "Progressing", false, "Paused", "spec.paused blocks every change");
            status.next_step = status.next_step.take().map(|step| format!("Paused. Next: {step}"));
        } else {
            set_condition(status, "Progressing", pending.is_some(), reason, message);
        }
    }

    /// Whether the pod is failing, and not merely restarting. GitOps tools treat that as a failed deployment.
    fn is_failing(&self, id: MemberId) -> bool {
        let pod = self.observed.pods.get(&id).filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let deadline_seconds = self.cluster.spec.progress_deadline_seconds;
        self.observed.refusals.contains_key(&id)
            || pod.is_some_and(|pod| pods::is_failing(pod) || pods::is_older_than(pod, deadline_seconds))
    }

    fn is_refused(&self, wait: Wait) -> bool {
        match wait {
            Wait::Restoring(_) => self.observed.restore.as_ref().is_some_and(|restore| restore.refusal.is_some()),
            _ => wait.member().is_some_and(|id| self.observed.refusals.contains_key(&id)),
        }
    }

    fn zone(&self, id: MemberId) -> Option<String> {
        self.nodes.zone_of(self.observed.node_of(id)?)
    }

    fn member(&self, id: MemberId) -> MemberStatus {
        let state = self.state;
        let is_joining = !state.has_joined(id) && (state.configuration().is_some() || state.record.ensemble.is_none());
        MemberStatus {
            id: id as i64,
            pod: self.cluster.pod_name(id),
            role: match state.record.roster[&id].role {
                _ if is_joining => MemberRole::Joining,
                Role::Voter => MemberRole::Voter,
                Role::Observer => MemberRole::Observer,
            },
            zone: self.zone(id),
            node: self.observed.node_of(id).map(String::from),
            state: state.status(id).map_or("Unknown".into(), |status| format!("{:?}", status.state)),
            ready: state.serves(id),
            up_to_date: state.is_up_to_date(id),
            highest_feature_level: state.status(id).map(|status| status.feature_levels().highest.into()),
            message: self.diagnosis(id).map(|diagnosis| diagnosis.message),
        }
    }

    fn diagnosis(&self, id: MemberId) -> Option<Diagnosis> {
        if let Some(cause) = self.observed.refusals.get(&id) {
            return Some(Diagnosis::refused(cause));
        }
        let is_foreign = self.state.is_foreign(id) && self.state.record.ensemble.is_some();
        Diagnosis::of(self.observed.pods.get(&id), self.observed.statuses.get(&id), is_foreign)
    }

    fn diagnoses(&self) -> Diagnoses {
        self.state.ids().filter_map(|id| Some((id, self.diagnosis(id)?))).collect()
    }

    fn recovery(&self) -> Option<RecoveryStatus> {
        let offer = plan::recovery_offer(self.state)?;
        let survivor = |&(id, zxid)| SurvivorStatus { id: id as i64, zone: self.zone(id), zxid: format!("{zxid}") };
        Some(RecoveryStatus {
            approval: offer.approval,
            member: offer.recovery.survivor as i64,
            zxid: offer.recovery.zxid.to_string(),
            survivors: offer.survivors.iter().map(survivor).collect(),
            lost: offer.lost.iter().map(|id| *id as i64).collect(),
        })
    }

    fn set_fault_tolerance(&self, status: &mut Status) {
        let voters = self.state.voters();
        let spare_voters = self.state.spare_voters(&voters);
        let (reason, message) = match voters.len() {
            1 => ("SingleVoter", "With one voter, any restart is an outage, an upgrade's too".into()),
            count if spare_voters > 0 => ("VotersToSpare", format!("{spare_voters} of the {count} voters may fail")),
            _ => ("NoVoterToSpare", "No further voter may fail".into()),
        };
        set_condition(status, "FaultTolerant", spare_voters > 0, reason, message);
    }

    fn set_memory_available(&self, status: &mut Status) {
        let budget = |member| {
            let has_limit = memory::has_limit(self.observed.pods.get(&member)?);
            Some(Budget { member, memory: self.state.status(member)?.memory?, has_limit })
        };
        match memory::condition(&self.state.ids().filter_map(budget).collect::<Vec<_>>()) {
            Some((holds, reason, message)) => set_condition(status, "MemoryAvailable", holds, reason, message),
            None => status.conditions.retain(|condition| condition.type_ != "MemoryAvailable"),
        }
    }

    fn set_zone_tolerance(&self, status: &mut Status) {
        let voters = self.state.voters();
        let mut zones = BTreeMap::<String, BTreeSet<MemberId>>::new();
        for (zone, id) in voters.iter().filter_map(|id| Some((self.zone(*id)?, *id))) {
            zones.entry(zone).or_default().insert(id);
        }
        let zone_status = |(name, there): (String, BTreeSet<MemberId>)| {
            let elsewhere = voters.difference(&there).filter(|id| self.state.is_healthy(**id)).count();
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
