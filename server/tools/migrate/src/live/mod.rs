//! `quorate migrate`: taking over a live Apache ensemble. The members do the work; see `quorate_bridge`.

mod check;
mod cut_over;
mod disks;
mod findings;
mod status;
mod survey;

use anyhow::Context;
use clap::Subcommand;
use quorate_admin::{Bridge, Status};
use quorate_cli::{Members, say};

#[derive(Subcommand)]
pub enum Migrate {
    /// Say what would stop the move, or change with it. Apache is only read
    Check(check::Check),
    /// Show how far the move has come, and who is still on Apache
    Status {
        #[command(flatten)]
        members: Members,
        /// Print the status as JSON
        #[arg(long)]
        json: bool,
    },
    /// Fence Apache, prove that it can commit nothing more, and lead. This cannot be undone
    CutOver(cut_over::CutOver),
    /// Send every client back to Apache, and stop following it. Nothing is lost
    Abort {
        #[command(flatten)]
        members: Members,
    },
    /// Follow Apache again after an abort
    Resume {
        #[command(flatten)]
        members: Members,
    },
}

impl Migrate {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Check(check) => check.run().await,
            Self::Status { members, json } => status::show(&members, json).await,
            Self::CutOver(cut_over) => cut_over.run().await,
            Self::Abort { members } => {
                members.leader().await?.0.abort_bridge().await?;
                Ok(say!(
                    "This ensemble now refuses clients. Those that know an address of Apache's keep their sessions."
                )?)
            }
            Self::Resume { members } => {
                members.leader().await?.0.resume_bridge().await?;
                Ok(say!("The bridge is attaching to Apache again.")?)
            }
        }
    }
}

fn bridge_of(status: Status) -> anyhow::Result<Bridge> {
    status.bridge.context("this ensemble is not taking over from Apache; see quorate.bridge.servers")
}
