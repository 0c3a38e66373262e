//! `quorate doctor`: gathers facts about an ensemble through its client ports, and prints what `quorate_diagnosis`
//! finds in them.

mod command;
mod gather;
mod text;

pub use command::{Arguments, Options};
pub use gather::from_inside;
pub use text::Text;
