//! Reaching a cluster's members: their admin API, and their client ports.

use std::time::Duration;

use anyhow::Context;
use futures_util::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::ConfigMap;
use quorate_admin::{State, Status};
use quorate_shell::{Address, ConnectString, Exit, Login, Mechanism, Target, Tls};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub use crate::admin::Admin;
use crate::cluster::{Cluster, Name};
use crate::forward::{Destination, Forward};
use crate::kubernetes::{Kubernetes, explain};
use crate::resource::Member;

pub const SUPERUSER: &str = "super";
const CLIENT_PORT: u16 = 2181;
const CLIENT_TLS_PORT: u16 = 2281;
/// Longer than on a network of one's own, since each connection begins with a tunnel.
const SESSION_TIMEOUT: Duration = Duration::from_secs(20);

/// Each member's own status, in the order given.
pub async fn statuses(admins: &[Admin]) -> Vec<anyhow::Result<Status>> {
    join_all(admins.iter().map(Admin::status)).await
}

/// A deposed leader may not know it yet.
pub fn leader(answers: &[anyhow::Result<Status>]) -> Option<&Status> {
    answers.iter().flatten().filter(|status| status.state == State::Leading).max_by_key(|status| status.epoch)
}

impl Cluster {
    pub fn destination(&self, member: &Member, port: u16) -> Destination {
        Destination { pods: self.kubernetes.api(), pod: member.pod.clone(), port, tls: None }
    }

    /// Those that are ready. If none is, all: the operator's status may be out of date.
    pub fn candidate_members(&self) -> anyhow::Result<Vec<&Member>> {
        let members = &self.status.members;
        if members.is_empty() {
            return Err(Exit::Unreachable.because(format!("{} has no members yet", self.name)));
        }
        let is_any_ready = members.iter().any(|member| member.ready);
        Ok(members.iter().filter(|member| member.ready || !is_any_ready).collect())
    }

    pub fn superuser_secret(&self) -> String {
        self.spec.access.superuser_secret_name.clone().unwrap_or_else(|| format!("{}-superuser", self.name))
    }

    pub fn host(&self, member: &Member) -> String {
        format!("{}.{}-peers.{}.svc", member.pod, self.name, self.kubernetes.namespace)
    }

    async fn client_destinations(&self) -> anyhow::Result<Vec<Destination>> {
        let port = if self.requires_tls() { CLIENT_TLS_PORT } else { CLIENT_PORT };
        self.destinations_as_client(&self.candidate_members()?, port).await
    }

    fn requires_tls(&self) -> bool {
        self.spec.tls.clients.mode == "Required"
    }

    /// With the TLS that the cluster requires of its clients, if it does.
    pub async fn destinations_as_client(&self, members: &[&Member], port: u16) -> anyhow::Result<Vec<Destination>> {
        let members = members.iter().copied();
        if !self.requires_tls() {
            return Ok(members.map(|member| self.destination(member, port)).collect());
        }
        let (authorities, name) = self.client_trust().await?;
        let tls = Tls::from_pem(&authorities, None)?;
        let destination = |member| Destination {
            tls: Some((tls.clone(), name.clone().unwrap_or_else(|| self.host(member)))),
            ..self.destination(member, port)
        };
        Ok(members.map(destination).collect())
    }

    pub async fn members_authorities(&self) -> anyhow::Result<String> {
        let name = format!("{}-ca", self.name);
        let map = self.kubernetes.api::<ConfigMap>().get(&name).await.map_err(explain)?;
        map.data.and_then(|mut data| data.remove("ca.crt")).with_context(|| format!("ConfigMap {name} has no ca.crt"))
    }

    /// The authorities of the certificate that clients are shown, and its name unless it is the members' own.
    async fn client_trust(&self) -> anyhow::Result<(String, Option<String>)> {
        let Some(secret) = &self.spec.tls.clients.secret_name else {
            return Ok((self.members_authorities().await?, None));
        };
        let [authorities, chain] = self.kubernetes.secret(secret, ["ca.crt", "tls.crt"]).await?;
        let chain = chain.unwrap_or_default();
        let name = first_name(&chain).with_context(|| format!("the certificate in Secret {secret} names no host"))?;
        // A public authority leaves no ca.crt, but its chain holds the issuer.
        Ok((format!("{}\n{chain}", authorities.unwrap_or_default()), Some(name)))
    }
}

fn first_name(chain: &str) -> Option<String> {
    let leaf = CertificateDer::from_pem_slice(chain.as_bytes()).ok()?;
    Some(webpki::EndEntityCert::try_from(&leaf).ok()?.valid_dns_names().next()?.replace('*', "any"))
}

/// The cluster to open a session on, and the credentials to use.
#[derive(Clone, clap::Args)]
pub struct SessionOptions {
    #[command(flatten)]
    pub cluster: Name,
    /// Log in with this Secret's username and password, not as the superuser. With a tenant's, / is the tenant's root
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    pub secret: Option<String>,
}

impl SessionOptions {
    pub async fn run<T>(
        &self,
        kubernetes: &Kubernetes,
        work: impl AsyncFnOnce(&Target) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let cluster = self.cluster.read(kubernetes).await?;
        let destinations = cluster.client_destinations().await?;
        let (login, chroot) = self.login(&cluster).await?;
        let forwards = try_join_all(destinations.iter().map(|to| Forward::open(to.clone(), 0))).await?;
        let address = |to: &Forward| Address { host: to.address.ip().to_string(), port: to.address.port() };
        let servers = ConnectString { addresses: forwards.iter().map(address).collect(), chroot };
        let outcome = work(&Target { servers, tls: None, login: Some(login), timeout: SESSION_TIMEOUT }).await;
        outcome.map_err(|error| match Exit::of(&error) {
            Some(Exit::Unreachable) => forwards.iter().find_map(Forward::first_error).unwrap_or(error),
            _ => error,
        })
    }

    async fn login(&self, cluster: &Cluster) -> anyhow::Result<(Login, String)> {
        let name = self.secret.clone().unwrap_or_else(|| cluster.superuser_secret());
        let (namespace, name) = name.split_once('/').unwrap_or((&cluster.kubernetes.namespace, &name));
        let [user, password, root] =
            cluster.kubernetes.within(namespace).secret(name, ["username", "password", "root"]).await?;
        let user = if self.secret.is_some() { user } else { Some(SUPERUSER.to_owned()) };
        let line = |value: String| value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned();
        let (user, password) = (user.map(line).zip(password.map(line)))
            .ok_or_else(|| Exit::Usage.because(format!("Secret {name} lacks the key username or password")))?;
        let chroot = root.filter(|_| self.secret.is_some()).map(line).unwrap_or_default();
        Ok((Login { user, password, mechanism: Mechanism::Digest }, chroot))
    }
}
