//! `quorate migrate cut-over`: stops Apache's voters in the order that the bridge gives, and waits for its proof.

use std::io::{self, IsTerminal};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::{Args, ValueEnum};
use quorate_admin::{ApacheServer, ApacheState, Bridge, BridgePhase, Client, CutOverStep, Fence};
use quorate_cli::{Members, list, say};
use tokio::process::Command;

use super::bridge_of;
use super::disks::Disks;

const POLL_INTERVAL: Duration = Duration::from_millis(5);
const WARNING: &str = "After the cut-over, the only way back to Apache is `quorate export`, which needs a stop.";

#[derive(Args)]
pub struct CutOver {
    #[command(flatten)]
    members: Members,
    /// What keeps Apache from committing anything more
    #[arg(long, value_enum, default_value_t = FenceKind::Stop)]
    fence: FenceKind,
    /// A shell command that stops the member of Apache's at $APACHE_HOST, whose client port is $APACHE_PORT, and keeps
    /// it from restarting. Without it, you are told what to stop
    #[arg(long, value_name = "COMMAND")]
    stop_command: Option<String>,
    /// Members that you know to be stopped, although their hosts do not answer
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    stopped: Vec<String>,
    /// How long writes may wait for the last stop, before the cut-over is given up
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = humantime::parse_duration)]
    hold: Duration,
    /// How long to wait for anything else, such as Apache's last clients to leave
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// Go on although Apache still has clients, which lose their connections
    #[arg(long)]
    allow_clients: bool,
    #[command(flatten)]
    disks: Disks,
    /// Do not ask for confirmation
    #[arg(long)]
    yes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum FenceKind {
    /// A majority of its voters is stopped, one at a time
    Stop,
    /// It is reconfigured out of its own quorum. That needs reconfigEnabled=true, and no access to its machines
    Reconfig,
    /// A majority of its voters is stopped already, and their files are read
    Disks,
}

/// Why a cut-over ended without leading.
struct GivenUp(String);

impl CutOver {
    pub async fn run(mut self) -> anyhow::Result<()> {
        let (leader, status) = self.members.leader().await?;
        let bridge = bridge_of(status)?;
        if bridge.phase == BridgePhase::Leading {
            return Ok(say!("This ensemble leads already.")?);
        }
        self.confirm()?;
        let mut outcome = match self.fence {
            FenceKind::Stop => self.by_stopping(&leader).await?,
            FenceKind::Reconfig => {
                self.await_clients(&leader).await?;
                self.attempt(&leader, Fence::Reconfig).await?
            }
            FenceKind::Disks => self.by_disks(&leader).await?,
        };
        if let (Err(GivenUp(reason)), FenceKind::Stop, true) = (&outcome, self.fence, self.disks.are_given())
            && self.has_stopped_majority(&self.status(&leader).await?)
        {
            say!("Apache's leader gave no proof: {reason}.")?;
            outcome = self.by_disks(&leader).await?;
        }
        match outcome {
            Ok(bridge) => self.finish(&bridge).await,
            Err(GivenUp(reason)) => bail!("the cut-over was given up, and Apache still leads if it can: {reason}"),
        }
    }

    fn confirm(&self) -> anyhow::Result<()> {
        say!("{WARNING}")?;
        if !self.yes {
            ensure!(io::stdin().is_terminal(), "nothing was changed; add --yes to go on");
            say!("Type yes to go on.")?;
            let answer = io::stdin().lines().next().transpose()?;
            ensure!(answer.is_some_and(|answer| answer.trim() == "yes"), "nothing was changed");
        }
        Ok(())
    }

    async fn by_stopping(&mut self, leader: &Client) -> anyhow::Result<Result<Bridge, GivenUp>> {
        let bridge = self.await_clients(leader).await?;
        // What a stop could not mend must be refused before the first one.
        let trial = quorate_admin::CutOver { dry_run: true, ..self.request(Fence::Stop) };
        leader.cut_over(&trial).await?;
        for server in bridge.stop_first {
            if !self.stopped.contains(&server) {
                self.stop(&server).await?;
                let is_down =
                    |bridge: &Bridge| bridge.servers.iter().any(|it| it.address == server && self.is_stopped(it));
                self.await_bridge(leader, &format!("{server} has stopped"), is_down).await?;
            }
        }
        self.attempt(leader, Fence::Stop).await
    }

    async fn by_disks(&mut self, leader: &Client) -> anyhow::Result<Result<Bridge, GivenUp>> {
        let is_fenced = |bridge: &Bridge| bridge.phase != BridgePhase::Following && self.has_stopped_majority(bridge);
        if !is_fenced(&self.status(leader).await?) {
            say!("Waiting for a majority of Apache's voters to be stopped.")?;
        }
        let bridge = self.await_bridge(leader, "a majority of Apache's voters has stopped", is_fenced).await?;
        let fence = self.disks.read_after(bridge.apache_zxid)?;
        self.attempt(leader, fence).await
    }

