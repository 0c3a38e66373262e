//! `quorate doctor`.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use quorate_admin::{Client, Status};
use quorate_diagnosis::exam::MAX_MEMBER_WINDOW;
use quorate_diagnosis::{Budget, Facts, Severity, Unexamined, diagnose};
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
        self.report(&gather::from_outside(target, self.window, self.budget()).await?)
    }

    /// Through the admin API. `silent` says, by a member's id, why it gave no status.
    pub async fn run_inside(self, members: &[(Client, Status)], silent: &[(u64, String)]) -> anyhow::Result<ExitCode> {
        if self.window > MAX_MEMBER_WINDOW {
            let longest = humantime::format_duration(MAX_MEMBER_WINDOW);
            return Err(Exit::Usage.because(format!("a --window of more than {longest} needs a superuser's password")));
        }
        let mut facts = gather::from_inside(members, self.window, self.budget()).await;
        if let (true, Some(Unexamined { what, why })) = (facts.members.is_empty(), facts.unexamined.first()) {
            return Err(Exit::Unreachable.because(format!("cannot examine {what}: {why}")));
        }
        facts.unexamined.extend(silent.iter().map(|(id, why)| Unexamined::new(format!("member {id}"), why)));
        self.report(&facts)
    }

    fn budget(&self) -> Budget {
        Budget { nodes: self.max_nodes as usize, requests_per_second: self.rate }
    }

    fn report(&self, facts: &Facts) -> anyhow::Result<ExitCode> {
        let report = diagnose(facts);
        let text = if self.json { serde_json::to_string_pretty(&report)? + "\n" } else { Text(&report).to_string() };
        std::io::stdout().write_all(text.as_bytes())?;
        let fails = report.findings.iter().any(|finding| finding.severity >= self.fail_on.into());
        Ok(if fails { ExitCode::from(Exit::Degraded as u8) } else { ExitCode::SUCCESS })
    }
}
