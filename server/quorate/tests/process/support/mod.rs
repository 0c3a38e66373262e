pub mod client;
pub mod ensemble;
pub mod load;
pub mod monitored;
pub mod ports;
pub mod slow;

use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub use client::Client;
pub use ensemble::{Ensemble, block_on};
pub use load::Writer;

/// Reached only by a failing test, so it can afford to suit the slowest machine.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

pub fn quorate() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_quorate"));
    command.env_remove("JVMFLAGS").env_remove("SERVER_JVMFLAGS").env_remove("QUORATE_LOG");
    command
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < WAIT_TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// What a command that succeeded printed.
#[track_caller]
pub fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The one line with which a command failed.
#[track_caller]
pub fn error_line(output: Output) -> String {
    let text = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), text.lines().count()), (Some(1), 1), "{text}");
    text
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
