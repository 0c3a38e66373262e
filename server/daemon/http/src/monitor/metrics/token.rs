//! The bearer token for which `/metrics` adds each tenant's series.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use axum::http::HeaderValue;
use subtle::ConstantTimeEq;

use super::Detail;

/// No longer token fits in a request's head.
const MAX_FILE_BYTES: u64 = 16 << 10;

/// It reads the file each time, so that the token can be rotated, and so it blocks. A wrong token is no error: a
/// scrape that failed would take every alert with it.
pub fn detail_for(authorization: Option<&HeaderValue>, token_file: Option<&Path>) -> Detail {
    let matches = || {
        let (scheme, given) = authorization?.as_bytes().split_at_checked("Bearer ".len())?;
        let mut text = Vec::new();
        File::open(token_file?).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut text).ok()?;
        let token = text.trim_ascii();
        Some(scheme.eq_ignore_ascii_case(b"Bearer ") && !token.is_empty() && token.ct_eq(given.trim_ascii()).into())
    };
    if matches() == Some(true) { Detail::PerTenant } else { Detail::Public }
}
