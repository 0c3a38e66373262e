//! `spec.migrateFrom`: taking over a live Apache ZooKeeper ensemble.
//!
//! The members follow Apache, prove the fence and decide to lead. The operator tells them when, and where Apache is a
//! StatefulSet it also stops Apache's pods. As for the cluster itself, a pure function (`decide`) chooses one `Step`,
//! and the operator may be killed between any two calls.

mod decide;
mod record;
mod report;
#[cfg(test)]
mod scenarios;
mod stateful_set;
mod step;

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::events::EventType;
use quorate_admin::{BridgePhase, Code, Status as MemberStatus};
use tokio::time::{Instant, sleep};
use tracing::info;

use self::decide::{Facts, decide};
use self::record::{Attempt, Record, Refusal, Stage};
pub use self::report::Report;
use self::stateful_set::Apache;
use self::step::Step;
use crate::api::{DesiredPhase, MigrateFrom};
use crate::cluster::Cluster;
use crate::context::Context;
use crate::error::Error;
use crate::events::publish;
use crate::objects::Objects;
use crate::observe::Observed;
use crate::plan::ClusterState;
use crate::record::MemberId;

/// Writes wait during a cut-over, so the leader is asked this often, and not only at each reconcile.
const STATUS_INTERVAL: Duration = Duration::from_millis(20);
const PODS_INTERVAL: Duration = Duration::from_millis(250);
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

/// One Apache server, as the members are told of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// `HOST:CLIENT_PORT`, by which the members name it.
    pub address: String,
    pub quorum_port: i32,
    pub is_voter: bool,
    /// If it belongs to the StatefulSet.
    pub pod: Option<String>,
    pub is_declared_stopped: bool,
}

pub fn listed_servers(spec: &MigrateFrom) -> Vec<Server> {
    (spec.servers.iter().flatten())
        .map(|server| Server {
            address: format!("{}:{}", server.host, server.client_port.unwrap_or(spec.client_port)),
            quorum_port: server.quorum_port.unwrap_or(spec.quorum_port),
            is_voter: !server.observer,
            pod: None,
            is_declared_stopped: server.stopped,
        })
        .collect()
}

/// Whether this member has yet to see a cut-over. Until then it refuses whatever Apache cannot enforce.
pub fn follows_apache(status: &MemberStatus) -> bool {
    status.bridge.as_ref().is_some_and(|bridge| bridge.phase != BridgePhase::Leading)
}

/// A member that has a copy of Apache's tree must not be restarted without the bridge's settings.
pub fn check_not_abandoned(cluster: &Cluster, observed: &Observed) -> Result<(), Error> {
    let phases: Vec<_> =
        observed.statuses.values().flatten().filter_map(|it| Some(it.bridge.as_ref()?.phase)).collect();
    let has_copy = phases.iter().any(|phase| *phase != BridgePhase::Loading);
    if cluster.spec.migrate_from.is_none() && has_copy && !phases.contains(&BridgePhase::Leading) {
        return Err(Error::InvalidSpec(
            "the members follow Apache, so spec.migrateFrom must stay until the cut-over; put it back, or delete this \
             resource and its claims"
                .into(),
        ));
    }
    Ok(())
}

/// What is known of a migration before the members are asked.
pub struct Migration {
    spec: MigrateFrom,
    record: Record,
    apache: Option<Apache>,
}

