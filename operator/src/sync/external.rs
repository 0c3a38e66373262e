//! The addresses under which clients outside Kubernetes reach a cluster.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use rustls::pki_types::ServerName;

use super::certificates::{Bundle, read_identity};
use super::{Outcome, Progress};
use crate::api::{ClientTlsMode, MemberServices, Status};
use crate::cluster::Cluster;
use crate::nodes::Nodes;
use crate::objects::Objects;
use crate::observe::Observed;
use crate::resources::{self, keys};

#[derive(Debug, Default)]
pub struct Exposure {
    /// The hosts and ports of the connect string: the members' own if there are any, or else the shared Service's.
    addresses: Vec<(String, u16)>,
    has_members: bool,
    /// All that a certificate should name.
    pub hosts: BTreeSet<String>,
    /// The Services that have no address yet.
    pending: Vec<String>,
}

impl Exposure {
    pub fn add_shared(&mut self, cluster: &Cluster, nodes: &Nodes, service: Option<&Service>) {
        self.add(cluster, nodes, cluster.name.clone(), service, cluster.spec.service.host.clone());
    }

    pub fn add_member(
        &mut self,
        cluster: &Cluster,
        nodes: &Nodes,
        options: &MemberServices,
        index: usize,
        service: Option<&Service>,
    ) {
        if !std::mem::replace(&mut self.has_members, true) {
            (self.addresses, self.pending) = Default::default();
        }
        let host = options.host.as_ref().map(|host| MemberServices::expand(host, index));
        self.add(cluster, nodes, cluster.child(format!("external-{index}")), service, host);
    }

    fn add(&mut self, cluster: &Cluster, nodes: &Nodes, name: String, service: Option<&Service>, host: Option<String>) {
        let assigned = service.map(|service| assigned_hosts(service, nodes)).unwrap_or_default();
        let hosts = host.map_or(assigned.clone(), |host| vec![host]);
        self.hosts.extend(hosts.iter().cloned().chain(assigned));
        match service.and_then(|service| port(cluster, service)).filter(|_| !hosts.is_empty()) {
            Some(port) => self.addresses.extend(hosts.into_iter().map(|host| (host, port))),
            None => self.pending.push(name),
        }
    }

    fn connect_string(&self) -> String {
        let join = |(host, port): &(String, u16)| {
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
        };
        self.addresses.iter().map(join).collect::<Vec<_>>().join(",")
    }

    /// Puts the connect string in status once it works. Until then the former one stays. `None` if nothing is exposed.
    pub async fn publish(
        &self,
        objects: &Objects<'_>,
        observed: &Observed,
        bundle: Option<&Bundle>,
        status: &mut Status,
    ) -> Option<Outcome> {
        if self.addresses.is_empty() && self.pending.is_empty() {
            status.external_connect_string = None;
            return None;
        }
        Some(self.publish_if_usable(objects, observed, bundle, status).await)
    }

    async fn publish_if_usable(
        &self,
        objects: &Objects<'_>,
        observed: &Observed,
        bundle: Option<&Bundle>,
        status: &mut Status,
    ) -> Outcome {
        let tls = &objects.cluster.spec.tls;
        if let Some(service) = self.pending.first() {
            return Ok(Progress::Waiting(format!("Service {service} has no outside address yet")));
        }
        let mut progress = Progress::Done;
        if tls.clients.mode != ClientTlsMode::Disabled {
            let hosts: Vec<_> = self.addresses.iter().map(|(host, _)| host).collect();
            if let Some(name) = tls.clients.secret_name.as_ref().or(tls.secret_name.as_ref()) {
                let provided = read_identity(&objects.referenced_secret(name).await?)?;
                if let Some(host) = hosts.iter().find(|host| !provided.has_name(host)) {
                    progress = Progress::Waiting(format!("The certificate in Secret {name} does not name {host}"));
                }
            } else {
                let presented = || observed.statuses.values().flatten().map(|status| status.peer_tls.as_ref());
                let is_in_use = |bundle: &Bundle| {
                    let fingerprint = bundle.identity.leaf().fingerprint();
                    hosts.iter().all(|host| bundle.identity.has_name(host))
                        && presented().all(|tls| tls.is_some_and(|tls| tls.certificate == fingerprint))
                };
                if !bundle.is_some_and(is_in_use) {
                    return Ok(Progress::Waiting(
                        "Members have yet to load a certificate with the outside names".into(),
                    ));
                }
            }
        }
        status.external_connect_string = Some(self.connect_string());
        Ok(progress)
    }
}

pub fn advertised_nodes(service: &Service) -> impl Iterator<Item = &str> {
    service.annotations().get(keys::NODES).into_iter().flat_map(|nodes| nodes.split(','))
}

fn is_node_port(service: &Service) -> bool {
    service.spec.as_ref().and_then(|spec| spec.type_.as_deref()) == Some("NodePort")
}

fn assigned_hosts(service: &Service, nodes: &Nodes) -> Vec<String> {
    let ingress = service.status.iter().filter_map(|it| it.load_balancer.as_ref()?.ingress.as_ref()).flatten();
    let balancers = ingress.filter_map(|ingress| ingress.hostname.clone().or(ingress.ip.clone()));
    let hosts = balancers.chain(advertised_nodes(service).filter_map(|node| nodes.address_of(node)));
    hosts.filter(|host| ServerName::try_from(host.as_str()).is_ok()).collect()
}

fn port(cluster: &Cluster, service: &Service) -> Option<u16> {
    let (name, _) = resources::external_port(cluster);
    let port = service.spec.as_ref()?.ports.as_ref()?.iter().find(|port| port.name.as_deref() == Some(name))?;
    (if is_node_port(service) { port.node_port? } else { port.port }).try_into().ok()
}
