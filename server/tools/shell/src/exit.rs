//! Exit codes, and the errors that carry them.

use std::fmt;
use std::io::Write;
use std::process::ExitCode;

use crate::text::printable_lines;

/// Why a command failed, as far as a script can act on it. Any other failure is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The code that clap exits with.
    Usage = 2,
    Unreachable = 3,
    Denied = 4,
    NotFound = 5,
    Conflict = 6,
    Limit = 7,
    /// A change was asked for, and may or may not have been made.
    Unknown = 8,
    Degraded = 9,
    /// As if by SIGPIPE.
    ClosedPipe = 141,
}

/// For the end of `--help`.
pub const EXIT_CODES: &str = "\
Exit codes: 0 done, 1 failed, 2 bad usage, 3 unreachable, 4 not allowed, 5 not found, 6 conflict, \
7 over a limit, 8 outcome unknown, 9 degraded.";

#[derive(Debug)]
struct Failure {
    exit: Exit,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Failure {}

impl Exit {
    pub fn because(self, message: impl Into<String>) -> anyhow::Error {
        Failure { exit: self, message: message.into() }.into()
    }

    pub fn of(error: &anyhow::Error) -> Option<Self> {
        error.downcast_ref::<Failure>().map(|failure| failure.exit)
    }
}

/// Shows the error that ends a program, and gives its exit code.
pub fn fail(program: &str, error: &anyhow::Error) -> ExitCode {
    let exit = Exit::of(error);
    if exit != Some(Exit::ClosedPipe) {
        _ = writeln!(std::io::stderr(), "{program}: {}", printable_lines(format!("{error:#}")));
    }
    exit.map_or(ExitCode::FAILURE, |exit| ExitCode::from(exit as u8))
}
