//! Reaching the members' admin API with the least that the user has.
//!
//! The credential is a Role's token. Only a member of the first release, or a cluster whose operator makes no tokens,
//! needs the members' own certificate. The way there is a port-forward if that is allowed, since it passes any
//! firewall, and otherwise the API server's proxy, which is all that the Roles allow.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures_util::future::try_join_all;
use quorate_admin::{Client, Code, Error, Status, TokenRole};
use quorate_shell::{Exit, Tls};

use crate::cluster::Cluster;
use crate::forward::Forward;
use crate::proxy;
use crate::resource::Member;

const ADMIN_PORT: u16 = 7443;
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

/// One member's admin API.
pub struct Admin {
    pub client: Client,
    forward: Option<Forward>,
    /// It may be of the first release, and has been given a token for want of anything better.
    may_refuse_tokens: bool,
}

impl Admin {
    pub async fn status(&self) -> anyhow::Result<Status> {
        self.client.clone().with_timeout(STATUS_TIMEOUT).status().await.map_err(|error| self.explain(error))
    }

    /// Without our loopback address, which would mean nothing to the reader.
    pub fn explain(&self, error: Error) -> anyhow::Error {
        let cause = match error {
            Error::Refused { refusal, .. } => {
                let exit = if refusal.code == Code::Forbidden { Exit::Denied } else { Exit::Conflict };
                return exit.because(refusal.to_string());
            }
            Error::NoAnswer { cause, .. } => cause,
        };
        if let Some(error) = self.forward.as_ref().and_then(Forward::first_error) {
            return error;
        }
        match cause.downcast_ref::<proxy::Failure>() {
            Some(failure) if failure.is_denied => Exit::Denied.because(failure.to_string()),
            // Such a member ends the handshake, and the proxy does not always pass on why.
            _ if self.may_refuse_tokens => Exit::Unreachable.because(format!(
                "no answer: {cause}; a member of the first release takes no token, only the members' own Secret"
            )),
            _ if self.forward.is_none() => {
                Exit::Unreachable.because(format!("no answer through the API server: {cause}"))
            }
            _ => Exit::Unreachable.because(format!("no answer: {cause}")),
        }
    }
}

impl Cluster {
    /// In the order of `status.members`. They may look, but neither change anything nor see a node's value.
    pub async fn admins(&self) -> anyhow::Result<Vec<Admin>> {
        self.admins_for(TokenRole::Viewer).await
    }

    pub async fn admins_for(&self, role: TokenRole) -> anyhow::Result<Vec<Admin>> {
        self.admins_of(&self.status.members, role).await
    }

    pub async fn admins_of(&self, members: &[Member], role: TokenRole) -> anyhow::Result<Vec<Admin>> {
        let Some(first) = members.first() else { return Ok(Vec::new()) };
        let (token, may_forward) = tokio::join!(self.token(role), self.kubernetes.may_forward_to(&first.pod));
        let may_forward = may_forward?;
        let is_current = |member: &Member| member.highest_feature_level.is_some_and(|level| level > 1);
        let own = match may_forward && (token.is_err() || !members.iter().all(is_current)) {
            true => self.members_own_tls().await.ok(),
            false => None,
        };
        let token = match token {
            Err(error) if own.is_none() => return Err(error),
            token => token.ok(),
        };
        let trust = match may_forward && token.is_some() {
            true => self.members_authorities().await.and_then(|it| Tls::from_pem(&it, None)).ok(),
            false => None,
        };
        let api_server = self.kubernetes.client_without_retries()?;

        let admin = async |member: &Member| {
            let token = token.clone().filter(|_| own.is_none() || (is_current(member) && trust.is_some()));
            let tls = if token.is_some() { &trust } else { &own };
            let (mut client, forward) = match tls {
                Some(tls) => {
                    let forward = Forward::open(self.destination(member, ADMIN_PORT), 0).await?;
                    (Client::new(forward.address).with_tls(tls.config(), self.host(member).try_into()?), Some(forward))
                }
                None => {
                    let proxy = proxy::to_pod(api_server.clone(), &self.kubernetes.namespace, &member.pod, ADMIN_PORT);
                    (Client::new((Ipv4Addr::UNSPECIFIED, ADMIN_PORT).into()).with_proxy(proxy), None)
                }
            };
            let may_refuse_tokens = token.is_some() && member.highest_feature_level == Some(1);
            if let Some(token) = token {
                client = client.with_token(token);
            }
            Ok(Admin { client, forward, may_refuse_tokens })
        };
        try_join_all(members.iter().map(admin)).await
    }

    /// The weakest that the user may read, and that will do.
    async fn token(&self, least: TokenRole) -> anyhow::Result<String> {
        let mut first_error = None;
        for role in TokenRole::ALL.into_iter().filter(|role| *role >= least) {
            let name = format!("{}-{}-token", self.name, role.name());
            match self.kubernetes.secret(&name, ["token"]).await {
                Ok([token]) => return token.with_context(|| format!("Secret {name} has no token")),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        let error = first_error.expect("a role is at least itself");
        Err(match Exit::of(&error) {
            Some(Exit::Denied) => self.needs_role(least, error),
            Some(Exit::NotFound) => Exit::Denied.because(format!(
                "{error}; until the operator has made it, this takes the Secret {}-tls and pods/portforward",
                self.name
            )),
            _ => error,
        })
    }

    pub fn needs_role(&self, role: TokenRole, refusal: anyhow::Error) -> anyhow::Error {
        refusal.context(format!("this takes the Role {}-{}", self.name, role.name()))
    }

    async fn members_own_tls(&self) -> anyhow::Result<Tls> {
        let name = format!("{}-tls", self.name);
        match self.kubernetes.secret(&name, ["ca.crt", "tls.crt", "tls.key"]).await? {
            [Some(authorities), Some(chain), Some(key)] => Tls::from_pem(&authorities, Some((chain, key))),
            _ => Err(anyhow!("Secret {name} lacks ca.crt, tls.crt or tls.key")),
        }
    }
}
