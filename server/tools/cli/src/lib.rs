//! What the commands that use the admin API share: the flags that name the [`Members`], and their output.

mod members;
mod output;

pub use members::{Members, await_status};
pub use output::{list, table};
