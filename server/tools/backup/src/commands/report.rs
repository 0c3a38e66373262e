//! Describes backups, to people and to programs.

use std::path::PathBuf;

use anyhow::Context;
use chrono::{DateTime, SecondsFormat, Utc};
use clap::Args;
use quorate_admin::{BackupReport, Point, Window, Zxid};
use quorate_cli::{say, table};
use quorate_shell::output::or_dash;

use crate::{Backup, Catalog, Head, Selection};

#[derive(Args)]
pub struct Output {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Also write that JSON to this file, such as a container's termination log
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

pub fn describe(backup: &Backup) -> BackupReport {
    let manifest = &backup.manifest;
    BackupReport {
        id: backup.id.clone(),
        ensemble: backup.ensemble.to_string(),
        name: manifest.name.clone(),
        zxid: Zxid(manifest.zxid),
        time: time(manifest.time),
        digest: format!("{:016x}", manifest.digest),
        nodes: manifest.nodes,
        bytes: manifest.bytes,
        encrypted: manifest.encrypted,
        proven: backup.proven.map(time),
    }
}

pub fn window(window: &crate::Window) -> Window {
    let point = |head: Head| Point { zxid: Zxid(head.zxid), time: time(head.time) };
    Window { from: point(window.from), to: point(window.to) }
}

impl Output {
    pub fn backup(&self, backup: &Backup) -> anyhow::Result<()> {
        let json = serde_json::to_string_pretty(&describe(backup))?;
        if let Some(file) = &self.report {
            std::fs::write(file, &json).with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(if self.json { say!("{json}") } else { show([describe(backup)]) }?)
    }
}

fn show(backups: impl IntoIterator<Item = BackupReport>) -> std::io::Result<()> {
    let rows = backups.into_iter().map(|backup| {
        let BackupReport { id, ensemble, name, zxid, nodes, bytes, encrypted, proven, .. } = backup;
        let (size, encrypted) = (indicatif::HumanBytes(bytes).to_string(), if encrypted { "yes" } else { "no" }.into());
        [id, or_dash(name), ensemble, zxid.to_string(), nodes.to_string(), size, encrypted, or_dash(proven)]
    });
    table(["BACKUP", "NAME", "ENSEMBLE", "ZXID", "NODES", "SIZE", "ENCRYPTED", "PROVEN"], rows)
}

pub fn list(mut catalogs: Vec<Catalog>, selection: &Selection, json: bool) -> anyhow::Result<()> {
    for catalog in &mut catalogs {
        catalog.backups.retain(|backup| selection.matches(backup));
        catalog.unreadable.iter().for_each(|error| eprintln!("quorate: {error}"));
    }
    catalogs.sort_by_key(|catalog| catalog.backups.first().map(|backup| backup.manifest.time));
    let backups: Vec<_> = catalogs.iter().flat_map(|catalog| &catalog.backups).map(describe).collect();
    let windows: Vec<_> = catalogs.iter().flat_map(Catalog::windows).map(|found| window(&found)).collect();
    if json {
        return Ok(say!("{:#}", serde_json::json!({ "backups": backups, "windows": windows }))?);
    }
    show(backups)?;
    for Window { from, to } in windows {
        say!("Restorable from {} ({}) to {} ({}).", from.time, from.zxid, to.time, to.zxid)?;
    }
    Ok(())
}
