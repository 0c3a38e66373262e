//! `quorate ensemble`: inspecting and changing an ensemble, through its members' admin API.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, ensure};
use clap::Subcommand;
use quorate_admin::{ChangeMembers, Configuration, HandOver, Member, RaiseLevel, Reset, Role, State, Status};
use quorate_cli::{Members, await_status, list, say, table};

use crate::local::Local;

#[derive(Subcommand)]
pub enum Command {
    /// Show each member's state; fails unless all of them serve
    Status {
        #[command(flatten)]
        members: Members,
        /// Print all that the members report, as a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Have the leader pass the lead on, with no client cut off
    Handover {
        #[command(flatten)]
        members: Members,
        /// The successor. The leader chooses one if this is left out
        #[arg(long, value_name = "ID")]
        to: Option<u64>,
    },
    /// Restart the members in place, with their new binary and settings, one at a time and the leader last
    Restart {
        #[command(flatten)]
        members: Members,
    },
    /// Show or change the membership
    Members {
        #[command(flatten)]
        members: Members,
        #[command(subcommand)]
        change: Option<Change>,
    },
    /// Raise the feature level now, after which no member can go back to a release that does not support it
    RaiseLevel {
        #[command(flatten)]
        members: Members,
        /// The default is the highest that this program speaks
        #[arg(long, value_name = "LEVEL", default_value_t = quorate_zab::Level::HIGHEST.0.into())]
        to: u16,
    },
    /// Have one member quarantine its data and join again, empty
    Reset {
        #[command(flatten)]
        members: Members,
        /// The disk to give up, as `quorate ensemble status` shows it
        #[arg(long)]
        disk: String,
    },
    /// Run three members on loopback, for trying things out
    Local(Local),
}

#[derive(Subcommand)]
pub enum Change {
    /// Add members that are running and caught up, or change their role or address
    Add {
        /// Each member's id, and the address at which its peers reach it
        #[arg(required = true, value_name = "ID=HOST:QUORUM_PORT:ELECTION_PORT", value_parser = parse_member)]
        joining: Vec<(u64, String)>,
        /// They follow without a vote
        #[arg(long)]
        observer: bool,
    },
    /// Remove members, the leader too if it is named
    Remove {
        /// The ids of the members to remove
        #[arg(required = true, value_name = "ID")]
        leaving: Vec<u64>,
    },
    /// Name the voters that should lead when they can, or none to prefer nobody
    Prefer {
        /// The ids of the preferred voters
        #[arg(value_name = "ID")]
        leaders: Vec<u64>,
    },
}

fn parse_member(text: &str) -> Result<(u64, String), &'static str> {
    const EXPECTED: &str = "write it as 4=host:2888:3888";
    let (id, address) = text.split_once('=').ok_or(EXPECTED)?;
    Ok((id.parse().map_err(|_| EXPECTED)?, address.to_owned()))
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Status { members, json } => status(&members, json).await,
            Self::Handover { members, to } => {
                let (client, status) = members.leader().await?;
                client.hand_over(&HandOver { to }).await?;
                let transferred = await_status(&client, "a new leader serves", |now| {
                    now.serving && (now.leader != status.leader || to == status.leader)
                });
                Ok(say!("member {} leads", list(transferred.await?.leader))?)
            }
            Self::Restart { members } => crate::restart::restart(&members).await,
            Self::Members { members, change } => {
                let (client, mut status) = members.leader().await?;
                if let Some(change) = change {
                    client.change_members(&change.request(configuration(&status)?)?).await?;
                    status = client.status().await?;
                }
                show_members(configuration(&status)?)
            }
            Self::RaiseLevel { members, to } => {
                let (client, status) = members.leader().await?;
                ensure!(status.feature_levels.is_some(), "member {} supports only level 1; upgrade it", status.id);
                client.raise_level(&RaiseLevel { level: to }).await?;
                Ok(say!("the ensemble is at feature level {}", to.max(status.feature_levels().current))?)
            }
            Self::Reset { members, disk } => {
                let reports = members.statuses().await?;
                let owner = reports.into_iter().flatten().find(|(_, status)| status.disk == disk);
                let (client, status) = owner.ok_or_else(|| anyhow!("no member that answers has the disk {disk:?}"))?;
                client.reset(&Reset { disk }).await?;
                Ok(say!("member {} has quarantined its data", status.id)?)
            }
            Self::Local(local) => local.run().await,
        }
    }
}

