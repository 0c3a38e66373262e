//! `quorate status`: what each server says of itself on its client port.

use anyhow::{Context, ensure};
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::output::{self, or_dash};
use crate::target::{NOT_SERVING, SRVR};
use crate::{Address, Connection, Exit};

#[derive(clap::Args)]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

/// The answer to `srvr`, the one word that servers allow by default.
#[derive(Debug, PartialEq)]
struct Server {
    role: String,
    zxid: u64,
    znodes: Option<u64>,
    connections: Option<u64>,
    latency_ms: Option<f64>,
    version: Option<String>,
}

impl Server {
    fn parse(answer: &str) -> anyhow::Result<Self> {
        ensure!(!answer.contains(NOT_SERVING), "it has no leader");
        ensure!(!answer.contains("whitelist"), "it does not allow srvr; add that to 4lw.commands.whitelist");
        let field = |name: &str| answer.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let parsed = || {
            Some(Self {
                role: field("Mode")?.to_owned(),
                zxid: u64::from_str_radix(field("Zxid")?.strip_prefix("0x")?, 16).ok()?,
                znodes: field("Node count").and_then(|count| count.parse().ok()),
                connections: field("Connections").and_then(|count| count.parse().ok()),
                latency_ms: field("Latency min/avg/max").and_then(|all| all.split('/').nth(1)?.parse().ok()),
                version: field("Zookeeper version").and_then(|long| long.split(',').next()).map(str::to_owned),
            })
        };
        parsed().context("its answer is not ZooKeeper's")
    }
}

/// How many writes a member is behind its leader. `None` if the zxids are of different epochs.
pub fn lag(zxid: u64, leader_zxid: u64) -> Option<u64> {
    // The member may have been asked after the leader.
    (zxid >> 32 == leader_zxid >> 32).then(|| leader_zxid.saturating_sub(zxid))
}

impl Status {
    pub async fn run(self) -> anyhow::Result<()> {
        let target = self.connection.target()?;
        let addresses = &target.servers.addresses;
        let ask = async |address: &Address| Server::parse(&target.four_letter_word(address, SRVR).await?);
        let servers = join_all(addresses.iter().map(ask)).await;
        let leaders = servers.iter().flatten().filter(|server| matches!(&*server.role, "leader" | "standalone"));
        let leader_zxid = leaders.map(|leader| leader.zxid).max();
        let lag = |server: &Server| lag(server.zxid, leader_zxid?);

        let reports = || addresses.iter().map(Address::to_string).zip(&servers);
        if self.json {
            let report = |(address, server): (String, &anyhow::Result<Server>)| match server {
                Ok(server) => json!({
                    "server": address, "serving": true, "role": server.role, "zxid": format!("{:#x}", server.zxid),
                    "lag": lag(server), "znodes": server.znodes, "connections": server.connections,
                    "latencyMs": server.latency_ms, "version": server.version,
                }),
                Err(error) => json!({"server": address, "serving": false, "error": format!("{error:#}")}),
            };
            output::json(&Value::from_iter(reports().map(report)))?;
        } else {
            let headers = ["SERVER", "ROLE", "ZXID", "LAG", "ZNODES", "CONNECTIONS", "LATENCY", "VERSION"];
            let rows = reports().map(|(address, server)| {
                let server = server.as_ref().ok();
                [
                    address,
                    server.map_or("down", |server| &server.role).to_owned(),
                    or_dash(server.map(|server| format!("{:#x}", server.zxid))),
                    or_dash(server.and_then(lag)),
                    or_dash(server.and_then(|server| server.znodes)),
                    or_dash(server.and_then(|server| server.connections)),
                    or_dash(server.and_then(|server| server.latency_ms).map(|mean| format!("{mean:.1} ms"))),
                    or_dash(server.and_then(|server| server.version.as_ref())),
                ]
            });
            output::table([headers.map(String::from)].into_iter().chain(rows))?;
        }

        let fault = |(address, server): (String, &anyhow::Result<Server>)| {
            server.as_ref().err().map(|error| format!("\n  {address}: {error:#}"))
        };
        let faults: Vec<_> = reports().filter_map(fault).collect();
        match servers.len() - faults.len() {
            _ if faults.is_empty() => Ok(()),
            0 => Err(Exit::Unreachable.because(format!("no server serves{}", faults.concat()))),
            up => Err(Exit::Degraded.because(format!("{up} of {} servers serve{}", servers.len(), faults.concat()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_is_counted_only_within_an_epoch() {
        assert_eq!(lag(0x2_0000_0003, 0x2_0000_0008), Some(5));
        assert_eq!(lag(0x2_0000_0009, 0x2_0000_0008), Some(0));
        assert_eq!(lag(0x1_0000_0009, 0x2_0000_0008), None);
    }

    #[test]
    fn another_protocol_is_not_taken_for_a_server() {
        assert!(Server::parse("HTTP/1.1 400 Bad Request\r\n\r\n").is_err());
    }
}
