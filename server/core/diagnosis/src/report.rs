//! The result of a diagnosis. Its JSON is what `quorate doctor --json` prints.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The version of this format.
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
    /// It holds paths that clients chose, so escape it before it reaches a terminal or a page.
    pub evidence: Vec<String>,
    pub consequence: &'static str,
    pub fix: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    /// Against good practice.
    Advice,
    /// It will hurt as the ensemble's use grows.
    Warning,
    /// It threatens service now.
    Serious,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unexamined {
    pub what: String,
    pub why: String,
}

impl Unexamined {
    pub fn new(what: impl Into<String>, why: impl Into<String>) -> Self {
        Self { what: what.into(), why: why.into() }
    }
}

/// Such as `1 node` or `2 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
