//! How clients use watches.

use std::collections::BTreeSet;

use quorate_wire::path::is_within;

use super::clients::{describe, histories, trend};
use super::trend::Trend;
use super::{Evidence, Results, Rule, largest_first, why_missing};
use crate::facts::is_sequential;
use crate::{Facts, Member, Node, Sample, Severity, Source};

const HERD_WAITERS: usize = 3;
/// Members of a group also make ephemeral sequential nodes, and rightly watch their parent. Only names tell the two apart.
const LOCK_WORDS: [&str; 5] = ["lock", "latch", "leader", "elect", "mutex"];
const STORM_WATCHERS: f64 = 50.0;
const STORM_EVENTS_PER_SECOND: f64 = 500.0;
const LEAK_WATCHES: f64 = 1000.0;

const LOCK_HERD: Rule = Rule {
    id: "lock-herd",
    summary: "The waiters for a lock all watch its parent",
    consequence: "Each release wakes every waiter, and each lists the queue, so the work grows with the square of \
                  their number.",
    fix: "Have each waiter watch only the node before its own, as Curator's and kazoo's locks do.",
};
const WATCH_STORM: Rule = Rule {
    id: "watch-storm",
    summary: "Nodes that many clients watch change often",
    consequence: "Each change sends an event to every watcher, and each of them reads again at the same moment.",
    fix: "Change such nodes less often, in one multi, or split them so that a client watches only what it needs.",
};
const WATCH_LEAK: Rule = Rule {
    id: "watch-leak",
    summary: "The watches of some sessions only grow",
    consequence: "A watch that never fires takes memory until its session ends, and is sent again at each reconnection.",
    fix: "Do not watch paths that will never change, remove watches that are no longer wanted, or use one recursive \
          watch. Limit the tenant's watches.",
};

pub fn check(facts: &Facts, results: &mut Results) {
    // A lock's waiters are spread over the members, so this only notes which members could not be asked.
    results.each_member(&LOCK_HERD, facts, |member| {
        member.watches().map(|_| Vec::new()).ok_or_else(|| why_missing(member, Source::Watches))
    });
    let herds =
        facts.children_by_parent().into_iter().filter_map(|(parent, children)| lock_herd(facts, parent, &children));
    results.add(&LOCK_HERD, Severity::Warning, largest_first(herds));
    results.each_member(&WATCH_STORM, facts, storm);
    results.each_member(&WATCH_LEAK, facts, leaks);
}

fn lock_herd(facts: &Facts, parent: &str, children: &[(&str, &Node)]) -> Option<(u64, String)> {
    let queue = children.iter().filter(|(path, _)| is_sequential(path) && is_lock_path(path));
    let mut queue: Vec<_> = queue.filter_map(|(_, node)| Some((node.created_zxid, node.owner?))).collect();
    queue.sort_unstable();
    let waiters: BTreeSet<u64> = queue.iter().skip(1).map(|(_, owner)| *owner).collect();
    if waiters.len() < HERD_WAITERS {
        return None;
    }
    let (mut seen, mut inferred) = (0, 0);
    for member in &facts.members {
        let Some(sample) = member.samples.iter().rev().find(|sample| sample.watches.is_some()) else { continue };
        let watches = sample.watches.as_ref()?;
        let of_parent = watches.by_path.get(parent).into_iter().flat_map(|watchers| &watchers.of_children);
        seen += of_parent.filter(|session| waiters.contains(session)).count();

        // Apache does not list watches on children. A waiter that watches no node of the queue presumably has one.
        let in_queue = watches.by_path.range(format!("{parent}/")..).take_while(|(path, _)| is_within(path, parent));
        let watching_queue: BTreeSet<_> = in_queue.flat_map(|(_, watchers)| &watchers.of_node).collect();
        let waiting: BTreeSet<_> =
            queue[1..].iter().filter(|(created, _)| *created <= sample.zxid).map(|(_, id)| id).collect();
        let here = sample.sessions.iter().flatten().map(|session| &session.id);
        let unseen = here.filter(|id| waiting.contains(id) && !watching_queue.contains(id)).count();
        inferred += unseen.min(watches.unlisted as usize);
    }
    let (herd, all) = (seen + inferred, waiters.len());
    let how = if inferred > 0 { "watch no node of the queue, so presumably the parent" } else { "watch the parent" };
    (herd >= HERD_WAITERS && herd * 2 > all).then(|| (herd as u64, format!("{parent}: {herd} of {all} waiters {how}")))
}

fn is_lock_path(path: &str) -> bool {
    let path = path.to_lowercase();
    let mut words = path.split(|c: char| !c.is_alphabetic());
    words.any(|word| LOCK_WORDS.iter().any(|lock| word.starts_with(lock)))
}

fn storm(member: &Member) -> Evidence {
    let total = |prefix: &str| {
        let of = |sample: &Sample, kind| sample.metric(&format!("{prefix}_node_{kind}_watch_count"));
        Trend::of(member, |sample| {
            ["created", "deleted", "changed", "children"].map(|kind| of(sample, kind)).into_iter().sum()
        })
    };
    let (events, changes) = total("sum").zip(total("cnt")).ok_or_else(|| why_missing(member, Source::Metrics))?;
    let watchers = events.gain() / changes.gain().max(1.0);
    if !events.sustains(STORM_EVENTS_PER_SECOND) || watchers < STORM_WATCHERS {
        return Ok(Vec::new());
    }
    let paths = member.watches().into_iter().flat_map(|watches| &watches.by_path).filter_map(|(path, watchers)| {
        let count = watchers.of_node.len().max(watchers.of_children.len());
        (count as f64 >= STORM_WATCHERS / 2.0).then(|| (count as u64, format!("{path} has {count} watchers")))
    });
    let overall = format!("{:.0} events a second, {watchers:.0} for each change", events.rate());
    Ok([overall].into_iter().chain(largest_first(paths)).map(|line| (Severity::Warning, line)).collect())
}

fn leaks(member: &Member) -> Evidence {
    let histories = histories(member)?;
    let is_counted = histories.values().flatten().any(|(_, session)| session.watches.is_some());
    if let Some(why) = member.unavailable.get(&Source::Watches).filter(|_| !is_counted) {
        return Err(why.clone());
    }
    let leaks = histories.values().filter_map(|history| {
        let watches = trend(history, |session| session.watches)?;
        let (who, from, to) = (describe(history[0].1), watches.first(), watches.last());
        let line = format!("{who} went from {from} to {to} watches in {:.0} s", watches.seconds());
        (watches.least_gain() > 0.0 && to >= LEAK_WATCHES).then_some((to as u64, line))
    });
    Ok(largest_first(leaks).map(|line| (Severity::Warning, line)).collect())
}
