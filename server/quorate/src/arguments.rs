//! The top-level commands. Each one's own arguments are in the crate that runs it.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use quorate_settings::LogFormat;
use quorate_shell::{Connection, EXIT_CODES, Shell};

/// A coordination service for ZooKeeper's clients.
#[derive(Parser)]
#[command(name = "quorate", version, after_help = EXIT_CODES)]
pub struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a member
    Serve {
        /// Its settings. With none it runs alone on 127.0.0.1:2181, with its data in ./data
        #[arg(value_name = "ZOO.CFG")]
        file: Option<PathBuf>,
        /// Only check the settings and the keys that they name, and print their quorate.revision
        #[arg(long)]
        check: bool,
    },
    /// Hold a member's client connections while it restarts
    Keeper {
        /// The Unix socket to listen on. Give the member this path in QUORATE_KEEPER_SOCKET
        #[arg(long, value_name = "PATH")]
        socket: Option<PathBuf>,
    },
    #[command(flatten)]
    Znodes(Box<quorate_shell::Command<Connection>>),
    /// Show each server's role, zxid and lag, from its client port
    Status(Box<quorate_shell::Status>),
    /// Inspect or change a running ensemble
    #[command(subcommand)]
    Ensemble(quorate_ensemble::Command),
    /// Make a new ensemble from the survivors of one that has lost its majority for good
    Recover(quorate_ensemble::Recover),
    /// Take a backup, or look after those that exist
    Backup(Box<quorate_backup::commands::Backup>),
    /// Prepare a new ensemble from a backup, or put one subtree back into a running one
    Restore(Box<quorate_backup::commands::Restore>),
    /// Take over a live Apache ZooKeeper ensemble
    #[command(subcommand)]
    Migrate(Box<quorate_migrate::Migrate>),
    /// Prepare a new ensemble from Apache ZooKeeper's files
    Import(quorate_migrate::Import),
    /// Write a snapshot that Apache ZooKeeper starts from
    Export(quorate_migrate::Export),
    /// List, declare or remove tenants
    Tenant(Box<quorate_ensemble::Tenant>),
    /// Show who changed a path, from the retained log or from the archive
    History(Box<quorate_ensemble::History>),
    /// Examine a live ensemble, quorate's or Apache's, for misuse
    Doctor(Box<quorate_doctor::Arguments>),
    /// Collect the members' status, logs, metrics and the doctor's findings in one file, without secrets
    SupportBundle(Box<quorate_support::Command>),
    /// Show the busiest sessions, tenants and paths, and where a write's time goes
    Top(quorate_ensemble::Top),
    /// Put load on any server of ZooKeeper's protocol, and check its replies
    Bench(Box<quorate_bench::Arguments>),
    /// Print a script that completes these commands in a shell
    Completions {
        /// The shell. For bash, put `source <(quorate completions bash)` in ~/.bashrc
        shell: Shell,
    },
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        match self.command {
            Command::Serve { file, check: true } => quorate_serve::check(file.as_deref()),
            Command::Serve { file, check: false } => quorate_serve::run(file.as_deref(), quorate_shell::stop_signal),
            Command::Keeper { socket: None } => runtime()?.block_on(quorate_keeper::serve_parent()),
            Command::Keeper { socket: Some(socket) } => {
                quorate_runtime::start_logging(LogFormat::Text)?;
                runtime()?.block_on(async { quorate_keeper::serve(&socket, quorate_shell::stop_signal()?).await })
            }
            Command::Znodes(command) => {
                let target = command.connection().target()?;
                runtime()?.block_on(command.run(&target))
            }
            Command::Status(command) => runtime()?.block_on(command.run()),
            Command::Completions { shell } => quorate_shell::completions(shell, Self::command()),
            Command::Ensemble(command) => runtime()?.block_on(command.run()),
            Command::Backup(command) => {
                if command.logs() {
                    quorate_runtime::start_logging(LogFormat::Text)?;
                }
                with_background_runtime(|| command.run())
            }
            Command::Restore(command) => with_background_runtime(|| command.run()),
            Command::Migrate(command) => runtime()?.block_on(command.run()),
            Command::Import(command) => command.run(),
            Command::Export(command) => with_background_runtime(|| command.run()),
            Command::Recover(command) => runtime()?.block_on(command.run()),
            Command::Tenant(command) => runtime()?.block_on(command.run()),
            Command::History(command) => with_background_runtime(|| command.run()),
            Command::Doctor(command) => return runtime()?.block_on(command.run()),
            Command::SupportBundle(command) => runtime()?.block_on(command.run()),
            Command::Top(command) => runtime()?.block_on(command.run()),
            Command::Bench(command) => command.run(),
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

/// For commands that stream through blocking code, while a runtime on another thread drives their sockets.
fn with_background_runtime(command: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let result = {
        let _context = runtime.enter();
        command()
    };
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_consistent() {
        Arguments::command().debug_assert();
    }
}
