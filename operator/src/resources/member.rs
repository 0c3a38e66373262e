use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::in_place::keeper_socket;
use super::network::client_ports;
use super::pod::{container_security, namespace_variable, own_peer_domain, spec_for, zone_affinity};
use super::{keys, ports, zoo_cfg};
use crate::api::{ClientTlsMode, NodeSpread, PullPolicy, requests};
use crate::cluster::Cluster;
use crate::digest::short_digest;
use crate::record::{MemberId, RosterEntry};

/// A digest of the parts of the spec that take a restart to change. It does not cover the pod template, so that an
/// operator release which builds templates differently restarts no member.
pub fn revision(cluster: &Cluster, default_image: &str) -> String {
    let spec = &cluster.spec;
    let clients = &spec.tls.clients;
    let parts = (
        (image(cluster, default_image), spec.image_pull_policy, &spec.resources),
        (&spec.settings, &spec.autopurge, &spec.pod, spec.placement.node_spread),
        (clients.mode, &clients.secret_name, &clients.ca_secret_name),
        cluster.annotations.get(requests::RESTART),
    );
    let digest = match spec.feature_level {
        Some(level) => short_digest(&(parts, level)),
        None => short_digest(&parts),
    };
    let digest =
        spec.monitoring.token_secret_name.as_ref().map_or(digest.clone(), |name| short_digest(&(digest, name)));
    let digest = spec.access.kerberos.as_ref().map_or(digest.clone(), |kerberos| short_digest(&(digest, kerberos)));
    let digest = cluster.annotations.get(requests::NEW_PODS).map_or(digest.clone(), |new| short_digest(&(digest, new)));
    let Some(from) = &spec.migrate_from else { return digest };
    short_digest(&(digest, zoo_cfg::bridge(cluster), &from.tls, &from.sasl))
}

/// A digest of what a running pod cannot be given. While it stays the same, a new revision needs no new pod.
pub fn layout(cluster: &Cluster) -> String {
    let spec = &cluster.spec;
    // Whoever asks for a restart with this policy expects the image to be pulled again.
    let pull = cluster.annotations.get(requests::RESTART).filter(|_| spec.image_pull_policy == PullPolicy::Always);
    short_digest(&(
        (spec.image_pull_policy, &spec.resources, &spec.pod, spec.placement.node_spread),
        (volumes(cluster, 0), client_ports(cluster).collect::<Vec<_>>()),
        (cluster.annotations.get(requests::NEW_PODS), pull),
    ))
}

/// The operator's own annotations on a pod. `zoo.cfg` is among them and not in a ConfigMap, so that a member's settings
/// change only when the operator restarts that member.
pub fn annotations(
    cluster: &Cluster,
    member: MemberId,
    entry: &RosterEntry,
    default_image: &str,
) -> BTreeMap<String, String> {
    BTreeMap::from([
        (keys::REVISION.into(), revision(cluster, default_image)),
        (keys::LAYOUT.into(), layout(cluster)),
        (keys::IMAGE.into(), image(cluster, default_image).into()),
        (keys::ZOO_CFG.into(), zoo_cfg::render(cluster, member, entry.actual_zone().as_deref())),
    ])
}

pub fn image<'a>(cluster: &'a Cluster, default_image: &'a str) -> &'a str {
    cluster.spec.image.as_deref().unwrap_or(default_image)
}

fn labels(cluster: &Cluster, member: MemberId, entry: &RosterEntry) -> BTreeMap<String, String> {
    let role = match entry.role {
        quorate_admin::Role::Voter => "voter",
        quorate_admin::Role::Observer => "observer",
    };
    let mut labels = cluster.labels();
    labels.extend([(keys::MEMBER.into(), member.to_string()), (keys::ROLE.into(), role.into())]);
    labels
}

