//! Reads the live state from Kubernetes and from the members.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::api::ListParams;
use quorate_admin::{Role, Status};
use rustls::ClientConfig;

use crate::cluster::Cluster;
use crate::digest::short_digest;
use crate::error::Error;
use crate::objects::{Object, Objects};
use crate::plan::{self, Observation};
use crate::pods;
use crate::record::{MemberId, Record};
use crate::resources::{self, keys, ports};

pub const RECORD_KEY: &str = "record.json";
const STATUS_TIMEOUT: Duration = Duration::from_secs(3);

/// The live objects and the members' statuses. Calls are conditional on these objects' UIDs, so none can affect a later
/// object of the same name.
pub struct Observed {
    pub record_map: Option<ConfigMap>,
    pub record: Option<Record>,
    pub sets: BTreeMap<MemberId, StatefulSet>,
    pub claims: BTreeMap<MemberId, PersistentVolumeClaim>,
    pub pods: BTreeMap<MemberId, Pod>,
    pub budget: Option<PodDisruptionBudget>,
    pub restore: Option<Restore>,
    /// For each member whose container runs, its status or why there is none.
    pub statuses: BTreeMap<MemberId, Result<Status, String>>,
    clients: BTreeMap<MemberId, quorate_admin::Client>,
}

pub struct Restore {
    pub job: Job,
    pub pod: Option<Pod>,
}

pub async fn observe(objects: &Objects<'_>, tls: Option<Arc<ClientConfig>>) -> Result<Observed, Error> {
    let cluster = objects.cluster;
    // The record is read first. Whatever it says was done is then visible in what follows.
    let record_name = cluster.child("record");
    let record_map = objects.get::<ConfigMap>(&record_name).await?;
    let record = (record_map.as_ref())
        .map(|map| Record::decode(map.data.as_ref().and_then(|data| data.get(RECORD_KEY)).map_or("", String::as_str)))
        .transpose()
        .map_err(|cause| Error::BadInput(format!("cannot read ConfigMap {record_name}: {cause}")))?;
    let (sets, claims, pods, budget, restore) = tokio::try_join!(
        list(objects, |id| cluster.child(id)),
        list(objects, |id| cluster.child(id)),
        list::<Pod>(objects, |id| cluster.pod_name(id)),
        objects.get(&cluster.name),
        find_restore(objects),
    )?;

    let clients: BTreeMap<_, _> =
        pods.iter().filter_map(|(id, pod)| Some((*id, admin_client(cluster, *id, pod, tls.clone()?)?))).collect();
    let statuses =
        join_all(clients.iter().map(|(id, client)| fetch_status(*id, client.clone()))).await.into_iter().collect();
    Ok(Observed { record_map, record, sets, claims, pods, budget, restore, statuses, clients })
}

async fn find_restore(objects: &Objects<'_>) -> Result<Option<Restore>, Error> {
    let job = match objects.get::<Job>(&objects.cluster.child("restore")).await {
        Err(Error::NameTaken(_)) if objects.cluster.spec.restore_from.is_none() => None,
        job => job?,
    };
    let Some(job) = job else { return Ok(None) };
    let selector = format!("{}={}", keys::RESTORE_OF, objects.cluster.name);
    let pods = objects.api::<Pod>().list(&ListParams::default().labels(&selector)).await?;
    Ok(Some(Restore { job, pod: pods.into_iter().max_by_key(ResourceExt::creation_timestamp) }))
}

async fn list<K: Object>(
    objects: &Objects<'_>,
    name: impl Fn(MemberId) -> String,
) -> Result<BTreeMap<MemberId, K>, Error> {
    let mut found = BTreeMap::new();
    for mut object in objects.api::<K>().list(&ListParams::default().labels(&objects.cluster.selector())).await? {
        // Checking the name as well as the label leaves out copies, such as those of `kubectl debug` or of a volume
        // clone.
        let id = object.labels().get(keys::MEMBER).and_then(|id| id.parse().ok());
        if let Some(id) = id.filter(|id| name(*id) == object.name_any()) {
            objects.cluster.check_owned(&object)?;
            object.meta_mut().managed_fields = None;
            found.insert(id, object);
        }
    }
    Ok(found)
}

/// Members are dialled by address, so the operator sees them even while DNS is down.
fn admin_client(cluster: &Cluster, id: MemberId, pod: &Pod, tls: Arc<ClientConfig>) -> Option<quorate_admin::Client> {
    let address = SocketAddr::new(pods::address(pod).filter(|_| pods::is_running(pod))?, ports::ADMIN);
    Some(quorate_admin::Client::new(address).with_tls(tls, cluster.host(id).try_into().ok()?))
}

async fn fetch_status(id: MemberId, client: quorate_admin::Client) -> (MemberId, Result<Status, String>) {
    let status = match client.with_timeout(STATUS_TIMEOUT).status().await {
        Ok(status) if status.id != id => Err(format!("member {} answers at its address", status.id)),
        // It has not read its files yet, so it may belong to an ensemble although it reports none.
        Ok(status) if status.disk.is_empty() && status.disk_trouble.is_none() => {
            Err(status.stall.map_or("it is opening its files".into(), |stall| stall.message))
        }
        other => other.map_err(|error| error.to_string()),
    };
    (id, status)
}

