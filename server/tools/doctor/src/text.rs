//! A report as text for a terminal.

use std::fmt;

use quorate_diagnosis::{Examined, Finding, Report, Severity, Unexamined, counted};
use quorate_shell::printable;

pub struct Text<'a>(pub &'a Report);

impl fmt::Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(report) = self;
        for Finding { id, severity, summary, evidence, consequence, fix } in &report.findings {
            writeln!(out, "{}: {summary} [{id}]", format!("{severity:?}").to_uppercase())?;
            evidence.iter().try_for_each(|line| writeln!(out, "    {}", printable(line)))?;
            writeln!(out, "  Consequence: {consequence}\n  Fix: {fix}\n")?;
        }
        if !report.unexamined.is_empty() {
            writeln!(out, "Not examined:")?;
            for Unexamined { what, why } in &report.unexamined {
                writeln!(out, "  {}\n    {}", printable(what), printable(why))?;
            }
            writeln!(out)?;
        }
        let count = |severity| report.findings.iter().filter(|finding| finding.severity == severity).count();
        let Examined { members, nodes, window_ms } = &report.examined;
        let (members, nodes) = (counted(members.len(), "member"), counted(*nodes, "node"));
        write!(out, "Watched {members} for {:.0} s and visited {nodes}: ", *window_ms as f64 / 1e3)?;
        if report.findings.is_empty() {
            return writeln!(out, "no findings.");
        }
        let warnings = counted(count(Severity::Warning), "warning");
        writeln!(out, "{} serious, {warnings}, {} advice.", count(Severity::Serious), count(Severity::Advice))
    }
}

#[cfg(test)]
mod tests {
    use quorate_diagnosis::{Facts, Node, diagnose};

    use super::*;

    #[test]
    fn a_path_cannot_garble_a_terminal() {
        let nodes = [("/\x1b[2Jx".to_owned(), Node { bytes: 5000, ..Node::default() })].into();
        let text = Text(&diagnose(&Facts { nodes, ..Facts::default() })).to_string();
        assert!(!text.contains('\x1b') && text.contains("x has 5000 bytes"), "{text}");
    }
}
