//! Standard output is for results, and standard error for remarks. Only [`bytes`] can garble a terminal.

use std::io::{ErrorKind, Write};

use anyhow::Context;
use serde_json::Value;

use crate::text::{printable_json, printable_lines};
use crate::{Exit, printable};

pub fn bytes(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = std::io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Exit::ClosedPipe.because("the output was closed")),
        other => other.context("cannot write the output"),
    }
}

pub fn line(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    bytes((printable_lines(text) + "\n").as_bytes())
}

pub fn remark(text: impl AsRef<[u8]>) {
    _ = writeln!(std::io::stderr(), "{}", printable_lines(text));
}

pub fn json(value: &Value) -> anyhow::Result<()> {
    bytes(printable_json(&format!("{value:#}\n")).as_bytes())
}

/// One of a stream of values.
pub fn json_line(value: &Value) -> anyhow::Result<()> {
    bytes(printable_json(&format!("{value}\n")).as_bytes())
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> anyhow::Result<()> {
    bytes(aligned(rows)?.as_bytes())
}

/// What [`table`] prints: one line for each row.
pub fn aligned<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> anyhow::Result<String> {
    let mut aligned = tabwriter::TabWriter::new(Vec::new()).minwidth(0);
    for row in rows {
        writeln!(aligned, "{}", row.map(printable).join("\t"))?;
    }
    let aligned = String::from_utf8(aligned.into_inner()?)?;
    Ok(aligned.lines().flat_map(|line| [line.trim_end(), "\n"]).collect())
}

/// For a table's cell.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}
