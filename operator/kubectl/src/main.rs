//! `kubectl quorate`: inspects a CoordinationCluster, sends requests to its operator, and connects to its members.
//!
//! Whatever changes pods or volumes is a request to the operator, which alone knows when a step is safe. Members are
//! reached through the API server's port-forward, so this works wherever kubectl does.

mod backup;
mod cluster;
mod console;
mod forward;
mod handover;
mod kubernetes;
mod members;
mod recover;
mod replace;
mod resource;
mod restart;
mod status;
mod top;
mod waiting;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use quorate_shell::EXIT_CODES;

use crate::kubernetes::Flags;
use crate::members::SessionOptions;

/// Manages the quorate clusters in Kubernetes.
#[derive(Parser)]
#[command(name = "kubectl-quorate", bin_name = "kubectl quorate", version, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Show the members by zone, the losses that are survivable, the backups and the operator's next step
    Status(status::Show),
    /// Show the busiest sessions, tenants and paths, and where a write's time goes
    Top(top::Top),
    /// Transfer leadership to another member, without disconnecting clients
    Handover(handover::Handover),
    /// Restart the members one at a time, the leader last
    Restart(restart::Restart),
    /// Replace a member and its volume with new ones
    Replace(replace::Replace),
    /// Take a backup now
    Backup(backup::Backup),
    /// Show what a recovery from a lost majority would keep, or approve it
    Recover(recover::Recover),
    /// Forward a local port to the web console
    Console(console::Console),
    /// Examine every member, and the tree, for misuse
    Doctor {
        #[command(flatten)]
        session: SessionOptions,
        #[command(flatten)]
        options: quorate_doctor::Options,
    },
    #[command(flatten)]
    Znodes(quorate_shell::Command<SessionOptions>),
}

impl Arguments {
    async fn run(self) -> anyhow::Result<ExitCode> {
        let kubernetes = self.flags.connect().await?;
        match self.command {
            Command::Status(command) => command.run(&kubernetes).await,
            Command::Top(command) => command.run(&kubernetes).await,
            Command::Handover(command) => command.run(&kubernetes).await,
            Command::Restart(command) => command.run(&kubernetes).await,
            Command::Replace(command) => command.run(&kubernetes).await,
            Command::Backup(command) => command.run(&kubernetes).await,
            Command::Recover(command) => command.run(&kubernetes).await,
            Command::Console(command) => command.run(&kubernetes).await,
            Command::Doctor { session, options } => {
                return session.run(&kubernetes, async |target| options.run(target).await).await;
            }
            Command::Znodes(command) => {
                command.connection().clone().run(&kubernetes, async |target| command.run(target).await).await
            }
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    quorate_shell::install_crypto();
    Arguments::parse().run().await.unwrap_or_else(|error| quorate_shell::fail("kubectl quorate", &error))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_command_line_is_consistent() {
        super::Arguments::command().debug_assert();
    }
}
