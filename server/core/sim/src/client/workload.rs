//! Random requests over so few paths that clients keep colliding.

use std::borrow::Cow;

use fastrand::Rng;
use quorate_wire::{Acl, AddWatchMode, Create, CreateMode, CreateOp, Read, Request, Write};

use super::keeper;
use crate::plan::{MAX_REQUEST_BYTES, one_in, pick};

pub const PATHS: [&str; 8] = ["/a", "/a", "/a", "/b", "/b", "/a/x", "/a/x", "/b/y"];

/// Values are slices of this, so that two writes rarely carry the same.
pub static BYTES: [u8; 81_000] = {
    let (mut bytes, mut index) = ([0; 81_000], 0);
    while index < bytes.len() {
        bytes[index] = (index % 251) as u8;
        index += 1;
    }
    bytes
};

pub fn create_op(path: Cow<'static, str>, data: Option<&'static [u8]>, mode: CreateMode) -> Create<'static> {
    let op = if mode == CreateMode::Container { CreateOp::Container } else { CreateOp::Create2 };
    Create { op, path, data, acl: Acl::open(), flags: mode.code() }
}

pub fn create(path: &'static str) -> Request<'static> {
    Request::Write(Write::Create(create_op(path.into(), None, CreateMode::Persistent)))
}

/// Requests that are sent together.
pub fn burst(random: &mut Rng, speaks_keeper: bool) -> Vec<Request<'static>> {
    let count = pick(random, &[1, 1, 2, 3, 5]);
    (0..count).map(|_| if speaks_keeper && random.bool() { keeper::request(random) } else { request(random) }).collect()
}

fn request(random: &mut Rng) -> Request<'static> {
    let (path, watch) = (Cow::Borrowed(pick(random, &PATHS)), random.bool());
    match random.u8(..40) {
        0..16 => Request::Write(write(random)),
        16..18 => {
            let check = Write::Check { path, version: version(random) };
            let writes = (0..random.usize(1..4)).map(|_| write(random)).collect::<Vec<_>>();
            Request::Write(Write::Multi(writes.into_iter().chain(watch.then_some(check)).collect()))
        }
        18..24 => Request::Read(Read::GetData { path, watch }),
        24..28 => Request::Read(Read::Exists { path, watch }),
        28..32 => Request::Read(Read::GetChildren2 { path, watch }),
        32 => Request::AddWatch { path, mode: pick(random, AddWatchMode::ALL) },
        _ => Request::Sync { path: Some(path) },
    }
}

pub fn write(random: &mut Rng) -> Write<'static> {
    use CreateMode::{Container, Ephemeral, EphemeralSequential, Persistent};
    let path = Cow::Borrowed(pick(random, &PATHS));
    // A few requests are near the limit of size, or well past it.
    let longest = if one_in(random, 40) { 2 * MAX_REQUEST_BYTES } else { 8 };
    let data = (!one_in(random, 10)).then(|| &BYTES[random.usize(..251)..][..random.usize(..longest)]);
    match random.u8(..10) {
        0..3 => Write::Create(create_op(path, data, pick(random, &[Persistent, Persistent, Container, Ephemeral]))),
        3 => Write::Create(Create { op: CreateOp::Create, ..create_op("/b/s-".into(), data, EphemeralSequential) }),
        4..6 => Write::Delete { path, version: version(random) },
        _ => Write::SetData { path, data, version: version(random) },
    }
}

pub fn version(random: &mut Rng) -> i32 {
    pick(random, &[-1, -1, -1, -1, 0, 1])
}
