//! The floor of the benchmark: the system calls that a replicated server cannot avoid, and little else.
//!
//! Each `member` is one epoll loop. It answers a read as an echo server would, with one `recv` and one `send`. A write
//! or a new session goes to the leader, into every member's `log`, and is answered once a majority has synced it.
//! There are no ACLs, leases, ephemeral nodes, snapshots, elections, checksums or limits, and the log is never read.

mod clients;
mod delay;
mod log;
mod member;
mod socket;
mod tree;

use std::time::Duration;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Run one member on loopback, and print a line once it serves
    Member(member::Options),
    /// Write each packet of the TUN device on standard input back to it, later
    Delay { microseconds: u64 },
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Member(options) => member::run(&options),
        Command::Delay { microseconds } => delay::run(Duration::from_micros(microseconds)),
    }
}
