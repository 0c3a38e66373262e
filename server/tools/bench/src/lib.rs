//! A load generator for any server of ZooKeeper's protocol. A reply that is wrong, or out of order, ends the run.
//!
//! It has its own pipelining `session`, since it shares cores with what it measures and must cost little. Each file in
//! `workloads` drives sessions in a closed loop, and a `recorder` counts what completes within the measured window.

mod recorder;
mod session;
mod setup;
mod workloads;

use std::io::Write;
use std::rc::Rc;
use std::time::Duration;

use clap::ValueEnum;
use quorate_shell::Connection;

use crate::setup::Setup;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_enum, default_value = "mixed")]
    workload: Workload,
    #[command(flatten)]
    connection: Connection,
    #[command(flatten)]
    parameters: Parameters,
    /// Leave the nodes under /quorate-bench, where all the work is done
    #[arg(long)]
    keep: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args, Clone)]
struct Parameters {
    /// Sessions, spread evenly over the servers
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    connections: u32,
    /// Requests that each keeps outstanding
    #[arg(long, default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    in_flight: u32,
    /// The nodes to work on
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    nodes: u32,
    /// The most children of one parent
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    per_parent: u32,
    /// The size of each value
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(4..=1_000_000))]
    value_bytes: u32,
    /// In `mixed`, the percentage of getData; the rest are setData
    #[arg(long, default_value_t = 90, value_parser = clap::value_parser!(u8).range(0..=100))]
    reads: u8,
    /// How long to measure
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// How long to run before measuring
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    warm_up_seconds: Duration,
    /// The nodes are there already, from a run with --keep
    #[arg(long)]
    filled: bool,
}

fn parse_seconds(text: &str) -> anyhow::Result<Duration> {
    let seconds = text.parse()?;
    anyhow::ensure!((0.0..=f64::from(u32::MAX)).contains(&seconds), "give a number of seconds, such as 0.5");
    Ok(Duration::from_secs_f64(seconds))
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// getData and setData on random nodes
    Mixed,
    /// Create a node, then delete it
    CreateDelete,
    /// Multis of ten setData
    Multi,
    /// getChildren of the first parent
    Children,
    /// Every session contends for one lock; counts handovers
    Lock,
    /// Every session watches one node; times a change until the last has heard of it
    FanOut,
    /// All sessions connect at once
    Connect,
    /// Sessions that make ephemeral nodes and watches, and close
    Churn,
    /// Create the nodes, once
    Fill,
    /// Set a watch on every node, once, and hold them for --seconds after reporting
    Watch,
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<()> {
        // Too low a limit shows as a refused connection, with its cause.
        let _ = rlimit::increase_nofile_limit(u64::MAX);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        tokio::task::LocalSet::new().block_on(&runtime, self.measure())
    }

    async fn measure(self) -> anyhow::Result<()> {
        let setup = Rc::new(Setup::new(self.connection.target()?, self.parameters).await?);
        let mut held = Vec::new();
        let recorder = match self.workload {
            Workload::Mixed => workloads::data::mixed(&setup).await,
            Workload::CreateDelete => workloads::data::create_and_delete(&setup).await,
            Workload::Multi => workloads::data::multi(&setup).await,
            Workload::Children => workloads::data::children(&setup).await,
            Workload::Lock => workloads::lock::contend(&setup).await,
            Workload::FanOut => workloads::watches::fan_out(&setup).await,
            Workload::Connect => workloads::sessions::connect(&setup).await,
            Workload::Churn => workloads::sessions::churn(&setup).await,
            Workload::Fill => setup.fill().await,
            Workload::Watch => workloads::watches::watch_all(&setup, &mut held).await,
        }?;
        let summary = recorder.summary();
        let line = if self.json { serde_json::to_string(&summary)? } else { summary.to_string() };
        writeln!(std::io::stdout(), "{line}")?;
        workloads::watches::hold(&setup, held).await?;
        if self.keep { Ok(()) } else { setup.remove_all().await }
    }
}
