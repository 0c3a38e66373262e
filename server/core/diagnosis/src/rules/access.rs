//! Who owns and who may change what.

use std::collections::BTreeSet;

use quorate_wire::path::{ancestors, is_within, parent};

use super::{Results, Rule};
use crate::{Facts, Rights, Severity};

const UNOWNED_ROOT: Rule = Rule {
    id: "unowned-root",
    summary: "No tenant owns these paths",
    consequence: "Nothing limits what is stored there, and nobody can be asked about it.",
    fix: "Declare a tenant that adopts each, or delete it.",
};
const WORLD_WRITABLE: Rule = Rule {
    id: "world-writable",
    summary: "Any client can change these nodes",
    consequence: "One mistaken command or stray client can overwrite them, or delete another's lock.",
    fix: "Give the application a tenant, or credentials and an ACL that names them.",
};
const OPEN_CHILD: Rule = Rule {
    id: "open-child",
    summary: "Children are more open than their parents",
    consequence: "ACLs are not inherited, so the parent's does not protect them from a client that knows their path.",
    fix: "Set their ACL, and make the client that creates them pass one (in Curator, an ACLProvider).",
};

pub fn check(facts: &Facts, results: &mut Results) {
    let roots: BTreeSet<&str> = match facts.samples().filter_map(|sample| sample.tenant_roots.as_ref()).last() {
        Some(roots) => roots.iter().map(String::as_str).collect(),
        None if may_have_tenants(facts) => {
            let why = "they depend on the tenants' roots, which only a superuser is told";
            return [UNOWNED_ROOT, WORLD_WRITABLE, OPEN_CHILD].iter().for_each(|rule| results.skip(rule, why));
        }
        None => BTreeSet::new(),
    };
    let is_owned = |path: &str| ancestors(path).any(|above| roots.contains(above));
    let leads_to_root = |path: &str| path == "/" || roots.iter().any(|root| is_within(root, path));
    // A tenant's boundary protects its nodes whatever their ACL. `/` is open on every new ensemble.
    let exposed: Vec<_> = facts.nodes.iter().filter(|(path, _)| !is_owned(path) && !leads_to_root(path)).collect();

    if roots.is_empty() {
        results.skip(&UNOWNED_ROOT, "the ensemble has no tenants, so no path has an owner");
    } else {
        let tops = exposed.iter().filter(|(path, _)| parent(path).is_some_and(leads_to_root));
        results.add(&UNOWNED_ROOT, Severity::Warning, tops.map(|(path, _)| path.to_string()));
    }

    let writable = exposed.iter().filter(|(_, node)| node.world.beyond(Rights::READ).is_some());
    let writable = writable.map(|(path, node)| format!("{path} lets anyone {}", node.world));
    results.add(&WORLD_WRITABLE, Severity::Warning, writable);

    let more_open = exposed.iter().filter_map(|(path, node)| {
        let more = node.world.beyond(facts.nodes.get(parent(path)?)?.world)?;
        Some(format!("{path} lets anyone {more}, which its parent does not"))
    });
    results.add(&OPEN_CHILD, Severity::Warning, more_open);
}

fn may_have_tenants(facts: &Facts) -> bool {
    facts.samples().last().is_some_and(|sample| sample.is_quorate && sample.metric("quorate_tenants") != Some(0.0))
}
