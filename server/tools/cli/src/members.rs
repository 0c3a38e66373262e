//! `--admin` and its TLS flags, and the clients that they lead to.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use quorate_admin::{Client, State, Status};
use quorate_settings::{ClientAuth, Store, TlsSettings, TlsVersion};
use quorate_tls::Tls;

const STATUS_TIMEOUT: Duration = Duration::from_secs(5);
/// Recovery rewrites a member's whole tree, and a new member may have to fetch it.
const CHANGE_TIMEOUT: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Args, Clone)]
#[group(skip)]
pub struct Members {
    /// Each member's quorate.admin.address
    #[arg(long, env = "QUORATE_ADMIN", value_name = "HOST:PORT,...", value_delimiter = ',', global = true)]
    admin: Vec<String>,
    /// A PEM certificate that the members trust
    #[arg(long, env = "QUORATE_CERTIFICATE", value_name = "FILE", global = true, requires_all = ["key", "ca"])]
    certificate: Option<PathBuf>,
    /// Its PEM key
    #[arg(long, env = "QUORATE_KEY", value_name = "FILE", global = true, requires = "certificate")]
    key: Option<PathBuf>,
    /// The PEM authorities of the members' certificates
    #[arg(long, env = "QUORATE_CA", value_name = "FILE", global = true, requires = "certificate")]
    ca: Option<PathBuf>,
}

type Report = anyhow::Result<(Client, Status)>;

impl Members {
    /// Every member's status, in the order given.
    pub async fn statuses(&self) -> anyhow::Result<Vec<Report>> {
        let tls = self.tls()?;
        let tasks = self.admin.iter().map(|address| tokio::spawn(fetch_status(address.trim().to_owned(), tls.clone())));
        let mut reports = Vec::new();
        for task in tasks.collect::<Vec<_>>() {
            reports.push(task.await?);
        }
        Ok(reports)
    }

    /// Each address that was given, with a client unless its name does not resolve. No member is asked anything.
    pub async fn clients(&self) -> anyhow::Result<Vec<(String, anyhow::Result<Client>)>> {
        let (tls, mut clients) = (self.tls()?, Vec::new());
        for address in self.admin.iter().map(|address| address.trim()) {
            clients.push((address.to_owned(), client(address, tls.clone()).await));
        }
        Ok(clients)
    }

    /// The statuses, starting with the member that has applied the most.
    pub async fn statuses_most_advanced_first(&self) -> anyhow::Result<Vec<Report>> {
        let mut reports = self.statuses().await?;
        reports.sort_by_key(|report| std::cmp::Reverse(report.as_ref().ok().map(|(_, status)| status.applied_zxid)));
        Ok(reports)
    }

    pub async fn leader(&self) -> Report {
        let (answers, failures): (Vec<_>, Vec<_>) = self.statuses().await?.into_iter().partition(Result::is_ok);
        let answers: Vec<_> = answers.into_iter().flatten().collect();
        let leaders = answers.iter().filter(|(_, status)| status.state == State::Leading);
        if let Some(leader) = leaders.clone().max_by_key(|(_, status)| status.epoch) {
            ensure!(
                leaders.clone().all(|(_, status)| status.ensemble == leader.1.ensemble),
                "these members belong to different ensembles; name the members of one"
            );
            return Ok(leader.clone());
        }
        let failures: String =
            failures.into_iter().filter_map(Result::err).map(|error| format!(" ({error})")).collect();
        match answers.iter().find_map(|(_, status)| status.leader) {
            Some(leader) => bail!("member {leader} leads; give its address in --admin too{failures}"),
            None => bail!("none of these members has a leader{failures}"),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.admin.is_empty()
    }

    /// Also checks that there are members to ask.
    pub fn tls(&self) -> anyhow::Result<Option<Tls>> {
        ensure!(!self.admin.is_empty(), "name the members with --admin HOST:PORT,... or QUORATE_ADMIN");
        let Some(certificate) = &self.certificate else { return Ok(None) };
        Ok(Some(Tls::load(&TlsSettings {
            key_store: Store::pem(certificate),
            key_file: self.key.clone(),
            trust_store: self.ca.as_ref().map(Store::pem),
            client_auth: ClientAuth::Need,
            verify_hostname: true,
            versions: vec![TlsVersion::Tls13, TlsVersion::Tls12],
            cipher_suites: Vec::new(),
        })?))
    }
}

async fn client(address: &str, tls: Option<Tls>) -> anyhow::Result<Client> {
    let resolved =
        tokio::net::lookup_host(address).await.map_err(|error| anyhow!("cannot use {address:?}: {error}"))?;
    // Prefer IPv4, as a member does when it listens on a name.
    let mut client = Client::new(resolved.min_by_key(SocketAddr::is_ipv6).context("a name has no address")?);
    if let Some(tls) = tls {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        client = client.with_tls(tls.client_config(), quorate_tls::server_name(host)?);
    }
    Ok(client)
}

async fn fetch_status(address: String, tls: Option<Tls>) -> Report {
    let client = client(&address, tls).await?;
    let status = client.clone().with_timeout(STATUS_TIMEOUT).status().await?;
    Ok((client.with_timeout(CHANGE_TIMEOUT), status))
}

pub async fn await_status(client: &Client, what: &str, holds: impl Fn(&Status) -> bool) -> anyhow::Result<Status> {
    let started = Instant::now();
    while started.elapsed() < CHANGE_TIMEOUT {
        match client.status().await {
            Ok(status) if holds(&status) => return Ok(status),
            _ => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
    bail!("gave up waiting until {what}; see `quorate ensemble status`")
}
