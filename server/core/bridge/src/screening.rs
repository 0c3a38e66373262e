//! Keeps from Apache the requests that harm it. No stock client sends one.
//!
//! Its leader does not screen a learner's requests, and may propose one that it cannot decode under a zxid that is already
//! used. A create whose opcode and flags disagree makes it log a wrong digest, or a transaction that no member can apply.

use quorate_wire::{Acl, Create, CreateMode, CreateOp, ErrorCode, Request, RequestHeader, Write};

/// Apache keeps a TTL in 40 bits.
const MAX_TTL_MS: i64 = (1 << 40) - 1;

/// Returns the opcode and the body to forward. ZooKeeper 3.4 has only one kind of create.
pub(crate) fn screen(frame: &[u8], has_one_create: bool) -> Result<(i32, &[u8]), ErrorCode> {
    let (RequestHeader { opcode, .. }, body) = RequestHeader::decode(frame).or(Err(ErrorCode::MarshallingError))?;
    let check = |write: &Write<'_>, is_in_multi| match write {
        Write::Create(create) if has_one_create && create.op != CreateOp::Create => Err(ErrorCode::Unimplemented),
        Write::Create(create) => check_mode(create, is_in_multi).and_then(|()| check_acl(&create.acl)),
        Write::SetAcl { acl, .. } => check_acl(acl),
        Write::Keeper(_) => Err(ErrorCode::Unimplemented),
        _ => Ok(()),
    };
    match Request::decode(opcode, body).or(Err(ErrorCode::MarshallingError))? {
        Request::Write(Write::Multi(writes)) => writes.iter().try_for_each(|write| check(write, true))?,
        Request::Write(Write::Check { .. }) => return Err(ErrorCode::Unimplemented),
        Request::Write(write) => check(&write, false)?,
        Request::CloseSession => return Ok((opcode, &[])),
        _ => return Err(ErrorCode::ReconfigDisabled),
    }
    Ok((opcode, body))
}

fn check_mode(create: &Create<'_>, is_in_multi: bool) -> Result<(), ErrorCode> {
    let mode = CreateMode::from_code(create.flags).ok_or(ErrorCode::BadArguments)?;
    let agrees = match create.op {
        CreateOp::Ttl { ttl_ms } => mode.is_ttl() && (1..=MAX_TTL_MS).contains(&ttl_ms),
        CreateOp::Container => mode == CreateMode::Container,
        // Inside a multi, the flags decide.
        CreateOp::Create | CreateOp::Create2 => !mode.is_ttl() && (mode != CreateMode::Container || is_in_multi),
    };
    if agrees { Ok(()) } else { Err(ErrorCode::BadArguments) }
}

/// Some clients send an empty text as null, on which Apache throws in the middle of a multi.
fn check_acl(acl: &[Acl]) -> Result<(), ErrorCode> {
    let is_whole = |entry: &Acl| !entry.scheme.is_empty() && (!entry.id.is_empty() || entry.scheme == "auth");
    if acl.iter().all(is_whole) { Ok(()) } else { Err(ErrorCode::InvalidAcl) }
}

#[cfg(test)]
mod tests {
    use quorate_wire::Perms;
    use quorate_wire::keeper::KeeperWrite;

    use super::*;

    fn refusal(write: Write<'_>) -> Option<ErrorCode> {
        let mut frame = Vec::new();
        Request::Write(write).encode(1, &mut frame);
        screen(&frame[4..], false).err()
    }

    fn create(op: CreateOp, mode: CreateMode) -> Create<'static> {
        Create { op, ..Create::new("/a".to_owned(), b"", mode) }
    }

    #[test]
    fn a_create_whose_opcode_and_flags_disagree_never_reaches_apache() {
        for (op, mode) in [
            (CreateOp::Ttl { ttl_ms: -1 }, CreateMode::Persistent),
            (CreateOp::Ttl { ttl_ms: 0 }, CreateMode::Ttl),
            (CreateOp::Container, CreateMode::Persistent),
            (CreateOp::Create, CreateMode::Ttl),
        ] {
            let write = Write::Create(create(op, mode));
            assert_eq!(refusal(Write::Multi(vec![write.clone()])), Some(ErrorCode::BadArguments), "{op:?}");
            assert_eq!(refusal(write), Some(ErrorCode::BadArguments), "{op:?}");
        }
        assert_eq!(refusal(Write::Create(create(CreateOp::Ttl { ttl_ms: 1 }, CreateMode::Ttl))), None);
    }

    #[test]
    fn keepers_writes_never_reach_apache() {
        let write = Write::Keeper(KeeperWrite::TryRemove { path: "/a".into(), version: -1 });
        assert_eq!(refusal(Write::Multi(vec![write.clone()])), Some(ErrorCode::Unimplemented));
        assert_eq!(refusal(write), Some(ErrorCode::Unimplemented));
    }

    #[test]
    fn only_the_auth_scheme_may_have_no_id() {
        let with = |scheme| Create {
            acl: vec![Acl::new(Perms::ALL, scheme, "")],
            ..create(CreateOp::Create, CreateMode::Persistent)
        };
        assert_eq!(refusal(Write::Create(with("digest"))), Some(ErrorCode::InvalidAcl));
        assert_eq!(refusal(Write::Create(with("auth"))), None);
    }
}