/// It carries the member's role and zone, from which a lost record is rebuilt.
pub fn claim(cluster: &Cluster, member: MemberId, entry: &RosterEntry, has_current_defaults: bool) -> Value {
    let mut metadata = cluster.retainable_metadata(&cluster.child(member));
    metadata["labels"] = json!(labels(cluster, member, entry));
    if let Some(zone) = &entry.zone {
        metadata["labels"][keys::ZONE] = json!(zone);
    }
    if has_current_defaults {
        metadata["labels"][keys::DEFAULTS] = "2".into();
    }
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": metadata,
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": cluster.spec.storage.class_name,
            "resources": {"requests": {"storage": cluster.spec.storage.size}},
        },
    })
}

pub fn stateful_set(cluster: &Cluster, member: MemberId, entry: &RosterEntry, default_image: &str) -> Value {
    let options = &cluster.spec.pod;
    let mut metadata = cluster.metadata(&cluster.child(member));
    metadata["labels"] = json!(labels(cluster, member, entry));

    let mut pod_labels = options.labels.clone();
    pod_labels.extend(labels(cluster, member, entry));
    pod_labels.extend(spread_label(cluster));
    pod_labels.insert(keys::TAKES_CLIENTS.into(), "true".into());
    let mut annotations = options.annotations.clone();
    annotations.extend(self::annotations(cluster, member, entry, default_image));
    annotations.entry("kubectl.kubernetes.io/default-container".into()).or_insert_with(|| "quorate".into());

    let (volumes, mounts) = volumes(cluster, member);
    let mut pod = spec_for(cluster);
    pod["containers"] = json!([container(cluster, default_image, mounts)]);
    pod["volumes"] = volumes.into();
    pod["affinity"] = affinity(cluster, entry);
    if entry.actual_zone().is_none() {
        // No zone had a node yet. Karpenter heeds this when it makes them, and so does the scheduler.
        pod["topologySpreadConstraints"] = json!([{
            "topologyKey": keys::NODE_ZONE,
            "maxSkew": 1,
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": {keys::CLUSTER: cluster.name}},
        }]);
    }
    pod["serviceAccountName"] = json!(options.service_account_name);
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": metadata,
        "spec": {
            "replicas": 1,
            "serviceName": cluster.child("peers"),
            "podManagementPolicy": "Parallel",
            "updateStrategy": {"type": "OnDelete"},
            "revisionHistoryLimit": 1,
            "selector": {"matchLabels": {keys::CLUSTER: cluster.name, keys::MEMBER: member.to_string()}},
            "template": {
                "metadata": {"labels": pod_labels, "annotations": annotations},
                "spec": pod,
            },
        },
    })
}

fn container(cluster: &Cluster, default_image: &str, mounts: Vec<Value>) -> Value {
    let own =
        [("quorum", ports::QUORUM), ("election", ports::ELECTION), ("http", ports::HTTP), ("admin", ports::ADMIN)];
    let ports: Vec<_> =
        client_ports(cluster).chain(own).map(|(name, port)| json!({"name": name, "containerPort": port})).collect();
    let probe = |path, period_seconds, failures| {
        json!({
            "httpGet": {"path": path, "port": "http"},
            "periodSeconds": period_seconds,
            "timeoutSeconds": 5,
            "failureThreshold": failures,
        })
    };
    json!({
        "name": "quorate",
        "image": image(cluster, default_image),
        "imagePullPolicy": cluster.spec.image_pull_policy,
        "args": ["serve", format!("{}/zoo.cfg", zoo_cfg::CONFIG)],
        "env": [
            namespace_variable(),
            {"name": "QUORATE_PEER_DOMAIN", "value": own_peer_domain(cluster)},
            {"name": "QUORATE_KEEPER_SOCKET", "value": keeper_socket()},
        ],
        "ports": ports,
        "resources": cluster.spec.resources,
        "volumeMounts": mounts,
        // An election is over well within three probes, so it takes nobody out of the Service.
        "readinessProbe": probe("/readyz", 2, 3),
        "livenessProbe": probe("/livez", 10, 6),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": container_security(),
    })
}

