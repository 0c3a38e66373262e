//! No entry is larger than a request may be, and no epoch runs out of zxids.

use quorate_zab::{Body, Entry};

use super::{CheckResult, ensure};

/// An entry's origin, time and session.
const ENVELOPE_BYTES: usize = 64;

pub fn check(entry: &Entry, last_counter: u32, max_request_bytes: usize) -> CheckResult {
    ensure!(entry.zxid.counter() <= last_counter, "limits", "entry {} is past the epoch's last counter", entry.zxid);
    if let Body::Payload(payload) = &entry.body {
        let bytes = payload.len();
        ensure!(bytes <= max_request_bytes + ENVELOPE_BYTES, "limits", "entry {} has {bytes} bytes", entry.zxid);
    }
    Ok(())
}
