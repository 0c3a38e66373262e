//! Requests from people who may not edit the cluster, which arrive in the ConfigMap `NAME-requests`.
//!
//! RBAC cannot limit a patch to annotations, and whoever may patch the spec can run any image with the members' key. So
//! a repairer writes to the ConfigMap, and the operator sets the annotation.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::api::requests::{APPROVE_RECOVERY, NEW_PODS, REPLACE, RESTART};
use crate::cluster;
use crate::error::Error;
use crate::objects::{FIELD_MANAGER, Objects};
use crate::observe::Observed;
use crate::record::MemberId;

const MAX_VALUE_BYTES: usize = 64;

type Strings = BTreeMap<String, String>;

pub async fn reconcile(objects: &Objects<'_>, observed: &Observed) -> Result<(), Error> {
    let (cluster, name) = (objects.cluster, objects.cluster.child("requests"));
    let live = objects.get::<ConfigMap>(&name).await?;
    let empty = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": cluster.metadata(&name)});
    objects.ensure(live.as_ref(), empty).await?;
    let Some(live) = live else { return Ok(()) };
    let Some(requests) = live.data.as_ref().filter(|data| !data.is_empty()) else { return Ok(()) };

    let api = cluster::untyped_api(objects.client, &cluster.namespace);
    let now = api.get_metadata(&cluster.name).await?;
    let members = observed.record.iter().flat_map(|record| record.roster.keys().copied()).collect();
    let annotations = annotations_for(requests, now.annotations(), &members);
    let metadata = json!({"uid": cluster.uid(), "resourceVersion": now.resource_version(), "annotations": annotations});
    let parameters = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
    api.patch(&cluster.name, &parameters, &Patch::Merge(json!({"metadata": metadata}))).await?;
    // If this fails, setting the same annotations again asks for nothing new.
    let emptied = json!({"metadata": {"resourceVersion": live.resource_version()}, "data": Value::Null});
    objects.merge(&live, emptied).await
}

/// Whatever is no request is dropped.
fn annotations_for(requests: &Strings, present: &Strings, members: &BTreeSet<MemberId>) -> Strings {
    let mut annotations = Strings::new();
    for (key, annotation) in [("restart", RESTART), ("new-pods", NEW_PODS), ("approve-recovery", APPROVE_RECOVERY)] {
        let value = requests.get(key).filter(|value| value.len() <= MAX_VALUE_BYTES);
        annotations.extend(value.map(|value| (annotation.to_owned(), value.clone())));
    }
    let member = |id: &str| id.trim().parse().ok().filter(|id| members.contains(id));
    let mut ids: BTreeSet<MemberId> = requests.keys().filter_map(|key| member(key.strip_prefix("replace-")?)).collect();
    if !ids.is_empty() {
        ids.extend(present.get(REPLACE).into_iter().flat_map(|earlier| earlier.split(',')).filter_map(member));
        annotations.insert(REPLACE.into(), ids.iter().map(MemberId::to_string).collect::<Vec<_>>().join(","));
    }
    annotations
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotations(requests: Value, present: Value) -> Value {
        let strings = |value| serde_json::from_value(value).unwrap();
        json!(annotations_for(&strings(requests), &strings(present), &[2, 3, 4].into()))
    }

    #[test]
    fn a_replacement_joins_those_that_are_still_pending() {
        let requests = json!({"replace-4": "", "restart": "now"});
        assert_eq!(annotations(requests, json!({REPLACE: "1, 2"})), json!({REPLACE: "2,4", RESTART: "now"}));
    }

    #[test]
    fn nothing_but_the_known_requests_gets_through() {
        let requests = json!({"rotate-ca": "1", "replace-9": "", "replace-x": "", "restart": "x".repeat(65)});
        assert_eq!(annotations(requests, json!({REPLACE: "2"})), json!({}));
    }
}