fn volumes(cluster: &Cluster, member: MemberId) -> (Vec<Value>, Vec<Value>) {
    let zoo_cfg =
        json!({"path": "zoo.cfg", "fieldRef": {"fieldPath": format!("metadata.annotations['{}']", keys::ZOO_CFG)}});
    let mut sources = vec![
        ("data", zoo_cfg::DATA, "persistentVolumeClaim", json!({"claimName": cluster.child(member)})),
        ("config", zoo_cfg::CONFIG, "downwardAPI", json!({"items": [zoo_cfg]})),
        ("tls", zoo_cfg::TLS, "secret", json!({"secretName": cluster.child("tls")})),
    ];
    if let Some(name) = &cluster.spec.monitoring.token_secret_name {
        // A missing token must not keep a member from starting.
        let source = json!({"secretName": name, "optional": true, "items": [{"key": "token", "path": "token"}]});
        sources.push(("metrics", zoo_cfg::METRICS, "secret", source));
    }
    let clients = &cluster.spec.tls.clients;
    if clients.mode != ClientTlsMode::Disabled {
        if let Some(name) = &clients.secret_name {
            sources.push(("client-tls", zoo_cfg::CLIENT_TLS, "secret", json!({"secretName": name})));
        }
        if let Some(name) = &clients.ca_secret_name {
            // Only the certificate: such a Secret often holds the authority's key as well.
            let source = json!({"secretName": name, "items": [{"key": "ca.crt", "path": "ca.crt"}]});
            sources.push(("client-ca", zoo_cfg::CLIENT_CA, "secret", source));
        }
    }
    if let Some(kerberos) = &cluster.spec.access.kerberos {
        let source = json!({"secretName": kerberos.secret_name, "items": [{"key": kerberos.key, "path": "keytab"}]});
        sources.push(("kerberos", zoo_cfg::KERBEROS, "secret", source));
    }
    let migration = cluster.spec.migrate_from.as_ref();
    if let Some(tls) = migration.and_then(|from| from.tls.as_ref()) {
        let items = ["tls.crt", "tls.key", "ca.crt"].map(|key| json!({"key": key, "path": key}));
        let source = json!({"secretName": tls.secret_name, "items": items});
        sources.push(("apache-tls", zoo_cfg::APACHE_TLS, "secret", source));
    }
    if let Some(sasl) = migration.and_then(|from| from.sasl.as_ref()) {
        let source = json!({"secretName": sasl.secret_name, "items": [{"key": sasl.key, "path": "password"}]});
        sources.push(("apache-sasl", zoo_cfg::APACHE_SASL, "secret", source));
    }
    (sources.into_iter())
        .map(|(name, path, kind, source)| {
            (json!({"name": name, kind: source}), json!({"name": name, "mountPath": path}))
        })
        .unzip()
}

/// Required anti-affinity is symmetric: it also keeps later pods away. So it selects only pods with this label.
/// Otherwise an unschedulable member would stay so after the spec was relaxed.
fn spread_label(cluster: &Cluster) -> Option<(String, String)> {
    matches!(cluster.spec.placement.node_spread, NodeSpread::Required).then(|| (keys::SPREAD.into(), "required".into()))
}

fn affinity(cluster: &Cluster, entry: &RosterEntry) -> Value {
    let mut others = BTreeMap::from([(keys::CLUSTER.to_owned(), cluster.name.clone())]);
    others.extend(spread_label(cluster));
    let apart = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": others}});
    let mut affinity = json!({"podAntiAffinity": match cluster.spec.placement.node_spread {
        NodeSpread::Required => json!({"requiredDuringSchedulingIgnoredDuringExecution": [apart]}),
        NodeSpread::Preferred => {
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]})
        }
    }});
    if let Some(zone) = entry.actual_zone() {
        affinity["nodeAffinity"] = zone_affinity(zone);
    }
    affinity
}

#[cfg(test)]
mod tests {
    use quorate_admin::Role;

    use super::*;
    use crate::cluster::example;

    fn revision_of(spec: Value) -> String {
        revision(&example(spec), "quorate:1")
    }

