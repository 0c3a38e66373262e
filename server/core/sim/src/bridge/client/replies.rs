//! Checks what a moving client is told against the one history, and plays the lock recipe.

use quorate_tree::Zxid;
use quorate_wire::{
    ANY_VERSION, CreateMode, ErrorCode, Notification, Read, ReplyHeader, Request, Response, Write, xid,
};

use super::workload::{create, value_of};
use super::{Client, LOCK, Pending, Side, malformed};
use crate::bridge::checks::Ledger;
use crate::checks::{CheckResult, ensure, fail};

const SEQUENCE_DIGITS: usize = 10;

impl Client {
    pub(super) fn handle_frame(&mut self, ledger: &mut Ledger, frame: &[u8]) -> CheckResult {
        let (header, body) = ReplyHeader::decode(frame).map_err(malformed)?;
        if header.xid == xid::NOTIFICATION {
            let Notification { path, .. } = Notification::decode(body).map_err(malformed)?;
            ensure!(self.watches.remove(path).is_some(), "watches", "an event for {path} matches no watch");
            return Ok(());
        }
        let link = self.link.as_mut().expect("it has received");
        let Some(Pending { request, changed_when_sent, .. }) = link.pending.pop_front_if(|it| it.xid == header.xid)
        else {
            fail!("order", "reply {} is not the next that is due", header.xid)
        };
        let (zxid, is_on_apache) = (Zxid(header.zxid.cast_unsigned()), matches!(link.side, Side::Apache { .. }));
        ensure!(zxid >= self.last_seen, "order", "{request:?} is answered at {zxid}, after {}", self.last_seen);
        self.last_seen = zxid;
        let state = ledger.state_at(zxid)?.clone();

        let mzxid = |path: &str| state.nodes.get(path).map(|node| node.stat.mzxid);
        // The model of Apache sends no events, so its clients fire their own watches.
        let missed = self.watches.extract_if(.., |path, seen| mzxid(path) != Some(*seen)).last();
        ensure!(is_on_apache || missed.is_none(), "watches", "the watch {missed:?} has not fired by {zxid}");

        let mut result = match header.error {
            Some(error) => Err(error),
            None => Ok(Response::decode(request.opcode(), body).map_err(malformed)?),
        };
        if let Ok(Response::Children { names, .. }) = &mut result {
            names.sort_unstable();
        }
        match &request {
            Request::Read(read) => {
                let expected = state.read(read);
                ensure!(result == expected, "mirror", "{read:?} at {zxid} gave {result:?}, not {expected:?}");
                if let Read::GetData { path, watch: true } = read {
                    self.watches.extend(mzxid(path).map(|seen| (path.to_string(), seen)));
                } else if matches!(read, Read::GetChildren2 { path, .. } if path == LOCK) {
                    self.handle_contenders(result);
                }
            }
            Request::Write(write) => {
                self.has_written_since_lead |= ledger.is_ours(zxid);
                check_write(ledger, write, zxid, &result)?;
            }
            Request::Sync { .. } => {
                ensure!(zxid >= changed_when_sent, "sync", "a sync at {zxid} has missed {changed_when_sent}");
            }
            _ => {}
        }
        Ok(())
    }

    /// The node with the lowest sequence number holds the lock. A client that waits asks again.
    fn handle_contenders(&mut self, listing: Result<Response<'_>, ErrorCode>) {
        let prefix = format!("{}-", self.session());
        let write = match listing {
            Ok(Response::Children { mut names, .. }) => {
                names.sort_by_key(|name| &name[name.len() - SEQUENCE_DIGITS..]);
                match names.iter().position(|name| name.starts_with(&prefix)) {
                    Some(0) => {
                        self.holds_lock = true;
                        Write::Delete { path: format!("{LOCK}/{}", names[0]).into(), version: ANY_VERSION }
                    }
                    Some(_) => return,
                    None => create(format!("{LOCK}/{prefix}"), None, CreateMode::EphemeralSequential),
                }
            }
            _ => create(LOCK.into(), None, CreateMode::Persistent),
        };
        self.next_for_lock = Some(write);
    }
}

fn check_write(
    ledger: &mut Ledger,
    write: &Write<'_>,
    zxid: Zxid,
    result: &Result<Response, ErrorCode>,
) -> CheckResult {
    let Some(value) = value_of(write) else { return Ok(()) };
    match result {
        Err(ErrorCode::ConnectionLoss) => Ok(()),
        Err(_) => ledger.was_refused(value),
        Ok(Response::Multi(parts)) if matches!(parts[0], Response::Failed(_)) => ledger.was_refused(value),
        Ok(response) => {
            let at = ledger.written_at(value);
            ensure!(at == Some(zxid), "writes", "{write:?} was acknowledged at {zxid}, and took effect at {at:?}");
            let (path, stat) = match (write, response) {
                (Write::SetData { path, .. }, Response::Stat(stat)) => (&**path, stat),
                (_, Response::Created { path, stat: Some(stat) }) => (*path, stat),
                _ => return Ok(()),
            };
            let expected = ledger.state_at(zxid)?.nodes.get(path).map(|node| node.stat);
            ensure!(Some(*stat) == expected, "mirror", "{write:?} gave {stat:?}, not {expected:?}");
            Ok(())
        }
    }
}
