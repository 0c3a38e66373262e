//! `status`: the operator's report, with what the members say at this moment.

use quorate_shell::Exit;
use quorate_shell::output::{self, or_dash};
use serde::Serialize;
use serde_json::{Value, json};

use crate::backup::describe;
use crate::cluster::{Cluster, parse_name};
use crate::kubernetes::Kubernetes;
use crate::members;
use crate::resource::{ApacheServer, Backups, Member, Migration};

/// Conditions that have their own lines in the output, or that its first line sums up.
const SHOWN_SEPARATELY: [&str; 7] =
    ["Ready", "Available", "MembersServing", "Progressing", "FaultTolerant", "ZoneTolerant", "Migrated"];

#[derive(clap::Args)]
pub struct Show {
    /// The CoordinationCluster [default: all in the namespace]
    #[arg(value_parser = parse_name)]
    cluster: Option<String>,
    /// Print JSON: an object for a named cluster, and otherwise an array
    #[arg(long)]
    json: bool,
}

impl Show {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let clusters = match &self.cluster {
            Some(name) => vec![Cluster::read(kubernetes, name).await?],
            None => Cluster::all(kubernetes).await?,
        };
        if clusters.is_empty() {
            return Err(Exit::NotFound.because(format!("namespace {} has no clusters", kubernetes.namespace)));
        }
        let mut reports = Vec::new();
        for cluster in clusters {
            reports.push(Report::gather(cluster).await);
        }
        match (self.json, &self.cluster) {
            (true, Some(_)) => output::json(&reports[0].to_json())?,
            (true, None) => output::json(&Value::from_iter(reports.iter().map(Report::to_json)))?,
            (false, _) => {
                for (index, report) in reports.iter().enumerate() {
                    if index > 0 {
                        output::line("")?;
                    }
                    report.show()?;
                }
            }
        }
        let not_ready: Vec<_> = reports.iter().filter(|it| !it.is_ready()).map(|it| it.cluster.name.as_str()).collect();
        if not_ready.is_empty() {
            Ok(())
        } else {
            Err(Exit::Degraded.because(format!("not ready: {}", not_ready.join(", "))))
        }
    }
}

struct Report {
    cluster: Cluster,
    /// By zone.
    members: Vec<Row>,
    /// Why the members were not asked.
    why_not_asked: Option<String>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    member: Member,
    zxid: Option<String>,
    lag: Option<u64>,
    version: Option<String>,
}

impl Report {
    async fn gather(cluster: Cluster) -> Self {
        let row = |member: &Member| Row { member: member.clone(), zxid: None, lag: None, version: None };
        let mut rows: Vec<_> = cluster.status.members.iter().map(row).collect();
        // Someone who may only read the resource still gets the operator's view.
        let why_not_asked = if rows.is_empty() { None } else { Self::add_live_status(&cluster, &mut rows).await.err() };
        rows.sort_by_key(|row| (row.member.zone.is_none(), row.member.zone.clone(), row.member.id));
        Self { cluster, members: rows, why_not_asked: why_not_asked.map(|error| format!("{error:#}")) }
    }

    async fn add_live_status(cluster: &Cluster, rows: &mut [Row]) -> anyhow::Result<()> {
        let mut answers = members::statuses(&cluster.admins().await?).await;
        let is_denied = |answer: &anyhow::Result<_>| answer.as_ref().err().and_then(Exit::of) == Some(Exit::Denied);
        if let Some(denied) = answers.iter().position(is_denied) {
            return answers.swap_remove(denied).map(drop);
        }
        let leader_zxid = members::leader(&answers).map(|leader| leader.last_zxid.0);
        for (row, answer) in rows.iter_mut().zip(answers) {
            match answer {
                Ok(status) => {
                    row.member.state = format!("{:?}", status.state);
                    row.member.ready &= status.serving;
                    row.zxid = Some(status.last_zxid.to_string());
                    row.lag = leader_zxid.and_then(|leader_zxid| quorate_shell::lag(status.last_zxid.0, leader_zxid));
                    row.member.highest_feature_level = Some(status.feature_levels().highest);
                    row.member.message = status.stall.map(|stall| stall.message).or(row.member.message.take());
                    row.version = Some(status.version);
                }
                Err(error) => {
                    (row.member.state, row.member.ready) = ("Unknown".to_owned(), false);
                    row.member.message.get_or_insert_with(|| format!("{error:#}"));
                }
            }
        }
        Ok(())
    }

    fn is_ready(&self) -> bool {
        self.cluster.is("Ready") && self.members.iter().all(|row| row.member.ready)
    }

    fn to_json(&self) -> Value {
        let Cluster { name, kubernetes, status, .. } = &self.cluster;
        json!({
            "name": name, "namespace": kubernetes.namespace, "ready": self.is_ready(),
            "connectString": status.connect_string, "members": self.members, "membersNotAsked": self.why_not_asked,
            "conditions": status.conditions, "backup": status.backup, "recovery": status.recovery,
            "featureLevel": status.feature_level, "migration": status.migration, "nextStep": status.next_step,
        })
    }