impl Migration {
    /// Also fills in the servers of a StatefulSet, since the members' settings list them.
    pub async fn load(client: &kube::Client, cluster: &mut Cluster) -> Result<Option<Self>, Error> {
        let Some(spec) = cluster.spec.migrate_from.clone() else { return Ok(None) };
        let objects = &Objects { client, cluster };
        let mut record = Record::read(objects).await?;
        let Some(named) = &spec.stateful_set else { return Ok(Some(Self { spec, record, apache: None })) };

        let set = stateful_set::read(objects, &named.name).await?;
        // From the fence on, the size of the StatefulSet no longer tells who belongs to Apache.
        let live = set.as_ref().filter(|set| record.led_at.is_none() && !stateful_set::is_marked(set));
        let known = record.layout.clone().filter(|layout| layout.name == named.name);
        let layout = (live.and_then(stateful_set::layout).or(known))
            .or_else(|| set.as_ref().and_then(stateful_set::layout))
            .ok_or_else(|| {
                Error::BadInput(format!(
                    "StatefulSet {} does not exist, has no replicas or has no serviceName; correct \
                     spec.migrateFrom.statefulSet, or remove spec.migrateFrom if the migration is over",
                    named.name
                ))
            })?;
        let servers = layout.servers(cluster, &spec);
        if record.layout.as_ref() != Some(&layout) && !cluster.spec.paused {
            record.layout = Some(layout);
            record.save(objects).await?;
        }
        let apache = Apache::with_pods(objects, set, &servers).await?;
        cluster.apache_servers = servers;
        Ok(Some(Self { spec, record, apache: Some(apache) }))
    }

    /// Takes one step, or all the steps during which writes wait. `is_settled` says that the cluster matches its spec.
    pub async fn reconcile(
        self,
        context: &Context,
        objects: &Objects<'_>,
        observed: &Observed,
        state: &ClusterState<'_>,
        reference: &ObjectReference,
        is_settled: bool,
    ) -> Report {
        let has_led = |status: &MemberStatus| status.bridge.is_some() && !follows_apache(status);
        let mut run = Run {
            migration: self,
            objects,
            observed,
            leader: state.leader.as_ref().map(|leader| leader.status.clone()),
            has_led: state.ensemble_statuses().any(has_led),
            is_settled,
            taken: Vec::new(),
        };
        let mut step = decide(&run.facts());
        let failure = if objects.cluster.spec.paused { None } else { run.advance(&mut step).await.err() };
        // Only now, so that no write waits for an Event.
        for (reason, message) in &run.taken {
            info!("{message}");
            context.metrics.count_step(reason);
            let type_ = if *reason == step::GIVEN_UP { EventType::Warning } else { EventType::Normal };
            publish(context, reference, type_, reason, message.clone()).await;
        }
        failure.iter().for_each(|error| context.metrics.count_error(error));
        Report::new(&run.facts(), run.leader.as_ref(), &step, failure, objects.cluster.spec.paused)
    }
}

struct Run<'a> {
    migration: Migration,
    objects: &'a Objects<'a>,
    observed: &'a Observed,
    leader: Option<MemberStatus>,
    has_led: bool,
    is_settled: bool,
    /// The reason and the message of each step.
    taken: Vec<(&'static str, String)>,
}