impl Change {
    fn request(self, current: &Configuration) -> anyhow::Result<ChangeMembers> {
        let servers = current.members.iter().map(|server| Member {
            id: server.id,
            address: server.address.clone(),
            role: server.role,
        });
        let mut members: BTreeMap<_, _> = servers.map(|member| (member.id, member)).collect();
        let mut preferred = None;
        match self {
            Self::Add { joining, observer } => {
                let role = if observer { Role::Observer } else { Role::Voter };
                members.extend(joining.into_iter().map(|(id, address)| (id, Member { id, address, role })));
            }
            Self::Remove { leaving } => {
                for id in leaving {
                    members.remove(&id).with_context(|| format!("there is no member {id}"))?;
                }
            }
            Self::Prefer { leaders } => preferred = Some(leaders),
        }
        let votes = |id: &u64| members.get(id).is_some_and(|member| member.role == Role::Voter);
        let preferred = preferred.unwrap_or_else(|| current.preferred.iter().copied().filter(votes).collect());
        Ok(ChangeMembers { from_version: current.version, members: members.into_values().collect(), preferred })
    }
}

fn configuration(status: &Status) -> anyhow::Result<&Configuration> {
    status.configuration.as_ref().context("the leader has no membership yet")
}

async fn status(members: &Members, json: bool) -> anyhow::Result<()> {
    let (mut statuses, mut faults) = (Vec::new(), Vec::new());
    for report in members.statuses().await? {
        match report {
            Ok((_, status)) => statuses.push(status),
            Err(error) => faults.push(error.to_string()),
        }
    }
    faults.extend(statuses.iter().filter(|status| !status.serving).map(|status| {
        match status.stall.as_ref().map(|stall| &stall.message).or(status.disk_trouble.as_ref()) {
            Some(cause) => format!("member {} is not serving: {cause}", status.id),
            None => format!("member {} is not serving", status.id),
        }
    }));
    if json {
        say!("{}", serde_json::to_string_pretty(&statuses)?)?;
    } else if !statuses.is_empty() {
        show_statuses(&statuses)?;
    }
    ensure!(faults.is_empty(), "{}", faults.join("; "));
    Ok(())
}

pub fn show_statuses(statuses: &[Status]) -> anyhow::Result<()> {
    let row = |status: &Status| {
        let state = match status.state {
            State::Looking => "looking",
            State::Synchronising => "synchronising",
            State::Following => "following",
            State::Observing => "observing",
            State::Leading => "leading",
            State::Unknown => "unknown",
        };
        [
            status.id.to_string(),
            state.into(),
            list(status.leader),
            status.last_zxid.to_string(),
            list(&status.ensemble),
            status.disk.clone(),
            status.version.clone(),
            list(status.configuration.as_ref().map(|_| status.feature_levels().current)),
        ]
    };
    table(
        ["MEMBER", "STATE", "LEADER", "LAST ZXID", "ENSEMBLE", "DISK", "VERSION", "LEVEL"],
        statuses.iter().map(row),
    )?;
    for status in statuses.iter().filter(|status| !status.foreign_peers.is_empty()) {
        say!("member {} refuses peers of another ensemble: {}", status.id, list(&status.foreign_peers))?;
    }
    let budgets = statuses.iter().filter_map(|status| Some((status.id, status.memory?)));
    if let Some((id, memory)) = budgets.filter(|(_, it)| it.is_low()).min_by_key(|(_, it)| it.limit_bytes) {
        say!(
            "the tree takes {}% of its ceiling of {} MiB, where growth is refused; delete nodes, or give the members \
             more memory (member {id} has {} MiB)",
            memory.percent_used(),
            memory.tree_ceiling_bytes >> 20,
            memory.limit_bytes >> 20,
        )?;
    }
    Ok(())
}

fn show_members(configuration: &Configuration) -> anyhow::Result<()> {
    let rows = configuration.members.iter().map(|server| {
        let role = match server.role {
            Role::Voter if configuration.preferred.contains(&server.id) => "voter, preferred",
            Role::Voter => "voter",
            Role::Observer => "observer",
        };
        [server.id.to_string(), role.into(), server.address.clone(), list(&server.disk)]
    });
    table(["MEMBER", "ROLE", "ADDRESS", "DISK"], rows)?;
    Ok(say!("version {}{}", configuration.version, if configuration.changing { ", changing" } else { "" })?)
}
