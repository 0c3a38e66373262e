//! Shows an answer, and says what it leaves out.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use quorate_admin::{History, NodeValue, PathChange, Period};
use quorate_shell::output::{self, or_dash};
use quorate_shell::{Exit, printable};
use serde_json::json;

use crate::Options;

impl Options {
    /// Prints the changes, and then fails as [`Exit::Degraded`] if there may be others in the range that was asked for.
    /// `source` is what to call the log, such as `retained log`.
    pub fn report(&self, history: &History, source: &str) -> anyhow::Result<()> {
        if self.json {
            output::json(&to_json(history)?)?;
        } else {
            self.show(history, source)?;
        }
        if history.complete {
            return Ok(());
        }
        let covered = describe(&history.covered);
        Err(Exit::Degraded.because(format!("changes may be missing: the {source} covers only the time {covered}")))
    }

    fn show(&self, history: &History, source: &str) -> anyhow::Result<()> {
        if history.omitted > 0 {
            output::remark(format!("{} earlier changes are left out; raise --limit to see them.", history.omitted));
        } else if history.after.0 > 0 && history.covered.is_empty() {
            output::remark(format!("The {source} begins after {}.", history.after));
        } else if history.after.0 > 0 && history.complete {
            output::remark(format!("The {source} covers the time {}.", describe(&history.covered)));
        }
        if history.changes.is_empty() {
            let when = if self.since.or(self.until).is_some() { " in that time" } else { "" };
            return output::line(format!("The {source} holds no change to {}{when}.", printable(&self.path)));
        }
        let header = ["TIME", "ZXID", "OPERATION", "PATH", "IDENTITY", "ADDRESS", "SESSION"].map(str::to_owned);
        let table = output::aligned([header].into_iter().chain(history.changes.iter().map(row)))?;
        let mut lines = table.lines();
        output::line(lines.next().unwrap_or_default())?;
        // Values get lines of their own, since one long value would push a column off the screen.
        for (line, change) in lines.zip(&history.changes) {
            output::line(line)?;
            for (label, value) in [("before:", &change.before), ("after: ", &change.after)] {
                value.iter().try_for_each(|value| output::line(format!("  {label} {}", to_text(value))))?;
            }
        }
        Ok(())
    }
}

fn row(change: &PathChange) -> [String; 7] {
    let [identity, address, session] =
        [&change.identity, &change.address, &change.session].map(|cell| or_dash(cell.as_ref()));
    let PathChange { time, zxid, operation, path, .. } = change;
    [time.clone(), zxid.to_string(), operation.clone(), path.clone(), identity, address, session]
}

fn describe(covered: &[Period]) -> String {
    let period = |Period { from, to }: &Period| format!("from {} to {to}", from.as_deref().unwrap_or("the founding"));
    covered.iter().map(period).collect::<Vec<_>>().join(", and ")
}

fn decode(base64: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(base64).unwrap_or_default()
}

/// In quotes, so that no value can pass for a remark.
fn to_text(value: &NodeValue) -> String {
    let NodeValue::Known { bytes, base64, truncated } = value else { return "unknown".to_owned() };
    let data = decode(base64);
    let rest = if *truncated { format!(" (the first {} of {bytes} bytes)", data.len()) } else { String::new() };
    format!("\"{}\"{rest}", printable(data))
}

/// Each value also gets its `text`, as in `get --json`.
fn to_json(history: &History) -> anyhow::Result<serde_json::Value> {
    let mut json = serde_json::to_value(history)?;
    for (index, change) in history.changes.iter().enumerate() {
        for (key, value) in [("before", &change.before), ("after", &change.after)] {
            if let Some(NodeValue::Known { base64, .. }) = value {
                json["changes"][index][key]["text"] = json!(String::from_utf8(decode(base64)).ok());
            }
        }
    }
    Ok(json)
}
