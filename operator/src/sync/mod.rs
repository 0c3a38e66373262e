//! The parts of the spec that are applied at every reconcile, since they disturb no member. A failure in one blocks
//! neither the others nor the planner.

pub mod access;
pub mod certificates;
pub mod external;
pub mod network;
pub mod on_call;
pub mod owners;
pub mod pki;
pub mod requests;
pub mod services;
pub mod volumes;
pub mod zone_probe;

use crate::error::Error;

#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    Done,
    /// Why it is not yet done.
    Waiting(String),
}

pub type Outcome = Result<Progress, Error>;

fn without_bom(file: &[u8]) -> &[u8] {
    file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file)
}
