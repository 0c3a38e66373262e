//! `quorate doctor`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use quorate_diagnosis::{Budget, Severity, diagnose};
use quorate_shell::{Connection, Exit, Target};

use crate::gather;
use crate::text::Text;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args)]
pub struct Options {
    /// How long to watch the members. Whatever is about growth or rates is judged over this time
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_window)]
    window: Duration,
    /// The most nodes to visit
    #[arg(long, value_name = "COUNT", default_value_t = 20_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=5_000_000))]
    max_nodes: u32,
    /// The most requests to send in a second
    #[arg(long, value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// Exit with 9 if any finding is at least this severe
    #[arg(long, value_name = "SEVERITY", default_value = "serious")]
    fail_on: FailOn,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    /// Against good practice
    Advice,
    /// It will hurt as the ensemble's use grows
    Warning,
    /// It threatens service now
    Serious,
}

impl From<FailOn> for Severity {
    fn from(flag: FailOn) -> Self {
        match flag {
            FailOn::Advice => Self::Advice,
            FailOn::Warning => Self::Warning,
            FailOn::Serious => Self::Serious,
        }
    }
}

fn parse_window(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_secs(1)..=Duration::from_hours(24);
    let window = humantime::parse_duration(text).ok().filter(|window| allowed.contains(window));
    window.ok_or_else(|| "write a time from 1s to 24h".into())
}

impl Arguments {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        self.options.run(&self.connection.target()?).await
    }
}

impl Options {
    pub async fn run(self, target: &Target) -> anyhow::Result<ExitCode> {
        let budget = Budget { nodes: self.max_nodes as usize, requests_per_second: self.rate };
        let report = diagnose(&gather::from_outside(target, self.window, budget).await?);
        let text = if self.json { serde_json::to_string_pretty(&report)? + "\n" } else { Text(&report).to_string() };
        std::io::stdout().write_all(text.as_bytes())?;
        let fails = report.findings.iter().any(|finding| finding.severity >= self.fail_on.into());
        Ok(if fails { ExitCode::from(Exit::Degraded as u8) } else { ExitCode::SUCCESS })
    }
}
