//! `support-bundle`: what Kubernetes knows of a cluster, added to what its members say. It reads no Secret but a token.

use std::collections::BTreeSet;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, Event, PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{ApiResource, DynamicObject, ListParams, LogParams};
use kube::{Resource, ResourceExt};
use quorate_support::{Bundle, Member, Options};
use serde_json::{Value, json};

use crate::cluster::{Cluster, Name};
use crate::kubernetes::{Kubernetes, custom_resource, explain};

/// The labels whose value is the name of the cluster that an object belongs to.
const LABELS: [&str; 6] = [
    "quorate.dev/cluster",
    "quorate.dev/archiver",
    "quorate.dev/backup-of",
    "quorate.dev/restore-of",
    "quorate.dev/subtree-restore-of",
    "quorate.dev/image-check-of",
];
const CONTAINER: &str = "quorate";
const KEEPER_PREFIX: &str = "keeper-";
/// The audit trail shares the stream and is then dropped, so this is far more than will be kept of a busy member.
const LOG_LINES: i64 = 20_000;
const MAX_LOG_BYTES: i64 = 16 << 20;
const CONCURRENT_LOGS: usize = 8;

#[derive(clap::Args)]
pub struct SupportBundle {
    #[command(flatten)]
    cluster: Name,
    #[command(flatten)]
    options: Options,
}

impl SupportBundle {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let cluster = self.cluster.read(kubernetes).await?;
        let bundle = Bundle::begin(self.options, &cluster.name)?;
        let collector = Collector { cluster: &cluster, bundle: &bundle };
        tokio::join!(collector.add_kubernetes(), collector.add_members());
        bundle.finish()
    }
}

struct Collector<'a> {
    cluster: &'a Cluster,
    bundle: &'a Bundle,
}

fn kind<K: Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

impl Collector<'_> {
    async fn add_members(&self) {
        let Some(admins) = self.bundle.fetch("members", self.cluster.admins()).await else { return };
        let members = self.cluster.status.members.iter().zip(&admins).map(|(member, admin)| Member {
            name: member.pod.clone(),
            client: admin.client.clone(),
            explain: Box::new(|error| admin.explain(error)),
        });
        // The resources and logs are worth having even if no member answers.
        _ = self.bundle.add_members(&members.collect::<Vec<_>>()).await;
    }

    async fn add_kubernetes(&self) {
        let name = &self.cluster.name;
        let child = |suffix| format!("{name}-{suffix}");
        // The Roles may list some kinds, and may only get the others by name.
        let kinds = [
            (custom_resource("CoordinationCluster"), vec![name.clone()]),
            (custom_resource("CoordinationBackup"), vec![]),
            (custom_resource("CoordinationRestore"), vec![]),
            (custom_resource("CoordinationTenant"), vec![]),
            (kind::<Pod>(), vec![]),
            (kind::<StatefulSet>(), vec![]),
            (kind::<PersistentVolumeClaim>(), vec![]),
            (kind::<Service>(), vec![]),
            (kind::<Job>(), vec![]),
            (kind::<Deployment>(), vec![child("archiver")]),
            (kind::<PodDisruptionBudget>(), vec![name.clone()]),
            (kind::<NetworkPolicy>(), vec![name.clone()]),
            (kind::<ConfigMap>(), vec![child("record"), child("migration")]),
        ];
        let found = join_all(kinds.iter().map(|(kind, names)| self.add_objects(kind, names))).await;
        let pods = kinds.iter().zip(&found).filter(|((kind, _), _)| kind.kind == "Pod").flat_map(|(_, pods)| pods);
        let logs = stream::iter(pods).for_each_concurrent(CONCURRENT_LOGS, |pod| self.add_logs(pod));
        tokio::join!(logs, self.add_events(found.iter().flatten().map(ResourceExt::name_any).collect()));
    }

    async fn add_objects(&self, kind: &ApiResource, names: &[String]) -> Vec<DynamicObject> {
        let (api, file) = (self.cluster.kubernetes.dynamic_api(kind), format!("resources/{}.json", kind.plural));
        let read = async {
            let mut objects = Vec::new();
            if names.is_empty() {
                objects = api.list(&ListParams::default()).await.map_err(explain)?.items;
            }
            for name in names {
                objects.extend(api.get_opt(name).await.map_err(explain)?);
            }
            Ok(objects)
        };
        let Some(mut objects) = self.bundle.fetch(&file, read).await else { return Vec::new() };
        objects.retain(|object| self.is_ours(kind, object));
        self.bundle.add_json(&file, json!(objects));
        objects
    }

    fn is_ours(&self, kind: &ApiResource, object: &DynamicObject) -> bool {
        let Cluster { name, kubernetes, .. } = self.cluster;
        match (kind.kind.as_str(), &object.data["spec"]["cluster"]) {
            ("CoordinationCluster", _) => true,
            (_, Value::String(cluster)) => cluster == name,
            ("CoordinationTenant", cluster) => {
                cluster["name"] == **name && cluster["namespace"].as_str().is_none_or(|it| it == kubernetes.namespace)
            }
            _ => LABELS.iter().any(|label| object.labels().get(*label) == Some(name)),
        }
    }

    /// Also those of members that have gone, which may be the ones that tell why.
    async fn add_events(&self, names: BTreeSet<String>) {
        let api = self.cluster.kubernetes.api::<Event>();
        let list = async { Ok(api.list(&ListParams::default()).await.map_err(explain)?.items) };
        let Some(mut events) = self.bundle.fetch("events.json", list).await else { return };
        let is_member = |name: &str| {
            let rest = name.strip_prefix(&self.cluster.name).and_then(|rest| rest.strip_prefix('-'));
            rest.is_some_and(|rest| rest.strip_suffix("-0").unwrap_or(rest).parse::<u64>().is_ok())
        };
        events
            .retain(|event| event.involved_object.name.as_ref().is_some_and(|it| names.contains(it) || is_member(it)));
        events.sort_by_key(ResourceExt::creation_timestamp);
        self.bundle.add_json("events.json", json!(events));
    }

    /// Only our own containers', since nothing is known of what a sidecar logs.
    async fn add_logs(&self, pod: &DynamicObject) {
        let (api, name) = (self.cluster.kubernetes.api::<Pod>(), pod.name_any());
        let mut statuses = pod.data["status"]["containerStatuses"].as_array().into_iter().flatten();
        let has_restarted = statuses.any(|it| it["name"] == CONTAINER && it["lastState"]["terminated"].is_object());
        let mut logs = vec![(format!("logs/{name}.log"), CONTAINER, false)];
        logs.extend(has_restarted.then(|| (format!("logs/{name}.previous.log"), CONTAINER, true)));
        let added = pod.data["status"]["ephemeralContainerStatuses"].as_array().into_iter().flatten();
        let keepers = added.filter_map(|it| it["name"].as_str()).filter(|it| it.starts_with(KEEPER_PREFIX));
        logs.extend(keepers.map(|keeper| (format!("logs/{name}.{keeper}.log"), keeper, false)));
        for (file, container, previous) in logs {
            let parameters = LogParams {
                container: Some(container.into()),
                previous,
                tail_lines: Some(LOG_LINES),
                limit_bytes: Some(MAX_LOG_BYTES),
                ..LogParams::default()
            };
            let log = async { api.logs(&name, &parameters).await.map_err(explain) };
            if let Some(text) = self.bundle.fetch(&file, log).await {
                self.bundle.add_text(&file, text.as_bytes());
            }
        }
    }
}
