//! Nothing crosses the boundary of a tenant's root, whatever the opcode.
//!
//! Outsiders send the same random requests in two worlds, which differ only in what the owner does under its root. They
//! must receive the same bytes in both, and none of their requests may change a node of the owner's.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use quorate_member::Command;
use quorate_tree::{Credential, Declaration, Identities, Tenant, TenantRequest, Tree};
use quorate_wire::keeper::{ChildDetails, ChildFilter, FEATURE_FLAGS_PATH, KeeperRead, KeeperWrite};
use quorate_wire::{
    ANY_VERSION, Acl, AddWatchMode, Create, CreateMode, CreateOp, Decoder, OpCode, Perms, Read, Reconfig, Request,
    Response, SessionId, SetWatches, Stat, WatcherType, Write,
};
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use sha1::{Digest, Sha1};

use crate::client::*;
use crate::ensemble::Ensemble;

const SEEDS: u64 = 8;
const STEPS: usize = 600;

const ROOT: &str = "/teams/b";
const OWNERS_PATHS: [&str; 5] = [ROOT, "/teams/b/x", "/teams/b/y", "/teams/b/x/z", "/teams/b/0000000001"];
const OTHER_PATHS: [&str; 23] = [
    "/",
    "/teams",
    "/teams/a",
    "/teams/a/x",
    "/teams/bb",
    "/open",
    "",
    "teams/b/x",
    "/teams/",
    "/teams/b/",
    "//teams/b/x",
    "/teams//b/x",
    "/teams/./b/x",
    "/teams/a/../b/x",
    "/teams/b/x\0",
    "/zookeeper/config",
    "/zookeeper/quota/teams",
    "/zookeeper/quota/teams/b",
    "/zookeeper/quota/teams/zookeeper_limits",
    "/zookeeper/quota/teams/zookeeper_stats",
    "/zookeeper/quota/teams/b/zookeeper_limits",
    "/zookeeper/quota/teams/b/zookeeper_stats",
    "/zookeeper/quota/zookeeper_stats",
];
/// Another tenant, its reader, an anonymous client, and one that claims the owner's name.
const OUTSIDERS: [Option<&str>; 4] = [Some("a:right"), Some("a_reader:right"), None, Some("b:wrong")];

#[test]
fn no_opcode_reads_watches_or_changes_another_tenants_nodes() {
    for seed in 0..SEEDS {
        assert_eq!(find_violation(seed, OpCode::ALL, Owner::Tenant), None, "seed {seed}");
    }
}

