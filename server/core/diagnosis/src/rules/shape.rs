//! The shape of the tree.

use super::trend::Trend;
use super::{NO_MEMBER, Results, Rule, largest_first, serving};
use crate::report::counted;
use crate::{Facts, Node, Severity};

const ADVISED_BYTES: u64 = 1024;
const MAX_BYTES: u64 = 2048;
const MAX_DEPTH: usize = 6;
const MAX_SEQUENTIAL_CHILDREN: u64 = 1000;
const MAX_CHILDREN: u64 = 10_000;
const SEQUENCE_NUMBERS: u64 = i32::MAX as u64;
/// In each third of the window. Locks that come and go move the count by less.
const STEADY_GROWTH_NODES: f64 = 5.0;

const LARGE_VALUE: Rule = Rule {
    id: "large-value",
    summary: "Nodes hold large values",
    consequence: "Every member keeps each value in memory, and logs it whole at each change. Large ones slow \
                  everyone's writes, and lengthen snapshots and recovery.",
    fix: "Keep the data in a database or an object store, and only its address and version here: at most 1 KiB.",
};
const DEEP_PATH: Rule = Rule {
    id: "deep-path",
    summary: "Paths are deeper than 6 levels",
    consequence: "Deep trees usually hold a data model, which clients can only read with many requests.",
    fix: "Flatten them to /TEAM/APPLICATION/PURPOSE/NAME or the like.",
};
const PERSISTENT_REGISTRATION: Rule = Rule {
    id: "persistent-registration",
    summary: "Persistent nodes sit among ephemeral registrations",
    consequence: "They outlive the process that made them, so clients go on calling a dead instance, or wait for a \
                  lock that nobody holds.",
    fix: "Delete them, and make whoever registers create ephemeral nodes. Keep settings under another parent.",
};
const SEQUENTIAL_PILE: Rule = Rule {
    id: "sequential-pile",
    summary: "Sequential nodes are piling up",
    consequence: "Each listing of the parent returns them all, until it no longer fits a client's buffer and the \
                  pile cannot even be listed to be deleted.",
    fix: "Delete each node once it is used, or give it a TTL. Move a queue to a message broker.",
};
const SEQUENCE_RUNNING_OUT: Rule = Rule {
    id: "sequence-running-out",
    summary: "Parents are running out of sequence numbers",
    consequence: "At 2147483647 quorate refuses their sequential creates, so their locks, elections and queues stop. \
                  Apache repeats that number, and a lock gets two holders.",
    fix: "While the parent is empty, delete it and create it again, or move its clients to a new path.",
};
const CROWDED_PARENT: Rule = Rule {
    id: "crowded-parent",
    summary: "Nodes have more than 10,000 children",
    consequence: "A listing is one reply, which keeps a member busy and which Java's client refuses beyond 1 MiB.",
    fix: "Delete those that are not needed, and spread the rest over several parents.",
};
const GROWING_TREE: Rule = Rule {
    id: "growing-tree",
    summary: "The number of nodes keeps growing",
    consequence: "The whole tree lives in every member's memory, and all members run out of it together.",
    fix: "Make the writer delete what it creates, or use ephemeral, container or TTL nodes. Limit its tenant's nodes.",
};

pub fn check(facts: &Facts, results: &mut Results) {
    let nodes_where = |holds: fn(&Node) -> bool, weight: fn(&Node) -> u64, unit: &str| {
        let found = facts.nodes.iter().filter(|(_, node)| holds(node));
        largest_first(Vec::from_iter(
            found.map(|(path, node)| (weight(node), format!("{path} has {} {unit}", weight(node)))),
        ))
    };
    results.add(
        &LARGE_VALUE,
        Severity::Warning,
        nodes_where(|node| node.bytes > MAX_BYTES, |node| node.bytes, "bytes"),
    );
    let is_above_advised = |node: &Node| node.bytes > ADVISED_BYTES && node.bytes <= MAX_BYTES;
    results.add(&LARGE_VALUE, Severity::Advice, nodes_where(is_above_advised, |node| node.bytes, "bytes"));
    let piles = nodes_where(is_pile, |node| node.sequential_children, "sequential children");
    results.add(&SEQUENTIAL_PILE, Severity::Warning, piles);
    let crowds = nodes_where(|node| node.children > MAX_CHILDREN && !is_pile(node), |node| node.children, "children");
    results.add(&CROWDED_PARENT, Severity::Warning, crowds);

    let depths = facts.nodes.keys().map(|path| (path.matches('/').count(), path));
    let deep = depths.filter(|(depth, _)| *depth > MAX_DEPTH);
    let deep = deep.map(|(depth, path)| (depth as u64, format!("{path} is {depth} levels deep")));
    results.add(&DEEP_PATH, Severity::Advice, largest_first(deep));

    results.add(
        &PERSISTENT_REGISTRATION,
        Severity::Warning,
        facts.children_by_parent().values().flat_map(|all| persistent_among_ephemeral(all)),
    );
    growth(facts, results);
    sequence_numbers(facts, results);
}

fn is_pile(node: &Node) -> bool {
    node.sequential_children >= MAX_SEQUENTIAL_CHILDREN
}

/// A parent holds registrations if most of its children are ephemeral. A child that has had children is not one.
fn persistent_among_ephemeral(children: &[(&str, &Node)]) -> Vec<String> {
    let ephemeral = children.iter().filter(|(_, node)| node.owner.is_some()).count();
    let is_registry = ephemeral * 2 > children.len();
    let persistent =
        children.iter().filter(|(_, node)| is_registry && node.owner.is_none() && node.children_created == 0);
    persistent.map(|(path, _)| format!("{path} is persistent, and {ephemeral} of its siblings are ephemeral")).collect()
}

fn sequence_numbers(facts: &Facts, results: &mut Results) {
    let percent = |node: &Node| node.children_created * 100 / SEQUENCE_NUMBERS;
    // An empty parent may be a lock that nobody holds just now.
    let may_use_numbers = |node: &Node| node.children == 0 || node.sequential_children > 0;
    for (severity, range) in [(Severity::Serious, 95..=100), (Severity::Warning, 50..=94)] {
        let low = facts.nodes.iter().filter(|(_, node)| may_use_numbers(node) && range.contains(&percent(node)));
        let low = low.map(|(path, node)| {
            let left = SEQUENCE_NUMBERS - node.children_created;
            (node.children_created, format!("{path} has used {}%, and has {left} left", percent(node)))
        });
        results.add(&SEQUENCE_RUNNING_OUT, severity, largest_first(low));
    }
}

fn growth(facts: &Facts, results: &mut Results) {
    let trend =
        serving(facts).find_map(|member| Some((member, Trend::of(member, |sample| Some(sample.nodes as f64))?)));
    let Some((member, trend)) = trend else { return results.skip(&GROWING_TREE, NO_MEMBER) };
    if trend.least_gain() < STEADY_GROWTH_NODES {
        return;
    }
    let parents = facts.children_by_parent().into_iter().filter_map(|(parent, children)| {
        let new = children.iter().filter(|(_, node)| node.created_zxid > member.samples[0].zxid).count();
        (new > 0).then(|| (new as u64, format!("{parent} has gained at least {}", counted(new, "node"))))
    });
    let overall = format!("from {} to {} nodes in {:.0} s", trend.first(), trend.last(), trend.seconds());
    results.add(&GROWING_TREE, Severity::Warning, [overall].into_iter().chain(largest_first(parents)));
}
