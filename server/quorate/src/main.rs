//! The `quorate` binary: sockets, threads, files and the command line around a member that does no I/O.
//!
//! `commands::serve` wires the process together. `driver` runs the member and `peers` on one thread, with the disk
//! on others; `clients`, `admin` and `monitor` share a pool of threads and reach the member through `server`.

mod admin;
mod answer;
mod audit;
mod clients;
mod clock;
mod commands;
mod driver;
mod http;
mod mapping;
mod memory;
mod meters;
mod monitor;
mod net;
mod peers;
mod server;
mod voters_note;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    quorate_shell::install_crypto();
    commands::Arguments::parse().run().unwrap_or_else(|error| quorate_shell::fail("quorate", &error))
}
