//! What a moving client asks. Every value is written once at most, so its write can be found in the history.

use fastrand::Rng;
use quorate_wire::{ANY_VERSION, Acl, Create, CreateMode, CreateOp, Perms, Read, Request, Write};

use crate::client::{BYTES, create_op};
use crate::plan::pick;

const PATHS: [&str; 7] = ["/a", "/a", "/b", "/b", "/a/x", "/a/x/z", "/b/y"];
/// Values are slices of [`BYTES`], which repeats after this many.
const PERIOD: usize = 251;

/// The values of one client, out of several.
#[derive(Default)]
pub struct Values(usize);

impl Values {
    fn next(&mut self, client: usize, clients: usize) -> Option<&'static [u8]> {
        self.0 += 1;
        let number = self.0 * clients + client;
        Some(&BYTES[number % PERIOD..][..=number / PERIOD])
    }
}

pub struct Workload<'a> {
    pub random: &'a mut Rng,
    pub values: &'a mut Values,
    /// This client, and how many there are.
    pub client: (usize, usize),
    pub is_3_4: bool,
}

/// With the one opcode that every release has.
pub fn create(path: String, data: Option<&'static [u8]>, mode: CreateMode) -> Write<'static> {
    Write::Create(Create { op: CreateOp::Create, ..create_op(path.into(), data, mode) })
}

pub fn value_of<'r>(write: &Write<'r>) -> Option<&'r [u8]> {
    match write {
        Write::Create(Create { data, .. }) | Write::SetData { data, .. } => *data,
        Write::Multi(writes) => writes.iter().find_map(value_of),
        _ => None,
    }
}

impl Workload<'_> {
    pub fn request(&mut self) -> Request<'static> {
        let path = pick(self.random, &PATHS).into();
        match self.random.u8(..20) {
            0..9 => Request::Write(self.write()),
            9 | 10 => Request::Write(Write::Multi(vec![self.write(), self.write()])),
            11 => {
                let acl =
                    vec![Acl::anyone(Perms::ALL), Acl::new(Perms::READ, "ip", format!("::{}", self.random.u8(..3)))];
                Request::Write(Write::SetAcl { path, acl, version: ANY_VERSION })
            }
            12..16 => Request::Read(Read::GetData { path, watch: self.random.bool() }),
            16 => Request::Read(Read::GetChildren2 { path, watch: false }),
            _ => Request::Sync { path: Some("/".into()) },
        }
    }

    fn write(&mut self) -> Write<'static> {
        use CreateMode::{Container, Ephemeral, EphemeralSequential, Persistent};
        let (path, data) = (pick(self.random, &PATHS), self.values.next(self.client.0, self.client.1));
        match self.random.u8(..12) {
            0 if !self.is_3_4 => {
                Write::Create(create_op(path.into(), data, pick(self.random, &[Persistent, Container])))
            }
            0..4 => create(path.into(), data, pick(self.random, &[Persistent, Persistent, Ephemeral])),
            4 => create("/b/s-".into(), data, EphemeralSequential),
            5..8 => Write::Delete { path: path.into(), version: ANY_VERSION },
            _ => Write::SetData { path: path.into(), data, version: pick(self.random, &[-1, -1, -1, 0]) },
        }
    }
}
