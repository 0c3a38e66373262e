//! Takes the members of a dark node out of the Services.
//!
//! Kubernetes needs most of a minute to notice that a node has gone silent, and a client that is sent there meanwhile
//! spends its whole session timeout on connecting. So the operator marks such a pod as not ready, as Kubernetes would
//! later. A kubelet that is alive puts that right by itself. Every replica does this, with or without the Lease, since
//! the active one may be on the same node.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use k8s_openapi::api::core::v1::{Pod, PodStatus, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::runtime::events::EventType;
use kube::runtime::reflector::{self, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Resource, ResourceExt};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tracing::warn;

use crate::context::Context;
use crate::error::{Error, ignore_not_found};
use crate::events::publish;
use crate::objects::{Objects, api};
use crate::observe::observe_except;
use crate::pods::RestartMark;
use crate::record::MemberId;
use crate::resources::{keys, ports};
use crate::sync::certificates::Bundle;
use crate::{cluster, plan, pods};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_millis(800);
/// Members that stay silent for longer are hidden from us by a network policy, and their leader is asked less often.
const EAGER_ROUNDS: u32 = 30;
const LAZY_ROUND_INTERVAL: u32 = 10;
/// A member that restarts in place is silent for a moment too, and refuses connections at once meanwhile.
const RESTART_GRACE_SECONDS: i64 = 10;

/// A namespace and a name.
type ClusterName = (String, String);

pub async fn run(context: &Context, namespace: Option<&str>) {
    let (store, writer) = reflector::store();
    let config = watcher::Config::default().labels(&format!("{},{}", keys::CLUSTER, keys::MEMBER)).page_size(50);
    let events = watcher(api(&context.client, namespace), config).default_backoff().modify(keep_only_what_is_used);
    let watch = events.reflect(writer).for_each(async |event| {
        if let Err(error) = event {
            warn!(%error, "cannot watch pods");
        }
    });
    tokio::join!(watch, probe_forever(context, &store));
}

fn keep_only_what_is_used(pod: &mut Pod) {
    let pod_ip = pods::address(pod).filter(|_| pods::is_endpoint(pod) && pod.metadata.deletion_timestamp.is_none());
    let ObjectMeta { name, namespace, labels, .. } = std::mem::take(pod).metadata;
    pod.metadata = ObjectMeta { name, namespace, labels, ..ObjectMeta::default() };
    pod.status = Some(PodStatus { pod_ip: pod_ip.map(|ip| ip.to_string()), ..PodStatus::default() });
}

async fn probe_forever(context: &Context, store: &Store<Pod>) {
    let mut rounds = BTreeMap::<ClusterName, u32>::new();
    let mut ticks = interval(PROBE_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let silent = find_silent(store).await;
        rounds = silent.keys().map(|name| (name.clone(), rounds.get(name).map_or(0, |count| count + 1))).collect();
        let is_due =
            |name: &ClusterName| rounds[name] < EAGER_ROUNDS || rounds[name].is_multiple_of(LAZY_ROUND_INTERVAL);
        join_all(silent.iter().filter(|(name, _)| is_due(name)).map(async |((namespace, name), members)| {
            if let Err(error) = Box::pin(withdraw_if_cut_off(context, namespace, name, members)).await {
                warn!(namespace, cluster = name, %error, "cannot check on members that do not answer");
            }
        }))
        .await;
    }
}

async fn find_silent(store: &Store<Pod>) -> BTreeMap<ClusterName, Vec<MemberId>> {
    let probes = store.state().into_iter().map(async |pod| {
        let (labels, address) = (pod.labels(), pods::address(&pod)?);
        let member = ((pod.namespace()?, labels.get(keys::CLUSTER)?.clone()), labels.get(keys::MEMBER)?.parse().ok()?);
        (!matches!(timeout(PROBE_TIMEOUT, probe(address)).await, Ok(Ok(_)))).then_some(member)
    });
    let mut silent = BTreeMap::<_, Vec<_>>::new();
    for (cluster, member) in join_all(probes).await.into_iter().flatten() {
        silent.entry(cluster).or_default().push(member);
    }
    silent
}

/// Any answer will do. Connecting is not enough, since a mesh's proxy accepts for every address.
async fn probe(address: IpAddr) -> std::io::Result<u8> {
    let mut stream = TcpStream::connect(SocketAddr::new(address, ports::HTTP)).await?;
    stream.write_all(b"GET /livez HTTP/1.0\r\n\r\n").await?;
    stream.read_u8().await
}

async fn withdraw_if_cut_off(context: &Context, namespace: &str, name: &str, silent: &[MemberId]) -> Result<(), Error> {
    let Some(object) = cluster::read(&context.client, namespace, name).await? else { return Ok(()) };
    let objects = &Objects { client: &context.client, cluster: &cluster::without_spec(&object) };
    let Some(secret) = objects.get::<Secret>(&objects.cluster.child("tls")).await? else { return Ok(()) };
    let bundle = Bundle::read(&secret)?;
    let observed = observe_except(objects, bundle.identity.client_config(&bundle.authorities).ok(), silent).await?;

    let recorded = observed.record.as_ref().and_then(|record| record.ensemble.as_ref());
    let others: Vec<_> = observed.statuses.values().flatten().filter(|it| it.ensemble.as_ref() == recorded).collect();
    let cut_off = silent.iter().filter(|id| plan::is_cut_off(**id, &others));
    let is_restarting = |pod| RestartMark::read(pod).is_some_and(|mark| mark.age_seconds() < RESTART_GRACE_SECONDS);
    for pod in
        cut_off.filter_map(|id| observed.pods.get(id)).filter(|pod| pods::is_endpoint(pod) && !is_restarting(pod))
    {
        let (reason, message) =
            ("MemberUnreachable", "Neither the operator nor the ensemble's leader reaches this pod");
        let ready = json!({
            "type": "Ready", "status": "False", "reason": reason, "message": message,
            "lastTransitionTime": Time(Timestamp::now()),
        });
        let patch = Patch::Strategic(json!({"metadata": {"uid": pod.uid()}, "status": {"conditions": [ready]}}));
        ignore_not_found(objects.api::<Pod>().patch_status(&pod.name_any(), &PatchParams::default(), &patch).await)?;
        warn!(namespace, pod = pod.name_any(), "took a member that nobody reaches out of the Services");
        publish(context, &pod.object_ref(&()), EventType::Warning, reason, message.into()).await;
    }
    Ok(())
}
