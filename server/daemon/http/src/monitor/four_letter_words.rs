//! The four-letter words, byte for byte in Apache's formats. `apiv` and `ftfl` are ClickHouse Keeper's.

mod exam;

use std::fmt::Display;
use std::io::Write;
use std::sync::atomic::Ordering;
use std::time::Duration;

use quorate_diagnosis::exam::WORD as EXAM;
use quorate_member::{Peer, Principal, Service};
use quorate_runtime::{FourLetterWords, clock};
use quorate_settings::{Endpoint, FOUR_LETTER_WORDS};
use quorate_wire::keeper::FeatureFlag;
use quorate_zab::Role;
use serde_json::Value;
use tokio::io::{self, AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::time::timeout;

use super::audience::Audience;
use super::environment::{VERSION, environment};
use super::metrics::Metrics;
use super::report::{Report, hex, rounded, sizes};
use super::{Monitor, NOT_SERVING, connections, listings};
use crate::response::ResponseBody;

/// For what follows `exam` and `stmk`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// Includes the wait for a permit.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
/// The words whose cost grows with the member's load.
const LISTINGS: [&str; 7] = ["cons", "crst", "dump", "stat", "wchc", "wchp", "wchs"];
const LINGER: Duration = Duration::from_millis(250);

impl FourLetterWords for Monitor {
    fn is_word(bytes: [u8; 4]) -> bool {
        FOUR_LETTER_WORDS.iter().chain([&EXAM]).any(|word| word.as_bytes() == bytes)
    }

    /// A caller that has gone, or does not read, has no use for an error.
    async fn answer_word(&self, word: [u8; 4], peer: Peer, mut stream: impl AsyncRead + AsyncWrite + Unpin + Send) {
        let answer =
            async { self.answer(&String::from_utf8_lossy(&word), &peer, &mut stream).await?.send(&mut stream).await };
        if let Ok(Ok(())) = timeout(ANSWER_TIMEOUT, answer).await {
            // Closing with `echo`'s newline unread would reset the connection, and lose the answer.
            let _ = timeout(LINGER, io::copy(&mut stream, &mut io::sink())).await;
        }
    }
}

impl Monitor {
    async fn answer(&self, word: &str, peer: &Peer, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<ResponseBody> {
        // The whitelist is for words that anyone may send. This one carries a credential.
        if word == EXAM {
            return self.answer_exam(stream).await;
        }
        let Some(&word) = self.server.settings().monitoring.whitelist.get(word) else {
            return Ok(format!("{word} is not executed because it is not in the whitelist.\n").into());
        };
        let text: String = match word {
            "ruok" => "imok".into(),
            "isro" => match self.server.shared().map(|shared| shared.service(clock::now().monotonic)) {
                Some(Service::Full) => "rw".into(),
                Some(Service::ReadOnly) => "ro".into(),
                Some(Service::None) | None => "null".into(),
            },
            "envi" => {
                let lines = environment().into_iter().map(|(key, value)| format!("{key}={}\n", one_line(&value)));
                ["Environment:\n".into()].into_iter().chain(lines).collect()
            }
            "gtmk" => self.trace_mask.load(Ordering::Relaxed).to_string(),
            "stmk" => {
                let mask = timeout(REQUEST_TIMEOUT, stream.read_i64()).await??;
                self.trace_mask.store(mask, Ordering::Relaxed);
                mask.to_string()
            }
            _ => match self.answer_if_serving(word, peer).await {
                Some(answer) => return Ok(answer),
                None => format!("{NOT_SERVING}\n"),
            },
        };
        Ok(text.into())
    }

    async fn answer_if_serving(&self, word: &'static str, peer: &Peer) -> Option<ResponseBody> {
        // A word carries no password, so only an address and a certificate can tell who sent it.
        let principal = Principal::new(peer.address.ip(), peer.subject.as_deref(), self.server.authentication());
        // Health checks use srvr, so it is exempt from the concurrency limits.
        if word == "srvr" {
            let (report, mut text) = (Report::if_serving(&self.server).await?, Vec::new());
            Page { monitor: self, report, out: &mut text }.server(None).ok()?;
            return Some(ResponseBody::Whole(text.into()));
        }
        let permit = if LISTINGS.contains(&word) { &self.listings } else { &self.summaries }.acquire().await;
        let (monitor, report) = (self.clone(), Report::if_serving(&self.server).await?);
        let answer = permit.stream(move |out| {
            let audience = Audience::new(report.shared.clone(), principal, true);
            Page { monitor: &monitor, report, out }.print(word, &audience)
        });
        answer.await.ok()
    }
}

/// Writing may wait for the caller.
struct Page<'a> {
    monitor: &'a Monitor,
    report: Report,
    out: &'a mut dyn Write,
}

impl Write for Page<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl Page<'_> {
    /// Fails if the member closed meanwhile, or the caller left.
    fn print(&mut self, word: &str, audience: &Audience) -> io::Result<()> {
        let shared = self.report.shared.clone();
        match word {
            "stat" => self.server(Some(audience)),
            "cons" => self.connections(audience, true),
            "conf" => self.configuration(),
            "dump" => self.dump(audience),
            "mntr" => {
                let metrics =
                    Metrics::gather(&self.monitor.server, Some(&self.report), audience.detail()).flat(&self.report);
                let mut metrics = metrics.into_iter().map(|(key, value)| (mntr_key(&key), value));
                metrics.try_for_each(|(key, value)| match value {
                    Value::String(text) => writeln!(self, "zk_{key}\t{text}"),
                    number => writeln!(self, "zk_{key}\t{number}"),
                })
            }
            "wchs" => {
                let [connections, paths, watches] = listings::watch_summary(audience);
                writeln!(self, "{connections} connections watching {paths} paths\nTotal watches:{watches}")
            }
            "wchc" => {
                let watches = listings::watches_by_session(audience).filter(|(_, path)| audience.sees_path(path));
                self.groups(watches.map(|(session, path)| (hex(session), one_line(&path))), "")?;
                writeln!(self)
            }
            "wchp" => {
                let watches = listings::watches_by_path(audience).filter(|(path, _)| audience.sees_path(path));
                self.groups(watches.map(|(path, session)| (one_line(&path), hex(session))), "")?;
                writeln!(self)
            }
            "dirs" => {
                let [data, log] = listings::directory_sizes(&self.monitor.server).ok_or(io::ErrorKind::NotConnected)?;
                writeln!(self, "datadir_size: {data}\nlogdir_size: {log}")
            }
            "hash" => self
                .report
                .digests
                .clone()
                .iter()
                .try_for_each(|(zxid, digest)| writeln!(self, "{:x}: {}", zxid.0, digest.cast_signed())),
            "apiv" => write!(self, "{}", shared.keeper_features().api_version()),
            "ftfl" => {
                let features = shared.keeper_features();
                FeatureFlag::ALL
                    .iter()
                    .try_for_each(|&flag| writeln!(self, "{}\t{}", flag.name(), u8::from(features.has(flag))))
            }
            "crst" => {
                shared.reset_connection_stats();
                writeln!(self, "Connection stats reset.")
            }
            "srst" => {
                shared.reset_stats();
                writeln!(self, "Server stats reset.")
            }
            _ => unreachable!("{word} is in the settings' list of words, but has no answer"),
        }
    }

    fn server(&mut self, clients_for: Option<&Audience>) -> io::Result<()> {
        let shared = self.report.shared.clone();
        writeln!(self, "Zookeeper version: {}", *VERSION)?;
        if self.report.is_read_only() {
            writeln!(self, "READ-ONLY mode; serving only read-only clients")?;
        }
        if let Some(audience) = clients_for {
            writeln!(self, "Clients:")?;
            self.connections(audience, false)?;
        }
        let traffic = shared.traffic();
        let latency = traffic.latency_ms();
        writeln!(self, "Latency min/avg/max: {}/{:?}/{}", latency.min, rounded(latency.mean()), latency.max)?;
        writeln!(self, "Received: {}\nSent: {}", traffic.packets_received, traffic.packets_sent())?;
        writeln!(self, "Connections: {}", shared.connection_count())?;
        writeln!(self, "Outstanding: {}", shared.outstanding_requests())?;
        let (zxid, mode, nodes) = (shared.client_zxid().0, self.report.mode(), shared.totals().nodes);
        writeln!(self, "Zxid: {zxid:#x}\nMode: {mode}\nNode count: {nodes}")?;
        if self.report.leads() {
            let [last, min, max] = sizes(shared.counters().proposal_sizes);
            writeln!(self, "Proposal sizes last/min/max: {last}/{min}/{max}")?;
        }
        Ok(())
    }

    fn connections(&mut self, audience: &Audience, in_full: bool) -> io::Result<()> {
        for connection in audience.connections() {
            writeln!(self, "{}", connections::line(&connection, in_full))?;
        }
        writeln!(self)
    }

    fn configuration(&mut self) -> io::Result<()> {
        let server = &self.monitor.server;
        let settings = server.settings();
        let (clients, storage, ensemble) = (&settings.clients, &settings.storage, &settings.ensemble);
        let port = |endpoint: &Option<Endpoint>| endpoint.as_ref().map_or(-1, |endpoint| i32::from(endpoint.port));
        let [data_size, log_size] = listings::directory_sizes(server).ok_or(io::ErrorKind::NotConnected)?;
        writeln!(self, "clientPort={}\nsecureClientPort={}", port(&clients.plain), port(&clients.secure))?;
        writeln!(self, "dataDir={}\ndataDirSize={data_size}", one_line(&storage.data_dir.to_string_lossy()))?;
        writeln!(self, "dataLogDir={}\ndataLogSize={log_size}", one_line(&storage.log_dir.to_string_lossy()))?;
        writeln!(self, "tickTime={}", settings.tick.as_millis())?;
        writeln!(self, "maxClientCnxns={}", clients.max_connections_per_address.unwrap_or(0))?;
        writeln!(self, "minSessionTimeout={}", clients.min_session_timeout.as_millis())?;
        writeln!(self, "maxSessionTimeout={}", clients.max_session_timeout.as_millis())?;
        writeln!(self, "clientPortListenBacklog={}", clients.listen_backlog.map_or(-1, i64::from))?;
        writeln!(self, "serverId={}", settings.id)?;

        let Some(own) = ensemble.servers.get(&settings.id).filter(|_| !ensemble.standalone) else { return Ok(()) };
        let ticks = |limit: Duration| limit.as_millis() / settings.tick.as_millis();
        writeln!(self, "initLimit={}\nsyncLimit={}", ticks(ensemble.init_limit), ticks(ensemble.sync_limit))?;
        writeln!(self, "electionAlg=3\nelectionPort={}\nquorumPort={}", own.election_port, own.quorum_port)?;
        let peer_type = u8::from(self.report.has_role(Role::Observer));
        let membership = self.report.shared.configuration_text().unwrap_or_default();
        write!(self, "peerType={peer_type}\nmembership: \n{membership}")
    }

    fn dump(&mut self, audience: &Audience) -> io::Result<()> {
        let shared = self.report.shared.clone();
        let sessions = || shared.sessions().filter(|(id, _)| audience.sees_session(*id));
        writeln!(self, "SessionTracker dump:\nGlobal Sessions({}):", sessions().count())?;
        for (id, session) in sessions() {
            writeln!(self, "{}\t{}ms", hex(id), session.timeout_ms)?;
        }

        // A node's Stat names its owner, so the owners of these are no secret.
        let owners = shared.sessions().filter(|(id, _)| shared.ephemerals(*id).any(|path| audience.sees_path(&path)));
        writeln!(self, "ephemeral nodes dump:\nSessions with Ephemerals ({}):", owners.count())?;
        let ephemerals = listings::ephemerals(&shared).filter(|(_, path)| audience.sees_path(path));
        self.groups(ephemerals.map(|(session, path)| (hex(session), path)), ":")?;

        writeln!(self, "Connections dump:")?;
        for connection in audience.connections() {
            let session = hex(connection.session.unwrap_or_default());
            writeln!(self, "\tip: /{} sessionId: {session}", connection.peer.address)?;
        }
        Ok(())
    }

    fn groups(&mut self, pairs: impl Iterator<Item = (String, impl Display)>, after_heading: &str) -> io::Result<()> {
        let mut last = None;
        for (heading, item) in pairs {
            if last.as_ref() != Some(&heading) {
                writeln!(self, "{heading}{after_heading}")?;
                last = Some(heading);
            }
            writeln!(self, "\t{item}")?;
        }
        Ok(())
    }
}

/// A key may hold a node's name, and Telegraf discards the whole answer for one line that it cannot parse.
fn mntr_key(key: &str) -> String {
    let is_plain = |at, c: char| c.is_ascii_alphanumeric() || at > 0 && matches!(c, '.' | '-');
    key.char_indices().map(|(at, c)| if is_plain(at, c) { c } else { '_' }).collect()
}

/// A client may watch any text as a path, and must not forge lines with it.
fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}
