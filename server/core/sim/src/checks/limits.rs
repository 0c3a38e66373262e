//! No entry is larger than a request may be, but for the paths of a recursive remove, and no epoch runs out of zxids.

use quorate_record::Record;
use quorate_tree::Op;
use quorate_zab::{Body, Entry};

use super::{CheckResult, ensure};

/// An entry's origin, time and session.
const ENVELOPE_BYTES: usize = 64;

pub fn check(entry: &Entry, last_counter: u32, max_request_bytes: usize) -> CheckResult {
    ensure!(entry.zxid.counter() <= last_counter, "limits", "entry {} is past the epoch's last counter", entry.zxid);
    if let Body::Payload(payload) = &entry.body {
        let bytes = payload.len();
        let max_bytes = max_request_bytes + ENVELOPE_BYTES;
        let fits = bytes <= max_bytes || bytes - removed_path_bytes(payload) <= max_bytes;
        ensure!(fits, "limits", "entry {} has {bytes} bytes", entry.zxid);
    }
    Ok(())
}

fn removed_path_bytes(payload: &[u8]) -> usize {
    let bytes = |op: &Op<'_>| match op {
        Op::DeleteSubtree { paths } => paths.iter().map(|path| 1 + path.len()).sum(),
        _ => 0,
    };
    Record::decode(payload).map_or(0, |record| record.ops().iter().map(bytes).sum())
}