impl Run<'_> {
    fn facts(&self) -> Facts<'_> {
        let Migration { spec, record, apache } = &self.migration;
        let cluster = self.objects.cluster;
        let bridge = self.leader.as_ref().and_then(|leader| leader.bridge.as_ref());
        Facts {
            spec,
            generation: cluster.generation,
            now: Timestamp::now().as_second(),
            record,
            servers: &cluster.apache_servers,
            has_leader: self.leader.is_some(),
            bridge,
            has_led: self.has_led || bridge.is_some_and(|bridge| bridge.phase == BridgePhase::Leading),
            is_settled: self.is_settled,
            set: apache.as_ref().and_then(|apache| apache.summarise(cluster)),
        }
    }

    /// Leaves the last step in `step`.
    async fn advance(&mut self, step: &mut Step) -> Result<(), Error> {
        let spec = &self.migration.spec;
        let is_driving = self.migration.apache.is_some() && spec.phase == DesiredPhase::CutOver;
        let deadline = Instant::now() + Duration::from_secs(spec.hold_seconds as u64);
        let mut pods_read_at = Instant::now();
        loop {
            match self.execute(step).await {
                // Apache's objects have changed since they were read. The next reconcile decides afresh.
                Err(Error::Kubernetes(kube::Error::Api(status))) if status.is_conflict() => return Ok(()),
                outcome => outcome?,
            }
            if !matches!(step, Step::Wait(_)) {
                self.taken.push((step.reason(), step.to_string()));
            }
            if !is_driving || !step.holds_writes() || Instant::now() > deadline {
                return Ok(());
            }
            sleep(STATUS_INTERVAL).await;
            if pods_read_at.elapsed() > PODS_INTERVAL {
                self.read_apache().await?;
                pods_read_at = Instant::now();
            }
            let (id, admin) = self.admin()?;
            let status = admin.with_timeout(STATUS_TIMEOUT).status().await.map_err(member_error(id))?;
            if self.leader.as_ref().is_none_or(|known| (known.state, known.epoch) != (status.state, status.epoch)) {
                // Only a leader's word counts, and the next reconcile finds out who that is.
                return Ok(());
            }
            self.leader = Some(status);
            *step = decide(&self.facts());
        }
    }

    async fn read_apache(&mut self) -> Result<(), Error> {
        let Some(named) = &self.migration.spec.stateful_set else { return Ok(()) };
        let set = stateful_set::read(self.objects, &named.name).await?;
        self.migration.apache = Some(Apache::with_pods(self.objects, set, &self.objects.cluster.apache_servers).await?);
        Ok(())
    }

    fn admin(&self) -> Result<(MemberId, quorate_admin::Client), Error> {
        let id = self.leader.as_ref().expect("only a leader's status leads to a call to it").id;
        Ok((id, self.observed.admin(id)?))
    }

    fn apache(&mut self) -> &mut Apache {
        self.migration.apache.as_mut().expect("only a StatefulSet that was seen is changed")
    }

    async fn save(&mut self, change: impl FnOnce(&mut Record)) -> Result<(), Error> {
        change(&mut self.migration.record);
        self.migration.record.save(self.objects).await
    }

    async fn execute(&mut self, step: &Step) -> Result<(), Error> {
        let objects = self.objects;
        match step {
            Step::Wait(_) => Ok(()),
            Step::Abort => {
                let (id, admin) = self.admin()?;
                admin.abort_bridge().await.map_err(member_error(id))
            }
            Step::Resume => {
                let (id, admin) = self.admin()?;
                admin.resume_bridge().await.map_err(member_error(id))
            }
            Step::GiveUp(attempt) => self.save(|it| it.attempt = Some(attempt.clone())).await,
            Step::CutOver(attempt, request) => {
                let since = match self.migration.record.attempt.as_ref().map(|before| &before.stage) {
                    Some(Stage::Preparing { refusal: Some(refusal) }) => refusal.since,
                    _ => Timestamp::now().as_second(),
                };
                self.save(|record| record.attempt = Some(attempt.clone())).await?;
                let (id, admin) = self.admin()?;
                let outcome = admin.cut_over(request).await;
                if let Err(quorate_admin::Error::Refused { refusal, .. }) = &outcome
                    && refusal.code != Code::Unavailable
                {
                    // No write was held, so the attempt is not used up.
                    let stage = Stage::Preparing { refusal: Some(Refusal { since, message: refusal.to_string() }) };
                    self.save(|record| record.attempt = Some(Attempt { stage, ..attempt.clone() })).await?;
                }
                outcome.map_err(member_error(id))
            }
            Step::Begin(attempt, request) | Step::ConfirmStopped(attempt, request) => {
                let (id, admin) = self.admin()?;
                admin.cut_over(request).await.map_err(member_error(id))?;
                self.save(|record| record.attempt = Some(attempt.clone())).await
            }
            Step::RecordLead => self.save(|record| record.led_at = Some(Timestamp::now().as_second())).await,
            Step::AddGate => self.apache().add_gate(objects).await,
            Step::RemoveGate => self.apache().remove_gate(objects).await,
            Step::RestoreStrategy => self.apache().restore_strategy(objects).await,
            Step::ScaleToZero => self.apache().scale_to_zero(objects).await,
            Step::StopPods(pods) | Step::RecreatePods(pods) => self.apache().delete_pods(objects, pods, None).await,
            // Not 0, which would remove the pod without waiting for its process to end.
            Step::StopLastPod(pod) => self.apache().delete_pods(objects, std::slice::from_ref(pod), Some(1)).await,
        }
    }
}

fn member_error(id: MemberId) -> impl Fn(quorate_admin::Error) -> Error {
    move |error| Error::Member(id, error.to_string())
}
