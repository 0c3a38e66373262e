//! `kubectl quorate`: inspects a CoordinationCluster, sends requests to its operator, and connects to its members.
//!
//! Whatever changes pods or volumes is a request to the operator, which alone knows when a step is safe. Members are
//! reached through the API server, so this works wherever kubectl does.

mod admin;
mod archive;
mod backup;
mod clone;
mod cluster;
mod console;
mod doctor;
mod forward;
mod handover;
mod history;
mod kubernetes;
mod members;
mod moment;
mod proxy;
mod recover;
mod replace;
mod resource;
mod restart;
mod restore;
mod status;
mod support;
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
    /// Put one subtree back, as it was at some moment
    Restore(restore::Restore),
    /// Make a new cluster with the data that this one had at some moment
    Clone(clone::CloneCluster),
    /// Show what a recovery from a lost majority would keep, or approve it
    Recover(recover::Recover),
    /// Show who changed a path, and its values before and after
    History(history::History),
    /// Forward a local port to the web console
    Console(console::Console),
    /// Examine every member, and the tree, for misuse
    Doctor(doctor::Doctor),
    /// Collect the resources, events, logs, metrics and the doctor's findings in one file, without secrets
    SupportBundle(support::SupportBundle),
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
            Command::Restore(command) => command.run(&kubernetes).await,
            Command::Clone(command) => command.run(&kubernetes).await,
            Command::Recover(command) => command.run(&kubernetes).await,
            Command::History(command) => command.run(&kubernetes).await,
            Command::Console(command) => command.run(&kubernetes).await,
            Command::Doctor(command) => return command.run(&kubernetes).await,
            Command::SupportBundle(command) => command.run(&kubernetes).await,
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
