//! The `quorate` binary. It parses the arguments, and calls the daemon or a tool.

mod arguments;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    quorate_shell::install_crypto();
    arguments::Arguments::parse().run().unwrap_or_else(|error| quorate_shell::fail("quorate", &error))
}
