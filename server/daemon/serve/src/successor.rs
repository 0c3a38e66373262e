//! Restarting in place: the process executes its binary again, so it keeps its id, and systemd or a container notices
//! nothing.
//!
//! A keeper of its own holds the sockets meanwhile, and closes them if the new binary hangs. The only way to that keeper
//! is an unnamed socket, which becomes the successor's standard input.

use std::env;
use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::anyhow;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::dup2_stdin;
use quorate_admin::{Code, Refusal, Restart};
use quorate_runtime::{KeeperAddress, Server};
use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::signal::unix::{self, SignalKind, signal};

/// The socket of a keeper that outlives this process.
const KEEPER_SOCKET: &str = "QUORATE_KEEPER_SOCKET";
/// Set for a successor, to the id of the keeper that is on its standard input.
const KEEPER_PROCESS: &str = "QUORATE_KEEPER_PROCESS";
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A binary that has accepted the settings, and the keeper that waits for it.
pub struct Successor {
    keeper: OwnedFd,
    keeper_process: u32,
}

/// As it was named at the start, so that a replaced file or a moved link is followed.
fn program() -> OsString {
    env::args_os().next().unwrap_or_default()
}

/// SIGUSR2, including one that came during the exec. Call it first of all, since until then that ends a new process.
pub fn restart_signal() -> io::Result<unix::Signal> {
    let handled = signal(SignalKind::user_defined2())?;
    SigSet::from(Signal::SIGUSR2).thread_unblock()?;
    Ok(handled)
}

/// `None` unless one listens now. It may be started only when a restart is planned.
pub async fn lasting_keeper() -> Option<KeeperAddress> {
    let path = env::var_os(KEEPER_SOCKET)?;
    tokio::net::UnixStream::connect(&path).await.ok().map(|_| KeeperAddress::Socket(path.into()))
}

/// The keeper that may hold the connections of the process before this one.
pub async fn predecessors_keeper() -> io::Result<Option<KeeperAddress>> {
    let Some(process) = env::var(KEEPER_PROCESS).ok().and_then(|id| Pid::from_raw(id.parse().ok()?)) else {
        return Ok(lasting_keeper().await);
    };
    std::thread::Builder::new().name("keeper".into()).spawn(move || waitpid(Some(process), WaitOptions::empty()))?;
    let keeper = io::stdin().as_fd().try_clone_to_owned()?;
    // Whatever the keeper has sent and nobody has received stays open for as long as any copy of this end does.
    dup2_stdin(File::open("/dev/null")?)?;
    Ok(Some(KeeperAddress::Connected(keeper)))
}

impl Successor {
    /// Changes nothing in the member, which serves on if this fails.
    pub async fn prepare(server: &Server, file: Option<&Path>, request: Restart) -> Result<Self, Refusal> {
        if request.process.is_some_and(|process| process != server.process().id) {
            return Err(Refusal::new(Code::Conflict, "the member has been restarted since"));
        }
        // Until it has loaded its data, the connections are still with the keeper of the restart before.
        while server.shared().is_none() && server.disk_error().is_none() && !server.holds_copy() {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let revision = check(file).await.map_err(|cause| {
            Refusal::new(Code::Invalid, format!("`{} serve --check` failed: {cause}", program().display()))
        })?;
        if let Some(wanted) = request.revision.filter(|wanted| *wanted != revision) {
            let cause = format!("its settings still have the revision {revision:?}, and not {wanted:?}");
            return Err(Refusal::new(Code::Unavailable, cause));
        }
        Self::start_keeper().map_err(|error| Refusal::new(Code::Unavailable, format!("cannot start a keeper: {error}")))
    }

    fn start_keeper() -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let keeper = Command::new(program()).arg("keeper").stdin(OwnedFd::from(theirs)).spawn()?;
        Ok(Self { keeper: ours.into(), keeper_process: keeper.id() })
    }

    pub fn keeper(&self) -> io::Result<KeeperAddress> {
        self.keeper.try_clone().map(KeeperAddress::Connected)
    }

    /// Returns only if that failed.
    pub fn exec(self) -> anyhow::Error {
        // The handler does not survive the exec, but the mask and a pending signal do.
        if let Err(error) = SigSet::from(Signal::SIGUSR2).thread_block() {
            return error.into();
        }
        let mut command = Command::new(program());
        command.args(env::args_os().skip(1)).env(KEEPER_PROCESS, self.keeper_process.to_string()).stdin(self.keeper);
        anyhow!("cannot run {}: {}", program().display(), command.exec())
    }
}

/// Returns the revision of the settings, as the binary that is now installed reads them.
async fn check(file: Option<&Path>) -> Result<String, String> {
    let mut command = tokio::process::Command::new(program());
    command.args(["serve", "--check", "--"]).args(file).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(CHECK_TIMEOUT, command.output()).await.map_err(|_| "it did not finish")?;
    let output = output.map_err(|error| error.to_string())?;
    let first_line = |bytes: &[u8]| String::from_utf8_lossy(bytes).lines().next().unwrap_or_default().to_owned();
    match output.status.success() {
        true => Ok(first_line(&output.stdout)),
        false => Err(format!("{} ({})", first_line(&output.stderr), output.status)),
    }
}
