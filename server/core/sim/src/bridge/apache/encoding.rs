//! Apache's transactions and snapshots, as its leader sends them.

use std::rc::Rc;

use fastrand::Rng;
use quorate_tree::{CONFIG_PATH, Change, History, Kind, Op, Txn, Zxid, apache};
use quorate_wire::{Acl, Encoder, ErrorCode, OpCode};

use crate::bridge::state::State;
use crate::plan::one_in;

pub const CREATE_SESSION: i32 = -10;
const ERROR: i32 = -1;
const DIGEST_VERSION: i32 = 2;
const OPEN_ACL: i64 = -1;

/// What a transaction says besides its change.
pub struct Envelope<'a> {
    pub cxid: i32,
    pub zxid: Zxid,
    pub time_ms: i64,
    /// The new configuration, if it is a `reconfig`.
    pub configuration: Option<&'a str>,
    /// ZooKeeper 3.4 has neither of these.
    pub ephemerals: Option<Vec<String>>,
    pub digest: Option<u64>,
}

pub fn transaction(envelope: &Envelope<'_>, txn: &Txn<'_>) -> Vec<u8> {
    let (kind, body) = match (&txn.change, envelope.configuration) {
        (_, Some(text)) => part(OpCode::Reconfig.code(), |out| out.text(CONFIG_PATH).text(text).int(-1)),
        (Change::Refused(error), _) => part(ERROR, |out| out.int(error.code())),
        (Change::Op(single), _) => op(single),
        (Change::Multi(ops), _) => multi(ops.iter().map(op).collect()),
        (&Change::MultiRefused { count, index, error }, _) => multi(
            (0..count)
                .map(|at| match at {
                    // As in Apache, the parts before the failure look like real changes.
                    _ if at < index => op(&Op::Delete { path: "/a".into() }),
                    _ if at == index => part(ERROR, |out| out.int(error.code())),
                    _ => part(ERROR, |out| out.int(ErrorCode::RuntimeInconsistency.code())),
                })
                .collect(),
        ),
        (Change::OpenSession(session), _) => part(CREATE_SESSION, |out| out.int(session.timeout_ms)),
        (Change::CloseSession, _) => {
            part(OpCode::CloseSession.code(), |out| envelope.ephemerals.iter().fold(out, |out, paths| out.texts(paths)))
        }
        (change, _) => unreachable!("Apache has no {change:?}"),
    };
    let mut bytes = Vec::new();
    let mut out = Encoder(&mut bytes);
    out.long(txn.session.0).int(envelope.cxid).long(envelope.zxid.0.cast_signed()).long(envelope.time_ms).int(kind);
    out.0.extend(body);
    if let Some(digest) = envelope.digest {
        out.int(DIGEST_VERSION).long(digest.cast_signed());
    }
    bytes
}

fn part(kind: i32, write: impl for<'e, 'o> FnOnce(&'e mut Encoder<'o>) -> &'e mut Encoder<'o>) -> (i32, Vec<u8>) {
    let mut body = Vec::new();
    write(&mut Encoder(&mut body));
    (kind, body)
}

fn multi(parts: Vec<(i32, Vec<u8>)>) -> (i32, Vec<u8>) {
    part(OpCode::Multi.code(), |out| out.vector(&parts, |out, (kind, body)| out.int(*kind).buffer(Some(body))))
}

fn op(op: &Op<'_>) -> (i32, Vec<u8>) {
    match op {
        Op::Create { path, data, acl, kind: Kind::Container, parent_created, .. } => {
            part(OpCode::CreateContainer.code(), |out| out.text(path).buffer(*data).acl(acl).int(*parent_created))
        }
        Op::Create { path, data, acl, kind, parent_created, reply_with_stat } => {
            let opcode = if *reply_with_stat { OpCode::Create2 } else { OpCode::Create };
            let is_ephemeral = matches!(kind, Kind::Ephemeral(_));
            part(opcode.code(), |out| out.text(path).buffer(*data).acl(acl).bool(is_ephemeral).int(*parent_created))
        }
        Op::Delete { path } => part(OpCode::Delete.code(), |out| out.text(path)),
        Op::SetData { path, data, version } => {
            part(OpCode::SetData.code(), |out| out.text(path).buffer(*data).int(*version))
        }
        Op::SetAcl { path, acl, aversion } => part(OpCode::SetAcl.code(), |out| out.text(path).acl(acl).int(*aversion)),
        Op::Check => part(OpCode::Check.code(), |out| out.text("/").int(0)),
        Op::AlreadyCreated { .. } | Op::DeleteSubtree { .. } => {
            unreachable!("the bridge forwards none of Keeper's writes")
        }
    }
}

/// A fuzzy snapshot: the tree passes through these states while it is walked.
pub fn snapshot(mut states: &[Rc<State>], random: &mut Rng, bytes: &mut Vec<u8>) {
    let mut current = || {
        while states.len() > 1 && one_in(random, 2) {
            states = &states[1..];
        }
        states[0].clone()
    };
    let mut out = Encoder(bytes);
    out.vector(&Vec::from_iter(current().sessions.clone()), |out, (id, timeout_ms)| out.long(id.0).int(*timeout_ms));
    let mut acls: Vec<_> = current().nodes.values().map(|node| node.acl.clone()).collect();
    acls.retain(|acl| *acl != Acl::open());
    out.vector(&Vec::from_iter((0..).zip(&acls)), |out, (key, acl)| out.long(*key).acl(acl));

    let mut paths = vec!["/".to_owned()];
    while let Some(path) = paths.pop() {
        let state = current();
        let Some(node) = state.nodes.get(&path) else { continue };
        // A list that is newer than the table gets a key that the table lacks.
        let key = acls.iter().position(|acl| *acl == node.acl).unwrap_or(acls.len()) as i64;
        let key = if node.acl == Acl::open() { OPEN_ACL } else { key };
        let History { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created } = node.history;
        out.text(path.trim_end_matches('/')).buffer(node.data.as_deref()).long(key);
        out.long(czxid.0.cast_signed()).long(mzxid.0.cast_signed()).long(ctime).long(mtime);
        out.int(version).int(created).int(aversion).long(apache::owner_of(node.kind)).long(pzxid.0.cast_signed());
        paths.extend(state.children(&path).into_iter().map(String::from));
    }
    out.text("/").text("BenWasHere");
}
