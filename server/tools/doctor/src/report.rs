//! What the doctor says, as JSON or as text.

use std::fmt;

use quorate_shell::printable;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Of this format.
    pub version: u32,
    pub examined: Examined,
    /// The most severe first.
    pub findings: Vec<Finding>,
    pub unexamined: Vec<Unexamined>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Examined {
    pub members: Vec<String>,
    pub nodes: usize,
    pub window_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub id: &'static str,
    pub severity: Severity,
    pub summary: &'static str,
    /// It holds clients' paths, so it must be shown as text.
    pub evidence: Vec<String>,
    pub consequence: &'static str,
    pub fix: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    /// Against good practice
    Advice,
    /// It will hurt as the ensemble's use grows
    Warning,
    /// It threatens service now
    Serious,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Unexamined {
    pub what: String,
    pub why: String,
}

impl Unexamined {
    pub fn new(what: impl Into<String>, why: impl Into<String>) -> Self {
        Self { what: what.into(), why: why.into() }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { id, severity, summary, evidence, consequence, fix } in &self.findings {
            writeln!(out, "{}: {summary} [{id}]", format!("{severity:?}").to_uppercase())?;
            evidence.iter().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
            writeln!(out, "  Consequence: {consequence}\n  Fix: {fix}\n")?;
        }
        if !self.unexamined.is_empty() {
            writeln!(out, "Not examined:")?;
            for Unexamined { what, why } in &self.unexamined {
                writeln!(out, "  {}\n    {}", printable(what), printable(why))?;
            }
            writeln!(out)?;
        }
        let count = |severity| self.findings.iter().filter(|finding| finding.severity == severity).count();
        let Examined { members, nodes, window_ms } = &self.examined;
        let (members, nodes) = (counted(members.len(), "member"), counted(*nodes, "node"));
        write!(out, "Watched {members} for {:.0} s and visited {nodes}: ", *window_ms as f64 / 1e3)?;
        if self.findings.is_empty() {
            return writeln!(out, "no findings.");
        }
        let warnings = counted(count(Severity::Warning), "warning");
        writeln!(out, "{} serious, {warnings}, {} advice.", count(Severity::Serious), count(Severity::Advice))
    }
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