impl Observed {
    pub fn admin(&self, id: MemberId) -> Result<quorate_admin::Client, Error> {
        let client = self.clients.get(&id).ok_or_else(|| Error::Member(id, "its container is not running".into()))?;
        Ok(client.clone().with_timeout(Duration::from_secs(15)))
    }

    pub fn node_of(&self, id: MemberId) -> Option<&str> {
        self.pods.get(&id)?.spec.as_ref()?.node_name.as_deref()
    }

    /// A digest of the restore's source, destination and pod options. Until the restore is done, only the founder has a
    /// claim.
    pub fn restore_digest(&self, cluster: &Cluster) -> String {
        let is_in_roster = |id| self.record.as_ref().is_some_and(|record| record.roster.contains_key(id));
        let claim = self.claims.iter().find(|(id, _)| is_in_roster(id)).map(|(_, claim)| claim.uid());
        let spec = &cluster.spec;
        short_digest(&(claim, &spec.restore_from, &spec.image, &spec.resources, &spec.pod))
    }

    fn summarise_restore(&self, cluster: &Cluster, job: &Job) -> plan::Restore {
        match job.status.as_ref().and_then(|status| status.succeeded) {
            _ if job.annotations().get(keys::APPLIED) != Some(&self.restore_digest(cluster)) => plan::Restore::Outdated,
            Some(1..) => plan::Restore::Done,
            _ => plan::Restore::Running,
        }
    }

    /// The same facts, as the planner takes them.
    pub fn summarise(&self, cluster: &Cluster, zones: BTreeSet<String>) -> Observation {
        let ids = self.sets.keys().chain(self.claims.keys()).chain(self.pods.keys());
        let member = |id| plan::Member {
            claim: self.claims.get(id).map(|claim| summarise_claim(cluster, claim)),
            set: self.sets.get(id).filter(|set| set.metadata.deletion_timestamp.is_none()).and_then(summarise_set),
            pod: self.pods.get(id).map(summarise_pod),
            status: self.statuses.get(id).cloned().and_then(Result::ok),
        };
        Observation {
            record: self.record.clone(),
            members: ids.map(|id| (*id, member(id))).collect(),
            budget: self.budget.as_ref().and_then(summarise_budget),
            restore: self.restore.as_ref().map(|restore| self.summarise_restore(cluster, &restore.job)),
            zones,
        }
    }
}

pub fn is_bound(claim: &PersistentVolumeClaim) -> bool {
    claim.spec.as_ref().and_then(|spec| spec.volume_name.as_ref()).is_some_and(|name| !name.is_empty())
}

fn summarise_claim(cluster: &Cluster, claim: &PersistentVolumeClaim) -> plan::Claim {
    let label = |key| claim.labels().get(key);
    let class = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_ref());
    let is_misclassed = cluster.spec.storage.class_name.as_ref().is_some_and(|wanted| Some(wanted) != class);
    let is_lost = claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Lost");
    plan::Claim {
        role: if label(keys::ROLE).is_some_and(|role| role == "observer") { Role::Observer } else { Role::Voter },
        zone: label(keys::ZONE).cloned(),
        bound: is_bound(claim),
        deleting: claim.metadata.deletion_timestamp.is_some(),
        unusable: is_lost || (is_misclassed && !is_bound(claim)),
        abandoned: label(keys::ABANDONED).is_some(),
    }
}

fn revision(annotations: Option<&BTreeMap<String, String>>) -> String {
    annotations.and_then(|annotations| annotations.get(keys::REVISION)).cloned().unwrap_or_default()
}

fn summarise_set(set: &StatefulSet) -> Option<plan::StatefulSet> {
    let spec = set.spec.as_ref()?;
    let annotations = spec.template.metadata.as_ref().and_then(|metadata| metadata.annotations.as_ref());
    Some(plan::StatefulSet { revision: revision(annotations), running: spec.replicas == Some(1) })
}

fn summarise_pod(pod: &Pod) -> plan::Pod {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    plan::Pod {
        revision: revision(pod.metadata.annotations.as_ref()),
        ready: conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True"),
        deleting: pod.metadata.deletion_timestamp.is_some(),
    }
}

/// A budget that has been edited counts as none.
fn summarise_budget(budget: &PodDisruptionBudget) -> Option<BTreeSet<MemberId>> {
    let spec = budget.spec.as_ref()?;
    let values = spec.selector.as_ref()?.match_expressions.as_ref()?.first()?.values.as_ref()?;
    let voters: BTreeSet<_> = values.iter().filter_map(|id| id.parse().ok()).collect();
    (spec.min_available == Some(IntOrString::Int(resources::min_available(voters.len()) as i32))).then_some(voters)
}
