//! Lines, lists and tables on standard output.

use std::fmt::Display;
use std::io::{self, Write};

/// Like `println!`, but a closed pipe gives an error instead of a panic.
#[macro_export]
macro_rules! say {
    ($($text:tt)*) => {
        std::io::Write::write_fmt(&mut std::io::stdout(), format_args!("{}\n", format_args!($($text)*)))
    };
}

/// The items with commas between, or `none`.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(",") }
}

pub fn table<const N: usize>(headers: [&str; N], rows: impl Iterator<Item = [String; N]>) -> io::Result<()> {
    let mut out = tabwriter::TabWriter::new(io::stdout());
    writeln!(out, "{}", headers.join("\t"))?;
    for row in rows {
        writeln!(out, "{}", row.map(|cell| cell.escape_debug().to_string()).join("\t"))?;
    }
    out.flush()
}