/// The search is only as good as its power to fail.
#[test]
fn each_violation_is_found_when_the_owner_is_no_tenant() {
    use OpCode::*;
    let reads = [Exists, GetData, GetAcl, GetChildren, GetChildren2, GetAllChildrenNumber, MultiRead];
    let keepers = [FilteredList, FilteredListWithStatsAndData, ListRecursive, CheckNotExists, CheckStat];
    for op in reads.into_iter().chain(keepers).chain([SetWatches, SetWatches2, AddWatch]) {
        assert!(matches!(find_violation(0, &[op], Owner::Unguarded), Some(Violation::Learned { .. })), "{op:?}");
    }
    for op in [
        Create,
        Create2,
        CreateContainer,
        CreateTtl,
        Delete,
        SetData,
        SetAcl,
        Multi,
        CreateIfNotExists,
        RemoveRecursive,
        TryRemove,
    ] {
        let is_changed =
            |seed| matches!(find_violation(seed, &[op], Owner::Unguarded), Some(Violation::Changed { .. }));
        assert!((0..16).any(is_changed), "{op:?}");
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Tenant,
    Unguarded,
}

#[derive(Debug, PartialEq)]
enum Violation {
    Learned { step: usize, outsider: Option<&'static str>, after: Request<'static> },
    Changed { step: usize, outsider: Option<&'static str>, by: Request<'static> },
}

fn find_violation(seed: u64, ops: &[OpCode], owner: Owner) -> Option<Violation> {
    let mut worlds = [1, 2].map(|world| World::new(Random::new(seed, world), owner, seed % 2 == 1));
    let mut random = Random::new(seed, 0);
    for step in 0..STEPS {
        let (who, op) = (random.below(OUTSIDERS.len()), random.pick(ops));
        let request = random.request(op);
        assert_eq!(request.opcode(), op);
        for world in &mut worlds {
            world.let_the_owner_write();
            let before = world.owners_nodes();
            world.ask(who, request.clone());
            if world.owners_nodes() != before {
                return Some(Violation::Changed { step, outsider: OUTSIDERS[who], by: request });
            }
        }
        for (who, outsider) in OUTSIDERS.into_iter().enumerate() {
            if worlds[0].take_received(who) != worlds[1].take_received(who) {
                return Some(Violation::Learned { step, outsider, after: request });
            }
        }
    }
    None
}

struct World {
    ensemble: Ensemble,
    owner: Client,
    owners_random: Random,
    outsiders: [Client; OUTSIDERS.len()],
}

impl World {
    /// Every node is open to the world, so that only the boundary protects it.
    fn new(owners_random: Random, guard: Owner, skip_acl: bool) -> Self {
        let mut ensemble = Ensemble::with(1, |settings| {
            (settings.policy.skip_acl, settings.policy.ttl_enabled) = (skip_acl, true);
        });
        ensemble.command(1, declare("a")).unwrap();
        if guard == Owner::Tenant {
            ensemble.command(1, declare("b")).unwrap();
        }
        let open = ["/teams", "/teams/a", ROOT].map(|path| (path.into(), vec![Acl::anyone(Perms::ALL)]));
        ensemble.command(1, Command::Acls(open.into())).unwrap();
        let owner = log_in(&mut ensemble, Some("b:right"));
        assert_eq!(ensemble.ask(owner, [create("/teams/b/x", "")]), ["/teams/b/x"]);
        let outsiders = OUTSIDERS.map(|credential| log_in_as_clickhouse(&mut ensemble, credential));
        Self { ensemble, owner, owners_random, outsiders }
    }

    /// Takes one zxid whatever comes of it. Zxids are the whole ensemble's, and would otherwise tell the worlds apart.
    fn let_the_owner_write(&mut self) {
        let random = &mut self.owners_random;
        let (path, data) = (random.pick(&OWNERS_PATHS), random.pick(&["", "one", "another"]));
        let request = match random.below(4) {
            0 if path != ROOT => delete(path),
            1 => create_as(path, data, random.pick(&[CreateMode::Persistent, CreateMode::Ephemeral])),
            2 => {
                let acl = vec![Acl::anyone(Perms::ALL), Acl::new(Perms::READ, "ip", random.pick(&["::1", "::2"]))];
                Request::Write(Write::SetAcl { path: path.into(), acl, version: ANY_VERSION })
            }
            _ => set(path, data),
        };
        assert_ne!(self.ensemble.ask(self.owner, [request]), NOTHING);
    }

    fn ask(&mut self, who: usize, request: Request<'_>) {
        if self.ensemble.is_closed(self.outsiders[who]) {
            self.outsiders[who] = log_in_as_clickhouse(&mut self.ensemble, OUTSIDERS[who]);
        }
        self.ensemble.ask(self.outsiders[who], [request]);
    }

    fn take_received(&mut self, who: usize) -> Vec<u8> {
        std::mem::take(&mut self.ensemble.socket(self.outsiders[who]).received)
    }

    fn owners_nodes(&self) -> Vec<String> {
        describe(&self.ensemble.shared(1).locked_tree(), ROOT)
    }
}

fn describe(tree: &Tree, path: &str) -> Vec<String> {
    let mut superuser = Identities::default();
    superuser.grant_super();
    let listing = tree.read(&Read::GetChildren { path: path.into(), watch: false }, SessionId::NONE, &superuser);
    let (Some(node), Ok(Response::Children { names, .. })) = (tree.node(path), listing) else { return Vec::new() };
    let below = names.into_iter().flat_map(|name| describe(tree, &format!("{path}/{name}")));
    below.chain([format!("{path} {:?} {:?} {:?}", node.data, node.acl, node.stat)]).collect()
}

pub fn declare(name: &str) -> Command {
    let password = |user: &str| {
        Some(vec![Credential { digest: STANDARD.encode(Sha1::digest(format!("{user}:right"))), sasl: [0; 16] }])
    };
    let tenant = Tenant { name: name.into(), root: format!("/teams/{name}").into(), ..Tenant::default() };
    let (credentials, reader_credentials) = (password(name), password(&format!("{name}_reader")));
    let declaration = Declaration { tenant, credentials, reader_credentials, adopt: false };
    Command::Tenant(TenantRequest::Declare(declaration.into()))
}

pub fn log_in(ensemble: &mut Ensemble, credential: Option<&str>) -> Client {
    let client = ensemble.connect(1);
    ensemble.ask(client, credential.map(digest));
    client
}

/// Its multiRead may then hold every kind of entry, and set watches.
fn log_in_as_clickhouse(ensemble: &mut Ensemble, credential: Option<&str>) -> Client {
    let client = log_in(ensemble, credential);
    ensemble.ask(client, [get(FEATURE_FLAGS_PATH)]);
    client
}

struct Random(ChaCha8Rng);

impl Random {
    fn new(seed: u64, stream: u64) -> Self {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(stream);
        Self(generator)
    }

    fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn path(&mut self) -> Cow<'static, str> {
        // The plain paths come first, and are likelier than the malformed ones.
        let paths = self.pick(&[&OWNERS_PATHS[..], &OTHER_PATHS[..6], &OTHER_PATHS[..]]);
        self.pick(paths).into()
    }

    fn some<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..=self.below(3)).map(|_| make(self)).collect()
    }

    /// The match has no wildcard, so a new opcode cannot be left out.
    fn request(&mut self, op: OpCode) -> Request<'static> {
        let (path, watch, watcher) = (self.path(), self.pick(&[false, true]), self.pick(WatcherType::ALL));
        let (data, version) = (Some(&b"count=1"[..]), self.pick(&[ANY_VERSION, ANY_VERSION, 0, 1]));
        let acl = vec![match self.below(6) {
            0 => Acl::new(Perms::ALL, "auth", ""),
            1 => Acl::new(Perms::ALL, "sasl", "b"),
            _ => Acl::anyone(Perms::ALL),
        }];
        let create = |op, mode: CreateMode| {
            let create = Create { op, path: path.clone(), data, acl: acl.clone(), flags: mode.code() };
            Request::Write(Write::Create(create))
        };
        let (keepers, limit) = (|write| Request::Write(Write::Keeper(write)), self.pick(&[1, 3, 5, u32::MAX]));
        match op {
            OpCode::Create => create(CreateOp::Create, self.pick(CreateMode::ALL)),
            OpCode::Create2 => create(CreateOp::Create2, self.pick(CreateMode::ALL)),
            OpCode::CreateContainer => create(CreateOp::Container, CreateMode::Container),
            OpCode::CreateTtl => {
                create(CreateOp::Ttl { ttl_ms: 60_000 }, self.pick(&[CreateMode::Ttl, CreateMode::TtlSequential]))
            }
            OpCode::Delete => Request::Write(Write::Delete { path, version }),
            OpCode::SetData => Request::Write(Write::SetData { path, data, version }),
            OpCode::SetAcl => Request::Write(Write::SetAcl { path, acl, version }),
            OpCode::Check => Request::Write(Write::Check { path, version }),
            OpCode::Multi => Request::Write(Write::Multi(self.some(|random| {
                use OpCode::*;
                let keepers = [CheckNotExists, CreateIfNotExists, RemoveRecursive, CheckStat, TryRemove];
                let choices = [random.pick(&[Create, Delete, SetData, Check]), random.pick(&keepers)];
                let op = random.pick(&choices);
                let Request::Write(write) = random.request(op) else { unreachable!() };
                write
            }))),
            OpCode::Exists => Request::Read(Read::Exists { path, watch }),
            OpCode::GetData => Request::Read(Read::GetData { path, watch }),
            OpCode::GetAcl => Request::Read(Read::GetAcl { path }),
            OpCode::GetChildren => Request::Read(Read::GetChildren { path, watch }),
            OpCode::GetChildren2 => Request::Read(Read::GetChildren2 { path, watch }),
            OpCode::GetEphemerals => Request::Read(Read::GetEphemerals { prefix: path }),
            OpCode::GetAllChildrenNumber => Request::Read(Read::GetAllChildrenNumber { path }),
            OpCode::MultiRead => Request::Read(Read::Multi(self.some(|random| {
                use OpCode::*;
                let op = random.pick(&[GetData, GetChildren, Exists, FilteredListWithStatsAndData, ListRecursive]);
                let Request::Read(read) = random.request(op) else { unreachable!() };
                read
            }))),
            OpCode::FilteredList | OpCode::FilteredListWithStatsAndData => {
                let details = (op != OpCode::FilteredList).then_some(ChildDetails { stat: true, data: true });
                let filter = self.pick(ChildFilter::ALL);
                Request::Read(Read::Keeper(KeeperRead::FilteredList { path, watch, filter, details }))
            }
            OpCode::ListRecursive => Request::Read(Read::Keeper(KeeperRead::ListRecursive { path, limit })),
            OpCode::CheckNotExists => keepers(KeeperWrite::CheckNotExists { path, version }),
            OpCode::CreateIfNotExists => {
                let flags = CreateMode::Persistent.code();
                keepers(KeeperWrite::CreateIfNotExists(Create { op: CreateOp::Create, path, data, acl, flags }))
            }
            OpCode::RemoveRecursive => keepers(KeeperWrite::RemoveRecursive { path, limit }),
            OpCode::CheckStat => {
                let any = Decoder(&[0xff; 68]).stat().unwrap();
                keepers(KeeperWrite::CheckStat {
                    path,
                    version,
                    stat: Stat { num_children: self.pick(&[0, 1, 2]), ..any },
                })
            }
            OpCode::TryRemove => keepers(KeeperWrite::TryRemove { path, version }),
            OpCode::SetWatches | OpCode::SetWatches2 => {
                let relative_zxid = self.pick(&[0, i64::MAX]);
                let [data, exist, child, mut persistent, mut recursive] = [(); 5].map(|()| self.some(Self::path));
                if op == OpCode::SetWatches {
                    (persistent, recursive) = Default::default();
                }
                Request::SetWatches(SetWatches { relative_zxid, data, exist, child, persistent, recursive })
            }
            OpCode::AddWatch => Request::AddWatch { path, mode: self.pick(AddWatchMode::ALL) },
            OpCode::CheckWatches => Request::CheckWatches { path, watcher },
            OpCode::RemoveWatches => Request::RemoveWatches { path, watcher },
            OpCode::Reconfig => {
                Request::Reconfig(Reconfig { joining: None, leaving: Some("1".into()), members: None, from_config: -1 })
            }
            OpCode::Auth => digest(self.pick(&["b:wrong", "b_reader:wrong", "b:", "b"])),
            OpCode::Sasl => Request::Sasl { token: self.pick(&["", r#"username="b""#]).as_bytes() },
            OpCode::Sync => Request::Sync { path: Some(path) },
            OpCode::Ping => Request::Ping,
            OpCode::WhoAmI => Request::WhoAmI,
            OpCode::CloseSession => Request::CloseSession,
        }
    }
}
