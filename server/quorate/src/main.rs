//! The `quorate` binary. It parses the arguments, and calls the daemon or a tool.

mod commands;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    quorate_shell::install_crypto();
    commands::Arguments::parse().run().unwrap_or_else(|error| quorate_shell::fail("quorate", &error))
}