    fn show(&self) -> anyhow::Result<()> {
        let Cluster { name, kubernetes, .. } = &self.cluster;
        let ready = self.members.iter().filter(|row| row.member.ready).count();
        let summary = match self.is_ready() {
            true => "ready",
            false if ready > 0 => "serving, but not ready",
            false => "not serving",
        };
        let (namespace, all) = (&kubernetes.namespace, self.members.len());
        output::line(format!("{name} in {namespace} is {summary}: {ready} of {all} members serve.\n"))?;
        if !self.members.is_empty() {
            let headings =
                ["ZONE", "MEMBER", "POD", "ROLE", "STATE", "ZXID", "LAG", "VERSION", "NODE"].map(String::from);
            let rows = self.members.iter().map(|Row { member, zxid, lag, version }| {
                [
                    or_dash(member.zone.as_ref()),
                    member.id.to_string(),
                    member.pod.clone(),
                    member.role.to_lowercase(),
                    member.state.to_lowercase(),
                    or_dash(zxid.as_ref()),
                    or_dash(*lag),
                    or_dash(version.as_ref()),
                    or_dash(member.node.as_ref()),
                ]
            });
            output::table([headings].into_iter().chain(rows))?;
            output::line("")?;
        }
        output::table(self.details().into_iter().map(|(label, text)| [label + ":", text]))
    }

    fn feature_level(&self) -> Option<String> {
        let level = self.cluster.status.feature_level?;
        let supported_by_all = self.members.iter().map(|row| row.member.highest_feature_level).min().flatten();
        Some(match (self.cluster.spec.feature_level, supported_by_all) {
            (Some(wanted), _) if wanted == level => format!("{level}, held by spec.featureLevel"),
            (None, Some(next)) if next > level => {
                format!("{level}; it rises to {next} a day after the upgrade, unless spec.featureLevel holds it")
            }
            _ => level.to_string(),
        })
    }

    fn details(&self) -> Vec<(String, String)> {
        let Cluster { name, kubernetes, spec, status, .. } = &self.cluster;
        let mut details = Vec::new();
        let mut add = |label: &str, text: Option<String>| details.extend(text.map(|text| (label.to_owned(), text)));
        let message = |kind| status.conditions.iter().find(|it| it.kind == kind).map(|it| it.message.clone());

        add("Connect to", status.connect_string.clone());
        add("Feature level", self.feature_level());
        add("Voters", message("FaultTolerant"));
        add("Zones", message("ZoneTolerant"));
        let backups = status.backup.as_ref();
        let none = if spec.backup.is_some() { "none yet" } else { "none; set spec.backup" };
        add("Last backup", Some(backups.and_then(|it| it.last_backup.as_ref()).map_or(none.to_owned(), describe)));
        if let Some(Backups { last_proven, recoverable_from: Some(from), recoverable_until: until, .. }) = backups {
            add("Last drill", Some(last_proven.as_deref().unwrap_or("none yet").to_owned()));
            add("Restorable", Some(format!("from {from} until {}", until.as_deref().unwrap_or("now"))));
        }
        if let Some(migration) = &status.migration {
            add("Migration", Some(describe_migration(migration)));
            migration.servers.iter().for_each(|server| add("Apache", Some(describe_server(server))));
        }
        for Row { member, .. } in &self.members {
            add(&format!("Member {}", member.id), member.message.clone());
        }
        for condition in
            status.conditions.iter().filter(|it| it.status != "True" && !SHOWN_SEPARATELY.contains(&&*it.kind))
        {
            add(&format!("Not {}", condition.kind), Some(condition.message.clone()));
        }
        let offer = format!("offered; see `kubectl quorate recover {name} {}`", kubernetes.flags);
        add("Recovery", status.recovery.as_ref().map(|_| offer));
        add(
            "Not asked",
            self.why_not_asked.as_ref().map(|why| format!("this is the operator's last view, since {why}")),
        );
        let migration_step = message("Migrated");
        let next = match status.next_step.as_ref().or(migration_step.as_ref()) {
            _ if self.cluster.condition("Ready").is_none() => "the operator has not seen this spec yet; is it running?",
            Some(step) => step,
            None if spec.paused => "nothing, while spec.paused is set",
            None => "nothing to do",
        };
        add("Next", Some(next.to_owned()));
        details
    }
}

fn describe_migration(migration: &Migration) -> String {
    let lag = migration.lag_seconds.map(|seconds| match seconds {
        0 => "less than 1 s behind".to_owned(),
        _ => format!("{seconds} s behind"),
    });
    let sessions = migration.guessable_sessions.map(|count| format!("sessions with guessable passwords: {count}"));
    [Some(migration.phase.to_lowercase()), lag, sessions].into_iter().flatten().collect::<Vec<_>>().join("; ")
}

fn describe_server(ApacheServer { address, state, clients, client_hosts }: &ApacheServer) -> String {
    let clients = clients.map_or(String::new(), |count| format!(", clients: {count}"));
    let hosts = if client_hosts.is_empty() { String::new() } else { format!(" ({})", client_hosts.join(", ")) };
    format!("{address} {}{clients}{hosts}", state.to_lowercase())
}
