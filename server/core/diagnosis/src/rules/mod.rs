//! From facts to findings.

mod access;
mod clients;
mod ensemble;
mod hosts;
#[cfg(test)]
mod scenarios;
mod shape;
mod trend;
mod watches;

use std::collections::BTreeMap;

use crate::{Examined, Facts, Finding, Member, Report, Severity, Source, Unexamined};

const FORMAT_VERSION: u32 = 1;
const EVIDENCE_LINES: usize = 10;
const EVIDENCE_LINE_CHARS: usize = 400;

/// The fixed text of one kind of finding.
struct Rule {
    id: &'static str,
    summary: &'static str,
    consequence: &'static str,
    fix: &'static str,
}

#[derive(Default)]
struct Results {
    findings: Vec<Finding>,
    /// For each reason, the rules that it kept from running, each with the members concerned.
    skipped: BTreeMap<String, BTreeMap<&'static str, Vec<String>>>,
}

pub fn diagnose(facts: &Facts) -> Report {
    let mut results = Results::default();
    for check in [ensemble::check, hosts::check, clients::check, watches::check, shape::check, access::check] {
        check(facts, &mut results);
    }
    results.findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));

    let mut unexamined = facts.unexamined.clone();
    unexamined.extend(ensemble::unreached(facts));
    for member in &facts.members {
        if let Some(count) =
            member.samples.iter().map(|sample| sample.unlisted_sessions).max().filter(|count| *count > 0)
        {
            let what = format!("the least busy sessions on {}, {count} in all", member.name);
            unexamined.push(Unexamined::new(what, "a member lists only as many as its memory allows"));
        }
    }
    for (why, rules) in results.skipped {
        let mut by_members = BTreeMap::<_, Vec<_>>::new();
        rules.into_iter().for_each(|(id, members)| by_members.entry(members).or_default().push(id));
        for (members, ids) in by_members {
            let is_everywhere = members.is_empty() || members.len() == facts.members.len();
            let place = if is_everywhere { String::new() } else { format!(" on {}", members.join(", ")) };
            unexamined.push(Unexamined::new(ids.join(", ") + &place, &*why));
        }
    }
    let examined = Examined {
        members: serving(facts).map(|member| member.name.clone()).collect(),
        nodes: facts.nodes.len(),
        window_ms: facts.samples().map(|sample| sample.at_ms).max().unwrap_or(0),
    };
    Report { version: FORMAT_VERSION, examined, findings: results.findings, unexamined }
}

impl Results {
    /// Adds a finding, unless there is no evidence.
    fn add(&mut self, rule: &Rule, severity: Severity, evidence: impl IntoIterator<Item = String>) {
        let mut all = evidence.into_iter();
        let mut evidence: Vec<_> = all.by_ref().take(EVIDENCE_LINES).map(shortened).collect();
        if evidence.is_empty() {
            return;
        }
        evidence.extend(Some(all.count()).filter(|more| *more > 0).map(|more| format!("and {more} more")));
        let &Rule { id, summary, consequence, fix } = rule;
        self.findings.push(Finding { id, severity, summary, evidence, consequence, fix });
    }

    fn skip(&mut self, rule: &Rule, why: &str) {
        self.skipped.entry(why.into()).or_default().entry(rule.id).or_default();
    }

    /// Judges each member that served. One that cannot be judged is noted with the reason.
    fn each_member(&mut self, rule: &Rule, facts: &Facts, judge: impl Fn(&Member) -> Evidence) {
        let mut evidence = BTreeMap::<_, Vec<_>>::new();
        for member in serving(facts) {
            match judge(member) {
                Ok(found) => {
                    for (severity, line) in found {
                        evidence.entry(severity).or_default().push(format!("{}: {line}", member.name));
                    }
                }
                Err(why) => self.skipped.entry(why).or_default().entry(rule.id).or_default().push(member.name.clone()),
            }
        }
        if serving(facts).next().is_none() {
            self.skip(rule, NO_MEMBER);
        }
        evidence.into_iter().for_each(|(severity, lines)| self.add(rule, severity, lines));
    }
}

/// Lines of evidence, or why the rule could not be checked.
type Evidence = Result<Vec<(Severity, String)>, String>;

const NO_MEMBER: &str = "no member that serves could be watched";

fn serving(facts: &Facts) -> impl Iterator<Item = &Member> {
    facts.members.iter().filter(|member| !member.samples.is_empty())
}

/// Why a member did not give enough of `source`.
fn why_missing(member: &Member, source: Source) -> String {
    member.unavailable.get(&source).cloned().unwrap_or_else(|| "the member answered too few times in the window".into())
}

fn metric(member: &Member, name: &str) -> Result<f64, String> {
    member.metric(name).ok_or_else(|| match member.unavailable.get(&Source::Metrics) {
        Some(why) => why.clone(),
        None if member.is_quorate() => "the member's system does not report it".into(),
        None => "Apache ZooKeeper does not report it".into(),
    })
}

/// Sorts lines of evidence by the number that comes with each, and drops the numbers.
fn largest_first(weighed: impl IntoIterator<Item = (u64, String)>) -> impl Iterator<Item = String> {
    let mut weighed = Vec::from_iter(weighed);
    weighed.sort_by_key(|(weight, _)| std::cmp::Reverse(*weight));
    weighed.into_iter().map(|(_, line)| line)
}

/// A path may be a megabyte long. The middle is cut, since the finding's figures come at the end of the line.
fn shortened(line: String) -> String {
    let (length, half) = (line.chars().count(), EVIDENCE_LINE_CHARS / 2);
    if length <= EVIDENCE_LINE_CHARS {
        return line;
    }
    line.chars().take(half).chain("...".chars()).chain(line.chars().skip(length - half)).collect()
}