    async fn await_clients(&self, leader: &Client) -> anyhow::Result<Bridge> {
        let busy = |bridge: &Bridge| -> Vec<String> {
            let has_clients =
                |server: &&ApacheServer| server.clients.is_some_and(|count| count > 0) && !self.allow_clients;
            bridge.servers.iter().filter(has_clients).map(|server| server.address.clone()).collect()
        };
        let bridge = self.status(leader).await?;
        if let Some(problem) = &bridge.problem {
            bail!("the bridge is not following Apache: {problem}");
        }
        if !busy(&bridge).is_empty() {
            say!("Waiting for the clients of {} to leave.", list(busy(&bridge)))?;
        }
        self.await_bridge(leader, "Apache has no clients, which --allow-clients waives", |it| busy(it).is_empty()).await
    }

    async fn attempt(&mut self, leader: &Client, fence: Fence) -> anyhow::Result<Result<Bridge, GivenUp>> {
        let (began, mut has_stopped_last) = (Instant::now(), false);
        leader.cut_over(&self.request(fence.clone())).await?;
        loop {
            let bridge =
                self.status(leader).await.context("run this again to learn whether the cut-over was committed")?;
            match (bridge.phase, &bridge.cut_over, &bridge.stop_last) {
                (BridgePhase::Leading, ..) => {
                    say!(
                        "Leading. Apache's last transaction was {}, and writes waited for under {} ms.",
                        bridge.apache_zxid,
                        self.await_service(leader, began).await?
                    )?;
                    return Ok(Ok(bridge));
                }
                (_, Some(progress), _) if progress.step == CutOverStep::GivenUp => {
                    return Ok(Err(GivenUp(progress.message.clone())));
                }
                (_, Some(progress), Some(last)) if progress.step == CutOverStep::AwaitingStop && !has_stopped_last => {
                    has_stopped_last = true;
                    self.stop(last).await?;
                    // The attempt may be over by now, and this must not begin another.
                    let word = quorate_admin::CutOver { dry_run: true, ..self.request(fence.clone()) };
                    drop(leader.cut_over(&word).await);
                }
                _ if began.elapsed() > self.hold + self.wait => {
                    bail!("the outcome is not known yet; see `quorate migrate status`")
                }
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// Returns how many milliseconds have passed by then.
    async fn await_service(&self, leader: &Client, began: Instant) -> anyhow::Result<u128> {
        quorate_cli::await_status(leader, "the ensemble serves", |status| {
            status.serving && status.bridge.as_ref().is_some_and(|bridge| status.applied_zxid > bridge.apache_zxid)
        })
        .await?;
        Ok(began.elapsed().as_millis() + 1)
    }

    async fn finish(&mut self, bridge: &Bridge) -> anyhow::Result<()> {
        let running =
            bridge.servers.iter().filter(|it| it.state != ApacheState::Stopped && !self.stopped.contains(&it.address));
        let running: Vec<_> = running.map(|server| server.address.clone()).collect();
        if self.stop_command.is_some() {
            for server in &running {
                self.stop(server).await?;
            }
        } else if !running.is_empty() {
            say!("Stop the rest of Apache: {}.", list(running))?;
        }
        if self.fence != FenceKind::Reconfig {
            say!(
                "Move Apache's data directories aside. If a majority of its voters starts again, it serves a second history."
            )?;
        }
        Ok(())
    }

    async fn stop(&mut self, server: &str) -> anyhow::Result<()> {
        let Some(command) = &self.stop_command else {
            return Ok(say!("Stop {server} now, and keep it from restarting.")?);
        };
        say!("Stopping {server}.")?;
        let (host, port) = server.rsplit_once(':').context("a server's address has no port")?;
        let variables = [("APACHE_HOST", host.trim_matches(['[', ']'])), ("APACHE_PORT", port)];
        let status = Command::new("sh").args(["-c", command]).envs(variables).stdin(Stdio::null()).status().await?;
        ensure!(status.success(), "the stop command failed for {server} ({status}); see `quorate migrate status`");
        self.stopped.push(server.into());
        Ok(())
    }

    fn is_stopped(&self, server: &ApacheServer) -> bool {
        server.state == ApacheState::Stopped
            || server.state == ApacheState::Unreachable && self.stopped.contains(&server.address)
    }

    fn has_stopped_majority(&self, bridge: &Bridge) -> bool {
        let voters = || bridge.servers.iter().filter(|server| server.voter);
        !bridge.servers.is_empty() && voters().filter(|server| !self.is_stopped(server)).count() <= voters().count() / 2
    }

    fn request(&self, fence: Fence) -> quorate_admin::CutOver {
        let hold_ms = self.hold.as_millis().try_into().unwrap_or(u64::MAX);
        quorate_admin::CutOver {
            fence,
            stopped: self.stopped.clone(),
            hold_ms,
            allow_clients: self.allow_clients,
            dry_run: false,
        }
    }

    async fn status(&self, leader: &Client) -> anyhow::Result<Bridge> {
        bridge_of(leader.status().await?)
    }

    async fn await_bridge(
        &self,
        leader: &Client,
        what: &str,
        holds: impl Fn(&Bridge) -> bool,
    ) -> anyhow::Result<Bridge> {
        let began = Instant::now();
        loop {
            let bridge = self.status(leader).await?;
            if holds(&bridge) {
                return Ok(bridge);
            }
            ensure!(began.elapsed() < self.wait, "gave up waiting until {what}; Apache still leads");
            tokio::time::sleep(10 * POLL_INTERVAL).await;
        }
    }
}
