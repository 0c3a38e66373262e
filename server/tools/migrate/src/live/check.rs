//! `quorate migrate check`.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use quorate_cli::{list, say};
use quorate_runtime::memory::tree_ceiling_bytes;
use quorate_settings::{Environment, Settings};

use super::findings::Findings;
use super::survey::Survey;

const UNCHECKED: &str =
    "Apache does not say which authentication it requires, or who its superusers are. Copy those settings.";

#[derive(Args)]
pub struct Check {
    /// The settings of one of the new members, with quorate.bridge.servers. Run this where that member will run
    #[arg(value_name = "ZOO.CFG")]
    file: PathBuf,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub async fn run(self) -> anyhow::Result<()> {
        let settings = Settings::load(&self.file, &Environment::of_process())?;
        let bridge =
            settings.bridge.as_ref().context("these settings name no Apache ensemble; set quorate.bridge.servers")?;
        let survey = Survey::take(&settings, bridge).await;
        let findings = Findings::of(&survey, &settings, tree_ceiling_bytes(&settings));
        if self.json {
            say!("{:#}", serde_json::json!(findings))?;
        } else {
            print(&survey, &findings)?;
        }
        ensure!(findings.blockers.is_empty(), "the move cannot go ahead as it is");
        Ok(())
    }
}

fn print(survey: &Survey, findings: &Findings) -> anyhow::Result<()> {
    if let Some(Ok(copy)) = &survey.copy {
        let versions: std::collections::BTreeSet<_> =
            survey.members.iter().filter_map(|it| it.version.as_deref()).collect();
        let (versions, totals) = (list(versions.into_iter().map(str::escape_debug)), copy.tree.totals());
        let mib = copy.tree.footprint().div_ceil(1 << 20);
        say!(
            "ZooKeeper {versions}. Members: {}. Nodes: {} ({mib} MiB here). Sessions: {}.",
            survey.members.len(),
            totals.nodes - 1,
            totals.sessions
        )?;
    }
    findings.blockers.iter().try_for_each(|blocker| say!("BLOCKER  {blocker}"))?;
    findings.warnings.iter().try_for_each(|warning| say!("WARNING  {warning}"))?;
    if findings.blockers.is_empty() {
        say!("Nothing was found that stops the move. {UNCHECKED}")?;
    }
    Ok(())
}
