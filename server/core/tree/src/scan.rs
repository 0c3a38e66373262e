//! Reads the nodes of an encoded tree one at a time, in far less memory than the tree would take.

use std::io::Read;

use quorate_wire::path;

use crate::snapshot::{DecodeError, Record, read_records};
use crate::txn::Kind;

/// Gives `visit` each node's path, value and kind, parents first.
pub fn scan_snapshot(input: impl Read, mut visit: impl FnMut(&str, &[u8], Kind)) -> Result<(), DecodeError> {
    // The latest node's path, and the length of each of its ancestors' and its own.
    let (mut current, mut lengths) = (String::new(), Vec::new());
    read_records(input, |record| {
        if let Record::Node { depth, name, data, kind, .. } = record {
            lengths.truncate(depth as usize);
            current.truncate(lengths.last().copied().unwrap_or_default());
            if depth > 0 {
                current.extend(["/", name]);
            }
            lengths.push(current.len());
            visit(if depth == 0 { path::ROOT } else { &current }, data.unwrap_or_default(), kind);
        }
        Ok(())
    })
}
