//! The support bundle: one archive of what is known about an ensemble, fit to hand to a stranger.
//!
//! Everything enters a [`Bundle`] through `redaction`. What cannot be collected is recorded, and stops nothing else.
//! [`Command`] is `quorate support-bundle`; the kubectl plugin adds what Kubernetes knows.

mod bundle;
mod command;
mod members;
mod redaction;

pub use bundle::{Bundle, Options};
pub use command::Command;
pub use members::Member;
