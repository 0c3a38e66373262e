//! The rules of `quorate doctor`, which find misuse of an ensemble, quorate's or Apache's. Nothing here does I/O.
//!
//! [`diagnose`] is a pure function from [`Facts`] to a [`Report`]. The command gathers the facts from outside, and a
//! member gathers them from inside for its console. Both sample members on a [`Schedule`] and then [`walk`] the tree,
//! each with its own [`Clock`] and [`TreeReader`].

mod clock;
pub mod exam;
mod facts;
mod report;
mod rules;
mod schedule;
mod walk;

pub use clock::Clock;
pub use facts::{Facts, Member, Node, Rights, Sample, Session, Source, Watchers, Watches};
pub use report::{Examined, Finding, Report, Severity, Unexamined, counted};
pub use rules::diagnose;
pub use schedule::{Schedule, Tick};
pub use walk::{Budget, ReadError, TreeReader, walk};
