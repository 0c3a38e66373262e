//! The commands that read and change znodes, on any server of ZooKeeper's protocol.
//!
//! [`Connection`] holds the flags that say how to reach an ensemble, and resolves to a [`Target`], which opens
//! sessions and sends four-letter words. [`Command`] runs against a target, which the kubectl plugin builds in its own
//! way. Whatever a server says passes through [`printable`] or [`output`] before it is shown.

mod address;
mod commands;
mod connection;
mod exit;
pub mod output;
mod status;
mod target;
mod text;
mod tls;
mod tunnel;

pub use address::{Address, ConnectString};
pub use clap_complete::Shell;
pub use commands::Command;
pub use connection::Connection;
pub use exit::{EXIT_CODES, Exit, fail};
pub use status::{Status, lag};
pub use target::{Login, Mechanism, Stream, Target, close};
pub use text::printable;
pub use tls::{Tls, install_crypto};
pub use zookeeper_client;

/// Completes at SIGTERM or SIGINT.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Prints the script that completes `program` in `shell`.
pub fn completions(shell: Shell, mut program: clap::Command) -> anyhow::Result<()> {
    let (name, mut script) = (program.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut program, name, &mut script);
    output::bytes(&script)
}
