//! Reads the live state from Kubernetes and from the members.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use quorate_admin::Status;
use rustls::ClientConfig;

use crate::cluster::Cluster;
use crate::digest::short_digest;
use crate::error::Error;
use crate::events::find_refusal;
use crate::nodes::Nodes;
use crate::objects::{Object, Objects};
use crate::record::{MemberId, Record};
use crate::resources::{self, keys, ports};
use crate::{migration, pods};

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
    pub restore: Option<Run>,
    pub image_check: Option<Run>,
    /// For each member whose container runs, its status or why there is none.
    pub statuses: BTreeMap<MemberId, Result<Status, String>>,
    /// Why Kubernetes will not create a member's pod.
    pub refusals: BTreeMap<MemberId, String>,
    /// The zone of each volume that keeps its pod from being scheduled in another.
    pub volume_zones: BTreeMap<MemberId, String>,
    clients: BTreeMap<MemberId, quorate_admin::Client>,
}

/// A Job, with its latest pod or why it has none.
pub struct Run {
    pub job: Job,
    pub pod: Option<Pod>,
    pub refusal: Option<String>,
}

pub async fn observe(objects: &Objects<'_>, tls: Option<Arc<ClientConfig>>) -> Result<Observed, Error> {
    observe_except(objects, tls, &[]).await
}

/// Does not wait for the `silent` members.
pub async fn observe_except(
    objects: &Objects<'_>,
    tls: Option<Arc<ClientConfig>>,
    silent: &[MemberId],
) -> Result<Observed, Error> {
    let cluster = objects.cluster;
    // The record is read first. Whatever it says was done is then visible in what follows.
    let record_name = cluster.child("record");
    let record_map = objects.get::<ConfigMap>(&record_name).await?;
    let record = (record_map.as_ref())
        .map(|map| Record::decode(map.data.as_ref().and_then(|data| data.get(RECORD_KEY)).map_or("", String::as_str)))
        .transpose()
        .map_err(|cause| Error::BadInput(format!("cannot read ConfigMap {record_name}: {cause}")))?;
    let (sets, claims, pods, budget, restore, image_check) = tokio::try_join!(
        list_members(objects, |id| cluster.child(id)),
        list_members(objects, |id| cluster.child(id)),
        list_members::<Pod>(objects, |id| cluster.pod_name(id)),
        objects.get(&cluster.name),
        find_job(objects, "restore", cluster.spec.restore_from.is_some()),
        find_job(objects, "image", false),
    )?;

    let clients: BTreeMap<_, _> = pods
        .iter()
        .filter(|(id, _)| !silent.contains(id))
        .filter_map(|(id, pod)| Some((*id, admin_client(cluster, *id, pod, tls.clone()?)?)))
        .collect();
    let statuses =
        join_all(clients.iter().map(|(id, client)| fetch_status(*id, client.clone()))).await.into_iter().collect();
    let (refusals, volume_zones) = Default::default();
    Ok(Observed {
        record_map,
        record,
        sets,
        claims,
        pods,
        budget,
        restore,
        image_check,
        statuses,
        refusals,
        volume_zones,
        clients,
    })
}

async fn find_job(objects: &Objects<'_>, suffix: &str, is_needed: bool) -> Result<Option<Run>, Error> {
    let job = match objects.get::<Job>(&objects.cluster.child(suffix)).await {
        Err(Error::NameTaken(_)) if !is_needed => None,
        job => job?,
    };
    let Some(job) = job else { return Ok(None) };
    Ok(Some(Run { pod: pods_of(objects.client, &job).await?.pop(), job, refusal: None }))
}

/// Oldest first. Those of an earlier Job of the same name are left out.
pub async fn pods_of(client: &Client, job: &Job) -> Result<Vec<Pod>, Error> {
    let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
    let api = Api::<Pod>::namespaced(client.clone(), &job.namespace().unwrap_or_default());
    let mut pods = api.list(&ListParams::default().labels(&selector)).await?.items;
    pods.sort_by_key(ResourceExt::creation_timestamp);
    Ok(pods)
}