    /// If this fails, upgrading the operator would restart every member. A new field must not be serialised while it
    /// has its default.
    #[test]
    fn the_revision_of_an_unchanged_spec_never_changes() {
        assert_eq!(revision_of(json!({})), "41decfba6816924d");
    }

    #[test]
    fn only_what_needs_a_restart_changes_the_revision() {
        let live = json!({
            "replicas": 5, "observers": 1, "paused": true, "storage": {"size": "20Gi"}, "placement": {"zones": ["a"]},
            "access": {"requireAuthentication": true}, "tls": {"secretName": "ours"}, "service": {"type": "NodePort"},
        });
        assert_eq!(revision_of(live), revision_of(json!({})));
        for spec in [
            json!({"image": "quorate:2"}),
            json!({"featureLevel": 1}),
            json!({"monitoring": {"tokenSecretName": "metrics"}}),
            json!({"access": {"kerberos": {"secretName": "keys", "realm": "R"}}}),
            json!({"resources": {}}),
            json!({"settings": {"tickTime": 1000}}),
            json!({"autopurge": {"enabled": false}}),
            json!({"pod": {"labels": {"team": "a"}}}),
            json!({"placement": {"nodeSpread": "Required"}}),
            json!({"tls": {"clients": {"mode": "Optional"}}}),
        ] {
            assert_ne!(revision_of(spec.clone()), revision_of(json!({})), "{spec}");
        }
    }

    /// If this fails, the first change after an upgrade of the operator would cost every client its connection.
    #[test]
    fn the_layout_of_an_unchanged_spec_never_changes() {
        assert_eq!(layout(&example(json!({}))), "7858ac1c13805dbf");
    }

    #[test]
    fn two_specs_have_the_same_layout_only_if_their_pods_differ_in_nothing_but_image_and_annotations() {
        let pod = |cluster: &Cluster| {
            let mut set = stateful_set(cluster, 1, &RosterEntry::new(Role::Voter, None), "quorate:1");
            let mut pod = set["spec"]["template"].take();
            pod["spec"]["containers"][0]["image"].take();
            pod["metadata"]["annotations"].as_object_mut().unwrap().retain(|key, _| !key.starts_with("quorate.dev/"));
            pod
        };
        let kerberos = |secret, realm| json!({"access": {"kerberos": {"secretName": secret, "realm": realm}}});
        let clusters = [
            json!({}),
            json!({"image": "quorate:2", "featureLevel": 1, "settings": {"tickTime": 1000}}),
            json!({"autopurge": {"enabled": false}, "migrateFrom": {"servers": [{"host": "a"}]}}),
            json!({"migrateFrom": {"servers": [{"host": "a"}], "tls": {"secretName": "peer"}}}),
            json!({"imagePullPolicy": "Always"}),
            json!({"resources": {}}),
            json!({"pod": {"annotations": {"team": "a"}}}),
            json!({"placement": {"nodeSpread": "Required"}}),
            json!({"tls": {"clients": {"mode": "Optional"}}}),
            json!({"monitoring": {"tokenSecretName": "metrics"}}),
            kerberos("keys", "R"),
            kerberos("keys", "S"),
            kerberos("other", "S"),
        ]
        .map(example);
        for (one, other) in clusters.iter().flat_map(|one| clusters.iter().map(move |other| (one, other))) {
            assert_eq!(
                layout(one) == layout(other),
                pod(one) == pod(other),
                "{} {}",
                json!(one.spec),
                json!(other.spec)
            );
        }
    }

    #[test]
    fn a_requested_restart_needs_new_pods_only_if_they_are_asked_for_or_the_image_is_always_pulled() {
        for (policy, request, needs_pods) in [
            ("IfNotPresent", requests::RESTART, false),
            ("Always", requests::RESTART, true),
            ("IfNotPresent", requests::NEW_PODS, true),
        ] {
            let [before, mut after] = [(); 2].map(|()| example(json!({"imagePullPolicy": policy})));
            after.annotations.insert(request.into(), "now".into());
            assert_ne!(revision(&before, ""), revision(&after, ""));
            assert_eq!(layout(&before) != layout(&after), needs_pods);
            assert!(needs_pods || zoo_cfg::revision(&before, 1, None) != zoo_cfg::revision(&after, 1, None));
        }
    }

