//! Members as real processes, each with its own directory and ports.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Child, ExitStatus, Output, Stdio};
use std::time::Duration;

use quorate_admin::{Member, Role, State, Status};
use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use super::ports::Ports;
use super::{Client, error_line, eventually, quorate, wait_until};

/// Members that start together on a busy machine must not take each other's slowness for failure.
const SETTINGS: &str = "tickTime=2000\ninitLimit=30\nsyncLimit=15\nadmin.enableServer=false\n\
                        4lw.commands.whitelist=*\nquorate.failureTimeoutMs=3000\nmaxSessionTimeout=300000\n";

pub struct Ensemble {
    root: TempDir,
    ports: Ports,
    running: BTreeMap<u64, Child>,
    pub host: IpAddr,
    /// Those that each `zoo.cfg` lists, beside its own member.
    pub voters: Vec<u64>,
    pub observers: Vec<u64>,
    /// Whether each `dataLogDir` is a directory of its own.
    pub separate_logs: bool,
    /// Further lines for `zoo.cfg`.
    pub settings: String,
    /// Variables for the members' processes.
    pub environment: Vec<(&'static str, &'static str)>,
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future)
}

impl Ensemble {
    /// Members 1 to `size`, not yet started.
    pub fn new(size: u64, settings: &str) -> Self {
        Self {
            root: tempfile::tempdir().unwrap(),
            ports: Ports::reserve(),
            running: BTreeMap::new(),
            host: Ipv4Addr::LOCALHOST.into(),
            voters: (1..=size).collect(),
            observers: Vec::new(),
            separate_logs: false,
            settings: settings.to_owned(),
            environment: Vec::new(),
        }
    }

