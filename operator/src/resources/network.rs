use serde_json::{Value, json};

use super::{keys, ports};
use crate::api::{ClientTlsMode, ExternalType, MemberServices};
use crate::cluster::Cluster;
use crate::record::MemberId;

pub fn client_ports(cluster: &Cluster) -> impl Iterator<Item = (&'static str, u16)> + use<> {
    let mode = cluster.spec.tls.clients.mode;
    let plain = (mode != ClientTlsMode::Required).then_some(("client", ports::CLIENT));
    plain.into_iter().chain((mode != ClientTlsMode::Disabled).then_some(("client-tls", ports::CLIENT_TLS)))
}

/// Ports go by name, so that while the TLS mode changes each reaches only the pods that have it.
fn service(cluster: &Cluster, name: &str, ports: impl Iterator<Item = (&'static str, u16)>) -> Value {
    let ports: Vec<_> =
        ports.map(|(name, port)| json!({"name": name, "port": port, "targetPort": name, "protocol": "TCP"})).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": cluster.metadata(name),
        "spec": {"selector": {keys::CLUSTER: cluster.name}, "ports": ports},
    })
}

/// The port that the outside connect string names.
pub fn external_port(cluster: &Cluster) -> (&'static str, u16) {
    client_ports(cluster).last().expect("every mode has a port")
}

/// `nodes` are those whose addresses are given out for its NodePort. If `is_selective`, it leaves out the pods that go next.
pub fn client_service(cluster: &Cluster, nodes: &[String], is_selective: bool) -> Value {
    let mut service = service(cluster, &cluster.name, client_ports(cluster));
    if is_selective {
        service["spec"]["selector"][keys::TAKES_CLIENTS] = "true".into();
    }
    service["metadata"]["annotations"] = json!(cluster.spec.service.annotations);
    service["spec"]["type"] = json!(cluster.spec.service.kind);
    with_nodes(service, nodes)
}

fn with_nodes(mut service: Value, nodes: &[String]) -> Value {
    if !nodes.is_empty() {
        service["metadata"]["annotations"][keys::NODES] = nodes.join(",").into();
    }
    service
}

/// It is numbered apart from the members, so that its address outlives each of them.
pub fn member_service(
    cluster: &Cluster,
    options: &MemberServices,
    index: usize,
    member: MemberId,
    nodes: &[String],
) -> Value {
    let mut service =
        service(cluster, &cluster.child(format!("external-{index}")), [external_port(cluster)].into_iter());
    let annotations = options.annotations.iter().map(|(key, text)| (key, MemberServices::expand(text, index)));
    service["metadata"]["annotations"] = annotations.collect();
    service["metadata"]["labels"][keys::EXTERNAL] = index.to_string().into();
    service["spec"]["type"] = json!(options.kind);
    service["spec"]["selector"][keys::MEMBER] = member.to_string().into();
    if options.kind == ExternalType::LoadBalancer {
        // This keeps clients' own addresses, which ACLs and limits go by. A NodePort must answer on any node.
        service["spec"]["externalTrafficPolicy"] = "Local".into();
        service["spec"]["loadBalancerSourceRanges"] = json!(options.load_balancer_source_ranges);
    }
    with_nodes(service, nodes)
}

/// A mesh carries traffic to a pod's own address only on the ports that a headless Service declares. It routes HTTP by
/// the `Host` header, which here is that address, so every port is declared as plain TCP.
fn headless(cluster: &Cluster, suffix: &str, ports: &[(&'static str, u16)]) -> Value {
    let mut service = service(cluster, &cluster.child(suffix), ports.iter().copied());
    (0..ports.len()).for_each(|index| service["spec"]["ports"][index]["appProtocol"] = "tcp".into());
    service["spec"]["clusterIP"] = "None".into();
    // Members must find each other before any of them can be ready.
    service["spec"]["publishNotReadyAddresses"] = true.into();
    service
}

pub fn peer_service(cluster: &Cluster) -> Value {
    let ports =
        [("quorum", ports::QUORUM), ("election", ports::ELECTION), ("http", ports::HTTP), ("admin", ports::ADMIN)];
    headless(cluster, "peers", &ports)
}

pub fn archiver_service(cluster: &Cluster) -> Value {
    let mut service = headless(cluster, "archiver", &[("http", ports::HTTP), ("admin", ports::ADMIN)]);
    service["spec"]["selector"] = json!({keys::ARCHIVER: cluster.name});
    service
}

pub fn network_policy(cluster: &Cluster, operator_namespace: &str) -> Value {
    let members = json!({"matchLabels": {keys::CLUSTER: cluster.name}});
    let operator = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": operator_namespace}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "quorate-operator"}},
    });
    let labelled = |key: &str| json!({"podSelector": {"matchLabels": {key: cluster.name}}});
    let tcp = |ports: &[u16]| ports.iter().map(|port| json!({"protocol": "TCP", "port": port})).collect::<Value>();
    let options = &cluster.spec.network_policy;
    let http_callers: Vec<_> = options.monitoring.iter().map(|peer| json!(peer)).chain([operator.clone()]).collect();
    let own_callers = [operator, labelled(keys::ARCHIVER), labelled(keys::BACKUP_OF)];
    let admin_callers: Vec<_> = own_callers.into_iter().chain(options.admin.iter().map(|peer| json!(peer))).collect();
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": cluster.metadata(&cluster.name),
        "spec": {
            "podSelector": members,
            "policyTypes": ["Ingress"],
            "ingress": [
                {"ports": tcp(&[ports::CLIENT, ports::CLIENT_TLS, ports::HTTP]), "from": options.clients},
                {"ports": tcp(&[ports::QUORUM, ports::ELECTION]), "from": [{"podSelector": members}]},
                {"ports": tcp(&[ports::ADMIN]), "from": admin_callers},
                {"ports": tcp(&[ports::HTTP]), "from": http_callers},
            ],
        },
    })
}
