//! What the operator knows of nodes: their zones and addresses, and whether a member could run on them.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use k8s_openapi::api::core::v1::{Node, NodeSelectorTerm, NodeSpec, NodeStatus, PersistentVolume, Taint, Toleration};
use kube::api::ObjectMeta;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};

use crate::api::Spec;
use crate::resources::keys;

#[derive(Clone)]
pub struct Nodes(Store<Node>);

impl Nodes {
    /// The stream keeps the cache current while it is polled.
    pub fn watch(client: Client) -> (Self, impl Stream<Item = watcher::Error>) {
        let (store, writer) = reflector::store();
        let errors = watcher(Api::all(client), watcher::Config::default().page_size(50))
            .default_backoff()
            .modify(keep_only_what_is_used)
            .reflect(writer)
            .filter_map(|event| std::future::ready(event.err()));
        (Self(store), errors)
    }

    pub async fn loaded(&self) {
        self.0.wait_until_ready().await.expect("the watch runs as long as the operator");
    }

    pub fn zone_of(&self, node: &str) -> Option<String> {
        self.0.get(&ObjectRef::new(node))?.labels().get(keys::NODE_ZONE).cloned()
    }

    pub fn is_cordoned(&self, node: &str) -> bool {
        let node = self.0.get(&ObjectRef::new(node));
        let mut taints = node.iter().flat_map(|node| &node.spec).flat_map(|spec| spec.taints.iter().flatten());
        taints.any(|taint| taint.key == "node.kubernetes.io/unschedulable")
    }

    /// Where clients outside Kubernetes reach its NodePorts.
    pub fn address_of(&self, node: &str) -> Option<String> {
        let node = self.0.get(&ObjectRef::new(node))?;
        let addresses = node.status.as_ref()?.addresses.as_ref()?;
        let of_type = |kind| addresses.iter().find(|address| address.type_ == kind);
        Some(of_type("ExternalIP").or(of_type("InternalIP"))?.address.clone())
    }

    /// The zones in which a volume can be mounted. Empty if it is tied to none.
    pub fn zones_of_volume(&self, volume: &PersistentVolume) -> BTreeSet<String> {
        let required = volume.spec.as_ref().and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
        let nodes = self.0.state();
        required.iter().flat_map(|it| &it.node_selector_terms).flat_map(|term| zones_of_term(term, &nodes)).collect()
    }

    pub fn zones_for(&self, spec: &Spec) -> BTreeSet<String> {
        let nodes = self.0.state();
        nodes
            .iter()
            .filter(|node| is_schedulable(node, spec))
            .filter_map(|node| node.labels().get(keys::NODE_ZONE))
            .cloned()
            .collect()
    }
}

/// Drivers name a zone under keys of their own, and local volumes name a node. A zone may have no node yet.
fn zones_of_term(term: &NodeSelectorTerm, nodes: &[Arc<Node>]) -> Vec<String> {
    let required = || term.match_expressions.iter().flatten().filter(|it| it.operator == "In");
    let is_match = |node: &&Arc<Node>| {
        required().all(|it| it.values.iter().flatten().any(|value| node.labels().get(&it.key) == Some(value)))
    };
    let of_nodes = nodes.iter().filter(is_match).filter_map(|node| node.labels().get(keys::NODE_ZONE));
    let named = required().filter(|it| it.key.ends_with("/zone")).flat_map(|it| it.values.iter().flatten());
    let zones: Vec<_> = of_nodes.cloned().collect();
    if zones.is_empty() { named.cloned().collect() } else { zones }
}

fn keep_only_what_is_used(node: &mut Node) {
    let Node { metadata: ObjectMeta { name, labels, .. }, spec, status } = std::mem::take(node);
    node.metadata = ObjectMeta { name, labels, ..ObjectMeta::default() };
    node.spec = spec.map(|spec| NodeSpec { taints: spec.taints, ..NodeSpec::default() });
    node.status = status.map(|status| NodeStatus { addresses: status.addresses, ..NodeStatus::default() });
}

/// Kubernetes marks nodes that are cordoned or not ready with taints, so those are covered too.
fn is_schedulable(node: &Node, spec: &Spec) -> bool {
    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    spec.pod.node_selector.iter().all(|(key, value)| node.labels().get(key) == Some(value))
        && taints
            .filter(|taint| taint.effect != "PreferNoSchedule")
            .all(|taint| spec.pod.tolerations.iter().any(|toleration| tolerates(toleration, taint)))
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let matches =
        |wanted: &Option<String>, found: &str| wanted.as_deref().is_none_or(|it| it.is_empty() || it == found);
    matches(&toleration.key, &taint.key)
        && matches(&toleration.effect, &taint.effect)
        && (toleration.operator.as_deref() == Some("Exists")
            || toleration.value.as_deref().unwrap_or_default() == taint.value.as_deref().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_volume_is_in_the_zones_of_its_nodes_or_else_in_those_that_it_names() {
        let labels = json!({"kubernetes.io/hostname": "n1", keys::NODE_ZONE: "a"});
        let nodes = [Arc::new(from_value(json!({"metadata": {"labels": labels}})).unwrap())];
        let zones = |key: &str, value: &str| {
            let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
            zones_of_term(&from_value(term).unwrap(), &nodes)
        };
        assert_eq!(zones("kubernetes.io/hostname", "n1"), ["a"]);
        assert_eq!(zones("topology.ebs.csi.aws.com/zone", "b"), ["b"]);
        assert!(zones("kubernetes.io/hostname", "gone").is_empty());
    }

    #[test]
    fn a_node_counts_only_if_a_member_could_be_scheduled_on_it() {
        let node: Node = from_value(json!({
            "metadata": {"labels": {"pool": "state"}},
            "spec": {"taints": [{"key": "dedicated", "value": "state", "effect": "NoSchedule"}]},
        }))
        .unwrap();
        for (pod, expected) in [
            (json!({}), false),
            (json!({"tolerations": [{"key": "dedicated", "value": "state"}]}), true),
            (json!({"tolerations": [{"key": "dedicated", "value": "web"}]}), false),
            (json!({"tolerations": [{"operator": "Exists"}], "nodeSelector": {"pool": "state"}}), true),
            (json!({"tolerations": [{"operator": "Exists"}], "nodeSelector": {"pool": "web"}}), false),
        ] {
            assert_eq!(is_schedulable(&node, &from_value(json!({"pod": pod})).unwrap()), expected, "{pod}");
        }
    }
}
