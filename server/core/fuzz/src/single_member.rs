//! An ensemble of one, on a disk in memory.

use std::sync::Arc;
use std::task::Waker;

use quorate_member::{Connection, Effect, Flow, Input, Member, Now, Peer, Poll, Settings};
use quorate_storage::{MemoryDisk, Options, Store};
use quorate_tree::Policy;
use quorate_zab::{Address, DiskId, MemberId, Membership, QuorumServer, Role, Time};

pub struct SingleMember {
    member: Member,
    store: Store,
    now: Now,
}

fn settings() -> Settings {
    let address = Address { host: "localhost".into(), quorum_port: 2888, election_port: 3888, client: None };
    let members = [(MemberId(1), QuorumServer { address, role: Role::Voter, disk: None })].into();
    let file = Membership { members, ..Membership::default() };
    let mut settings = Settings::new(quorate_zab::Settings::new(MemberId(1), file));
    settings.policy =
        Policy { skip_acl: true, ttl_enabled: true, enforce_quota: true, sasl_enabled: true, x509_enabled: true };
    settings.authentication.sasl_users = Some([("ann".into(), "secret".into())].into());
    (settings.reconfig_enabled, settings.standalone_enabled) = (true, false);
    settings
}

impl SingleMember {
    /// Returns `None` if the member refuses the disk. Each start on one disk needs a seed of its own.
    pub fn open(disk: &MemoryDisk, seed: u8) -> Option<Self> {
        let options = Options { preallocate_bytes: 64, ..Options::new("/data") };
        let recovery = Store::open(Arc::new(disk.clone()), &options, DiskId(seed.into())).ok()?;
        let now = Now { monotonic: Time(0), wall_ms: 1_000_000 };
        let (member, store) = Member::open(settings(), recovery, [seed; 32], now).ok()?;
        let mut single = Self { member, store, now };
        // A sole voter listens for an existing ensemble before it founds one. With a damaged disk it may never serve.
        while single.now.monotonic < Time(10_000) && !single.member.status().ready {
            single.now.monotonic.0 += 100;
            single.run_until_idle();
        }
        Some(single)
    }

    pub fn digest(&self) -> u64 {
        self.member.shared().digest()
    }

    /// Gives `input` to a new connection, and returns all that it answers.
    pub fn serve(&mut self, input: &[u8]) -> Vec<u8> {
        let peer = Peer { address: ([127, 0, 0, 1], 1).into(), secure: false, subject: None };
        let mut connection = Connection::accept(self.member.shared(), peer, self.now).expect("there is room");
        connection.handle_input(input);
        let (mut output, mut idle_iterations) = (Vec::new(), 0);
        while idle_iterations < 3 && connection.poll(self.now, Waker::noop()) != Flow::Closed {
            let bytes = connection.output().len();
            output.extend_from_slice(connection.output());
            connection.handle_sent(bytes);
            idle_iterations = if self.run_until_idle() || bytes > 0 { 0 } else { idle_iterations + 1 };
        }
        self.run_until_idle();
        output
    }

    pub fn take_snapshot(&mut self) {
        let snapshot = self.member.snapshot().expect("there is something to save");
        self.store.handle().write_snapshot(&snapshot.checkpoint, |out| snapshot.encode(out)).unwrap();
    }

    /// Runs until the member has nothing more to write, and returns whether it wrote anything.
    fn run_until_idle(&mut self) -> bool {
        let mut wrote = false;
        loop {
            let mut last = None;
            while let Poll::Effect(effect) = self.member.poll(|| self.now) {
                if let Effect::Zab(quorate_zab::Effect::Write { write_id, write }) = effect {
                    self.store.write(&write).unwrap();
                    last = Some(write_id);
                }
            }
            let Some(write_id) = last else { return wrote };
            self.store.sync().unwrap();
            self.member.handle_input(self.now.monotonic, Input::Written(write_id));
            wrote = true;
        }
    }
}
