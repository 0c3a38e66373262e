//! The Roles for people on call. `docs/on-call.md` says what each can reach, and why it has no more.

use std::collections::BTreeSet;

use quorate_admin::TokenRole;
use serde_json::{Value, json};

use super::ports;
use crate::cluster::Cluster;

pub fn token_secret_name(cluster: &Cluster, role: TokenRole) -> String {
    cluster.child(format!("{}-token", role.name()))
}

/// The names of a cluster's pods.
#[derive(Default)]
pub struct PodNames {
    pub members: BTreeSet<String>,
    pub archivers: BTreeSet<String>,
    pub jobs: BTreeSet<String>,
}

pub fn role(cluster: &Cluster, role: TokenRole, PodNames { members, archivers, jobs }: &PodNames) -> Value {
    let all = |group, resources: &[&str], verbs: &[&str]| {
        Some(json!({"apiGroups": [group], "resources": resources, "verbs": verbs}))
    };
    // A rule with no names would apply to every object.
    let named = |group, resource, verb, names: Vec<String>| {
        (!names.is_empty())
            .then(|| json!({"apiGroups": [group], "resources": [resource], "verbs": [verb], "resourceNames": names}))
    };
    // Unlike a port-forward, the proxy can be limited to one port. The client port may serve anonymous clients.
    let admin_ports = |pods: &BTreeSet<_>| pods.iter().map(|pod| format!("https:{pod}:{}", ports::ADMIN)).collect();
    let kinds = ["coordinationclusters", "coordinationbackups", "coordinationrestores", "coordinationtenants"];
    let mut rules = vec![
        all("quorate.dev", &kinds, &["get", "list", "watch"]),
        all("", &["pods"], &["get", "list", "watch"]),
        all("", &["events", "persistentvolumeclaims", "services"], &["list"]),
        all("apps", &["statefulsets"], &["list"]),
        all("batch", &["jobs"], &["get", "list"]),
        named("apps", "deployments", "get", vec![cluster.child("archiver")]),
        named("policy", "poddisruptionbudgets", "get", vec![cluster.name.clone()]),
        named("networking.k8s.io", "networkpolicies", "get", vec![cluster.name.clone()]),
        named("", "configmaps", "get", ["ca", "record", "migration"].map(|it| cluster.child(it)).into()),
        named("", "secrets", "get", vec![token_secret_name(cluster, role)]),
        named("", "pods/log", "get", members.iter().chain(archivers).chain(jobs).cloned().collect()),
        named("", "pods/proxy", "get", admin_ports(&(members | archivers))),
    ];
    if role == TokenRole::Repairer {
        rules.extend([
            named("", "pods/proxy", "create", admin_ports(members)),
            named("", "configmaps", "patch", vec![cluster.child("requests")]),
            all("quorate.dev", &["coordinationbackups"], &["create"]),
            // The patch is the approval. The rest of the spec is immutable.
            all("quorate.dev", &["coordinationrestores"], &["create", "patch", "delete"]),
        ]);
    }
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "Role",
        "metadata": cluster.metadata(&cluster.child(role.name())),
        "rules": rules.into_iter().flatten().collect::<Value>(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::example;

    #[test]
    fn a_cluster_without_pods_grants_nothing_on_other_pods() {
        let role = role(&example(json!({})), TokenRole::Repairer, &PodNames::default());
        assert!(!role.to_string().contains("pods/"), "{role}");
    }
}