    #[test]
    fn cutting_over_restarts_nobody_and_correcting_a_server_does() {
        let bridged = revision_of(json!({"migrateFrom": {"servers": [{"host": "a"}]}}));
        let cutting_over = json!({
            "servers": [{"host": "a", "stopped": true}], "phase": "CutOver", "fence": "Reconfig", "allowClients": true,
            "holdSeconds": 30,
        });
        assert_eq!(revision_of(json!({"migrateFrom": cutting_over})), bridged);
        assert_ne!(revision_of(json!({"migrateFrom": {"servers": [{"host": "b"}]}})), bridged);
        assert_ne!(revision_of(json!({})), bridged);
    }

    #[test]
    fn every_file_that_the_bridge_reads_is_mounted() {
        let cluster = example(json!({"migrateFrom": {
            "servers": [{"host": "a"}, {"host": "b", "clientPort": 2182, "observer": true}],
            "tls": {"secretName": "peer"},
            "sasl": {"user": "learner", "secretName": "jaas", "key": "learner"},
        }}));
        let settings = zoo_cfg::bridge(&cluster);
        assert_eq!(settings[0], "quorate.bridge.servers=a:2181:2888,b:2182:2888:observer");

        let (volumes, mounts) = volumes(&cluster, 1);
        let mounted = volumes.iter().zip(&mounts).flat_map(|(volume, mount)| {
            let items = volume["secret"]["items"].as_array().into_iter().flatten();
            items.map(|item| format!("{}/{}", mount["mountPath"].as_str().unwrap(), item["path"].as_str().unwrap()))
        });
        let read = settings.iter().filter_map(|line| line.split_once('=')).filter(|(_, value)| value.starts_with('/'));
        assert_eq!(read.map(|(_, path)| path).collect::<Vec<_>>(), mounted.collect::<Vec<_>>());
    }

    #[test]
    fn the_keytab_is_mounted_where_the_settings_look_and_rules_keep_their_backslashes() {
        let rules = [r"RULE:[1:$1@$0](.*@A\.ORG)s/@.*//", "DEFAULT"];
        let cluster =
            example(json!({"access": {"kerberos": {"secretName": "keys", "realm": "R", "authToLocal": rules}}}));
        let (settings, (volumes, mounts)) = (zoo_cfg::render(&cluster, 1, None), volumes(&cluster, 1));

        let items = json!([{"key": "keytab", "path": "keytab"}]);
        assert_eq!(volumes.last().unwrap()["secret"], json!({"secretName": "keys", "items": items}));
        // A subPath would never see the Secret change.
        assert_eq!(mounts.last(), Some(&json!({"name": "kerberos", "mountPath": "/etc/quorate/kerberos"})));
        assert!(settings.contains("quorate.kerberos.keytab=/etc/quorate/kerberos/keytab\n"));
        assert!(settings.contains(r"security.auth_to_local=RULE:[1:$1@$0](.*@A\\.ORG)s/@.*// DEFAULT"));
    }

    #[test]
    fn a_claim_has_no_owner_and_none_of_the_resources_labels() {
        let claim = claim(
            &example(json!({"storage": {"whenDeleted": "Delete"}})),
            1,
            &RosterEntry::new(Role::Voter, None),
            true,
        );
        assert_eq!(claim["metadata"]["ownerReferences"], Value::Null);
        assert!(!claim.to_string().contains("argocd"));
    }

    #[test]
    fn a_users_label_cannot_move_a_pod_to_another_cluster() {
        let cluster = example(json!({"pod": {"labels": {keys::CLUSTER: "other"}}}));
        let set = stateful_set(&cluster, 1, &RosterEntry::new(Role::Voter, None), "quorate:1");
        assert_eq!(set["spec"]["template"]["metadata"]["labels"][keys::CLUSTER], "orders");
    }
}