pub async fn list_members<K: Object>(
    objects: &Objects<'_>,
    name: impl Fn(MemberId) -> String,
) -> Result<BTreeMap<MemberId, K>, Error> {
    let mut found = BTreeMap::new();
    for object in objects.api::<K>().list(&ListParams::default().labels(&objects.cluster.selector())).await? {
        // Checking the name as well as the label leaves out copies, such as those of `kubectl debug` or of a volume
        // clone.
        let id = object.labels().get(keys::MEMBER).and_then(|id| id.parse().ok());
        if let Some(id) = id.filter(|id| name(*id) == object.name_any()) {
            objects.cluster.check_owned(&object)?;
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

    /// Whether this member has yet to see the cut-over of a migration, and so refuses what Apache cannot enforce.
    pub fn follows_apache(&self, id: MemberId) -> bool {
        self.statuses.get(&id).is_some_and(|status| status.as_ref().is_ok_and(migration::follows_apache))
    }

    pub fn node_of(&self, id: MemberId) -> Option<&str> {
        self.pods.get(&id)?.spec.as_ref()?.node_name.as_deref()
    }

    /// A digest of the restore's source, destination and pod options. Until the restore is done, only the founder has a
    /// claim.
    pub fn restore_digest(&self, cluster: &Cluster) -> String {
        let entry = |id| self.record.as_ref()?.roster.get(id);
        let founder = self.claims.iter().find_map(|(id, claim)| Some((claim.uid(), entry(id)?)));
        let (claim, spec) = (founder.as_ref().map(|(uid, _)| uid), &cluster.spec);
        let parts = (claim, &spec.restore_from, &spec.image, &spec.resources, &spec.pod);
        match founder.as_ref().and_then(|(_, entry)| entry.volume_zone.as_ref()) {
            Some(zone) => short_digest(&(parts, zone)),
            None => short_digest(&parts),
        }
    }

    /// Whether the cluster gets the defaults that came after the first release. Claims carry the mark, since they
    /// outlive the resource and its record.
    pub fn has_current_defaults(&self) -> bool {
        let is_new = self.claims.is_empty() && self.record.as_ref().is_none_or(|record| record.ensemble.is_none());
        is_new || self.claims.values().any(|claim| claim.labels().contains_key(keys::DEFAULTS))
    }

    /// Finds out why members have no pod, or no node.
    pub async fn investigate(&mut self, objects: &Objects<'_>, nodes: &Nodes) -> Result<(), Error> {
        for (id, set) in self.sets.iter().filter(|(id, _)| !self.pods.contains_key(id)) {
            self.refusals.extend(find_refusal(objects.client, set).await?.map(|cause| (*id, cause)));
        }
        for run in self.restore.iter_mut().chain(&mut self.image_check).filter(|run| run.pod.is_none()) {
            run.refusal = find_refusal(objects.client, &run.job).await?;
        }
        for (id, claim) in &self.claims {
            let pod = self.pods.get(id).or(self.restore.as_ref().and_then(|restore| restore.pod.as_ref()));
            let pinned = pod.filter(|pod| pods::is_unschedulable(pod)).and_then(resources::pinned_zone);
            let Some((pinned, name)) = pinned.zip(volume_name(claim)) else { continue };
            let volume = Api::<PersistentVolume>::all(objects.client.clone()).get_opt(name).await?;
            let zones = volume.map(|volume| nodes.zones_of_volume(&volume)).unwrap_or_default();
            if !zones.contains(pinned) {
                self.volume_zones.extend(zones.first().map(|zone| (*id, zone.clone())));
            }
        }
        Ok(())
    }
}

pub fn volume_name(claim: &PersistentVolumeClaim) -> Option<&str> {
    claim.spec.as_ref()?.volume_name.as_deref().filter(|name| !name.is_empty())
}