    pub fn settled(size: u64, settings: &str) -> Self {
        let mut ensemble = Self::new(size, settings);
        ensemble.start_all();
        ensemble.settle();
        // A member that is killed next must have the founding on its own disk.
        ensemble.await_synced();
        ensemble
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn data(&self, id: u64) -> PathBuf {
        self.path(&format!("data-{id}"))
    }

    pub fn logs(&self, id: u64) -> PathBuf {
        self.path(&format!("logs-{id}"))
    }

    fn address(&self, id: u64, port: u16) -> SocketAddr {
        SocketAddr::new(self.host, self.ports.get(id as u16 * 4 + port))
    }

    pub fn client_address(&self, id: u64) -> SocketAddr {
        self.address(id, 0)
    }

    pub fn admin_address(&self, id: u64) -> SocketAddr {
        self.address(id, 1)
    }

    pub fn quorum_address(&self, id: u64) -> SocketAddr {
        self.address(id, 2)
    }

    pub fn election_address(&self, id: u64) -> SocketAddr {
        self.address(id, 3)
    }

    pub fn peer_address(&self, id: u64) -> String {
        format!("{}:{}", self.quorum_address(id), self.election_address(id).port())
    }

    pub fn member(&self, id: u64, role: Role) -> Member {
        Member { id, address: self.peer_address(id), role }
    }

    /// Writes a member's `zoo.cfg` and `myid`, and returns the former's path.
    pub fn configure(&self, id: u64) -> PathBuf {
        let mut text = format!(
            "{SETTINGS}dataDir={}\nclientPortAddress={}\nclientPort={}\nquorate.admin.address={}\n",
            self.data(id).display(),
            self.host,
            self.client_address(id).port(),
            self.admin_address(id),
        );
        if self.separate_logs {
            text += &format!("dataLogDir={}\n", self.logs(id).display());
        }
        let mut roles = BTreeMap::from([(id, "participant")]);
        roles.extend(self.voters.iter().map(|&id| (id, "participant")));
        roles.extend(self.observers.iter().map(|&id| (id, "observer")));
        for (id, role) in roles {
            text += &format!("server.{id}={}:{role}\n", self.peer_address(id));
        }
        // Later lines replace earlier ones.
        let key = |line: &str| line.split('=').next().unwrap().to_owned();
        let lines: BTreeMap<_, _> = text.lines().chain(self.settings.lines()).map(|line| (key(line), line)).collect();
        let file = self.path(&format!("{id}.cfg"));
        fs::write(&file, lines.into_values().collect::<Vec<_>>().join("\n")).unwrap();
        fs::create_dir_all(self.data(id)).unwrap();
        fs::write(self.data(id).join("myid"), id.to_string()).unwrap();
        file
    }

    pub fn start(&mut self, id: u64) {
        assert!(!self.running.contains_key(&id));
        // A pipe, unlike a file, is out of reach of the limit with which tests fill a disk.
        let mut command = quorate();
        command.arg("serve").arg(self.configure(id)).stdin(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.envs(self.environment.iter().copied()).spawn().unwrap();
        let mut log = File::options().create(true).append(true).open(self.path(&format!("{id}.log"))).unwrap();
        let mut output = child.stderr.take().unwrap();
        std::thread::spawn(move || std::io::copy(&mut output, &mut log));
        self.running.insert(id, child);
    }

    pub fn start_all(&mut self) {
        for id in [self.voters.clone(), self.observers.clone()].concat() {
            self.start(id);
        }
    }

    pub fn pid(&self, id: u64) -> Pid {
        Pid::from_child(&self.running[&id])
    }

    pub fn signal(&self, id: u64, signal: Signal) {
        rustix::process::kill_process(self.pid(id), signal).unwrap();
    }

    pub fn await_exit(&mut self, id: u64) -> ExitStatus {
        let child = self.running.get_mut(&id).unwrap();
        let status = eventually("the member exits", || child.try_wait().unwrap());
        self.running.remove(&id);
        status
    }

    pub fn kill(&mut self, id: u64) {
        self.signal(id, Signal::KILL);
        self.await_exit(id);
    }

    pub fn kill_all(&mut self) {
        let ids = self.running();
        ids.iter().for_each(|&id| self.signal(id, Signal::KILL));
        for id in ids {
            self.await_exit(id);
        }
    }

    pub fn terminate(&mut self, id: u64) {
        self.signal(id, Signal::TERM);
        assert!(self.await_exit(id).success());
    }

    pub fn wipe(&self, id: u64) {
        assert!(!self.running.contains_key(&id));
        fs::remove_dir_all(self.data(id)).unwrap();
    }

    /// A member's snapshots or log segments, by the start of their names.
    pub fn files(&self, id: u64, prefix: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.data(id).join("quorate")).unwrap().map(Result::unwrap);
        let named = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
        let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }

    pub fn running(&self) -> Vec<u64> {
        self.running.keys().copied().collect()
    }

    pub fn others(&self, id: u64) -> Vec<u64> {
        self.running.keys().copied().filter(|&other| other != id).collect()
    }

    pub fn log(&self, id: u64) -> String {
        fs::read_to_string(self.path(&format!("{id}.log"))).unwrap_or_default()
    }

    pub fn client(&self, id: u64) -> Client {
        Client::connect(self.client_address(id))
    }

    pub fn admin(&self, id: u64) -> quorate_admin::Client {
        quorate_admin::Client::new(self.admin_address(id)).with_timeout(Duration::from_secs(40))
    }

    /// Runs a command against the admin API of the given members.
    pub fn command(&self, arguments: &[&str], ids: &[u64]) -> Output {
        let addresses: Vec<_> = ids.iter().map(|&id| self.admin_address(id).to_string()).collect();
        quorate().args(arguments).args(["--admin", &addresses.join(",")]).stdin(Stdio::null()).output().unwrap()
    }

    /// Runs a command that needs followers to have caught up, against every running member.
    ///
    /// Under writes, a follower that is a heartbeat behind does not count, and the refusal changes nothing.
    #[track_caller]
    pub fn command_once_caught_up(&self, arguments: &[&str]) -> Output {
        eventually("the followers that the command needs have caught up", || {
            let output = self.command(arguments, &self.running());
            let is_early = String::from_utf8_lossy(&output.stderr).contains("connected and caught up");
            (!is_early).then_some(output)
        })
    }

    #[track_caller]
    pub fn status(&self, id: u64) -> Status {
        self.await_status(id, "the member reports its status", |_| true)
    }

    #[track_caller]
    pub fn await_status(&self, id: u64, what: &str, holds: impl Fn(&Status) -> bool) -> Status {
        eventually(what, || block_on(self.admin(id).status()).ok().filter(&holds))
    }

    /// Waits until all that run serve under one leader with their disks admitted, and returns that leader.
    #[track_caller]
    pub fn settle(&self) -> u64 {
        self.settle_among(&self.running())
    }

    #[track_caller]
    pub fn settle_among(&self, ids: &[u64]) -> u64 {
        eventually("the members settle", || {
            let statuses: Vec<_> = ids.iter().map(|&id| self.status(id)).collect();
            let leader = statuses.iter().find(|status| status.state == State::Leading)?;
            let configuration = leader.configuration.as_ref().filter(|configuration| !configuration.changing)?;
            let is_settled = |status: &Status| {
                let entry =
                    configuration.members.iter().find(|entry| entry.id == status.id && entry.role == Role::Voter);
                status.serving
                    && status.leader == Some(leader.id)
                    && status.configuration.as_ref().is_some_and(|own| own.version == configuration.version)
                    && entry.is_none_or(|entry| entry.disk.as_ref() == Some(&status.disk))
            };
            statuses.iter().all(is_settled).then_some(leader.id)
        })
    }

    /// Waits until every running member's own disk has every acknowledged write.
    ///
    /// An acknowledgement promises only a quorum of disks, which need not include that of the member that answered.
    #[track_caller]
    pub fn await_synced(&self) {
        let applied = self.running.keys().map(|&id| self.status(id).applied_zxid).max().unwrap();
        for &id in self.running.keys() {
            self.await_status(id, "its disk has every write", |status| status.last_zxid >= applied);
        }
    }

    /// Waits until the member gives this reason for not serving, in its status and in its log, and returns its message.
    #[track_caller]
    pub fn await_stall(&self, id: u64, reason: &str) -> String {
        let what = format!("member {id} stalls for {reason}");
        let status = self.await_status(id, &what, |status| {
            assert!(!status.serving, "member {id} serves");
            status.stall.as_ref().is_some_and(|stall| stall.reason == reason)
        });
        self.await_log(id, &format!("reason=\"{reason}\""));
        status.stall.unwrap().message
    }

    /// The one line with which the member refuses to start.
    #[track_caller]
    pub fn refusal(&self, id: u64) -> String {
        error_line(quorate().arg("serve").arg(self.configure(id)).output().unwrap())
    }

    #[track_caller]
    pub fn await_log(&self, id: u64, text: &str) {
        wait_until(&format!("member {id} logs {text:?}"), || self.log(id).contains(text));
    }
}

impl Drop for Ensemble {
    fn drop(&mut self) {
        for child in self.running.values_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
        if std::thread::panicking() {
            for (id, log) in (1..=7).map(|id| (id, self.log(id))).filter(|(_, log)| !log.is_empty()) {
                let lines: Vec<_> = log.lines().collect();
                eprintln!("--- member {id}\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
            }
        }
    }
}
