//! Finds misuse of an ensemble, quorate's or Apache's.
//!
//! [`Facts`] are gathered from outside by the command, or from inside by a member. [`diagnose`] is a pure function
//! from them to a [`Report`].

mod command;
pub mod exam;
mod facts;
pub mod gather;
mod report;
mod rules;

pub use command::{Arguments, Options};
pub use facts::{Facts, Look, Member, Node, Rights, Session, Source, Watchers, Watches};
pub use report::{Examined, Finding, Report, Severity, Unexamined};
pub use rules::diagnose;
