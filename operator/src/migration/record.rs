//! What the operator must remember of a migration, which it keeps in a ConfigMap.

use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

use super::Server;
use crate::api::MigrateFrom;
use crate::cluster::Cluster;
use crate::error::Error;
use crate::objects::Objects;
use crate::resources;

const KEY: &str = "migration.v1.json";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// So that the members' settings stay the same once the StatefulSet is scaled to 0, or deleted.
    pub layout: Option<Layout>,
    /// The latest attempt to cut over.
    pub attempt: Option<Attempt>,
    /// When the cut-over was first seen to be committed, in seconds since 1970.
    pub led_at: Option<i64>,
}

/// What gives the pods of a StatefulSet their DNS names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Layout {
    pub name: String,
    pub service: String,
    pub first_ordinal: i32,
    pub replicas: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// The generation of the resource that asked for it.
    pub generation: i64,
    /// From 1, within that generation.
    pub number: u32,
    /// In seconds since 1970.
    pub began_at: i64,
    pub stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    /// No write has been held. The leader may have refused to begin.
    Preparing {
        refusal: Option<Refusal>,
    },
    /// Written before the call, so that an operator which dies does not hold writes more often than it should.
    Requested {
        stopped: Vec<String>,
    },
    GivenUp {
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    /// When the leader first refused, in seconds since 1970.
    pub since: i64,
    pub message: String,
}

impl Record {
    pub async fn read(objects: &Objects<'_>) -> Result<Self, Error> {
        let name = objects.cluster.child("migration");
        let Some(map) = objects.get::<ConfigMap>(&name).await? else { return Ok(Self::default()) };
        if !objects.cluster.spec.paused {
            objects.adopt(&map).await?;
        }
        serde_json::from_str(map.data.as_ref().and_then(|data| data.get(KEY)).map_or("", String::as_str))
            .map_err(|cause| Error::BadInput(format!("ConfigMap {name} is damaged ({cause}); delete it")))
    }

    pub async fn save(&self, objects: &Objects<'_>) -> Result<(), Error> {
        let text = serde_json::to_string(self).expect("a record is plain data");
        let metadata = objects.cluster.metadata(&objects.cluster.child("migration"));
        objects.apply::<ConfigMap>(&resources::config_map(metadata, KEY, &text)).await.map(drop)
    }
}

impl Layout {
    pub fn servers(&self, cluster: &Cluster, spec: &MigrateFrom) -> Vec<Server> {
        let domain = format!("{}.{}.svc.{}", self.service, cluster.namespace, cluster.spec.cluster_domain);
        let server = |ordinal| Server {
            address: format!("{}-{ordinal}.{domain}:{}", self.name, spec.client_port),
            quorum_port: spec.quorum_port,
            is_voter: !spec.stateful_set.iter().any(|set| set.observers.contains(&ordinal)),
            pod: Some(format!("{}-{ordinal}", self.name)),
            is_declared_stopped: false,
        };
        (self.first_ordinal..self.first_ordinal.saturating_add(self.replicas)).map(server).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::example;

    #[test]
    fn version_1_is_read_and_written_unchanged() {
        let text = r#"{"layout":{"name":"zk","service":"zk-hs","firstOrdinal":0,"replicas":3},"attempt":{"generation":2,"number":1,"beganAt":5,"stage":{"requested":{"stopped":["a:2181"]}}},"ledAt":9}"#;
        assert_eq!(serde_json::to_string(&serde_json::from_str::<Record>(text).unwrap()).unwrap(), text);
    }

    #[test]
    fn each_pod_is_named_by_its_own_address() {
        let cluster = example(json!({"migrateFrom": {"statefulSet": {"name": "zk", "observers": [2]}}}));
        let layout = Layout { name: "zk".into(), service: "zk-hs".into(), first_ordinal: 1, replicas: 2 };
        let servers = layout.servers(&cluster, cluster.spec.migrate_from.as_ref().unwrap());
        assert_eq!(
            servers.iter().map(|server| (server.address.as_str(), server.is_voter)).collect::<Vec<_>>(),
            [("zk-1.zk-hs.shop.svc.cluster.local:2181", true), ("zk-2.zk-hs.shop.svc.cluster.local:2181", false)]
        );
    }
}
