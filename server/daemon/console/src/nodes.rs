//! One node, with a page of its children.

use std::collections::BinaryHeap;

use quorate_member::{NodeContents, NodeInfo, Shared};
use quorate_tree::Kind;
use quorate_wire::{Acl, Stat, path};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::copy_limit::CopyLimit;
use crate::failure::Failure;
use crate::text::{Data, MAX_PATH_BYTES, clip};
use crate::viewer::Viewer;

const PAGE: usize = 100;
const MAX_DATA_BYTES: usize = 64 << 10;
const MAX_ACL_ENTRIES: usize = 100;

#[derive(Deserialize)]
pub struct Query {
    path: Option<String>,
    /// Only children whose names hold this.
    #[serde(default)]
    filter: String,
    /// Only children whose names sort after this.
    #[serde(default)]
    after: String,
}

pub fn view(shared: &Shared, viewer: &Viewer, query: Query) -> Result<Value, Failure> {
    let path = query.path.unwrap_or_else(|| viewer.principal.home(&shared.access()).to_owned());
    if !path::is_valid(&path) {
        return Err(Failure::no_path());
    }
    let NodeContents { info: NodeInfo { stat, kind, .. }, data, acl, children } =
        shared.read_node(&viewer.principal, &path)?;
    let data = data.map(|data| Data::new(&data, MAX_DATA_BYTES));

    let mut limit = CopyLimit::new(shared, &children);
    let page = Page::of(children.view.names().take_while(|_| limit.allows_step()), &query.filter, &query.after);
    limit.finish()?;
    let rows: Vec<_> = page.names.iter().map(|name| child(shared, viewer, &path, name)).collect();
    let more = page.before + page.names.len() < page.matching;
    Ok(json!({
        "path": path,
        "kind": kind_name(kind),
        "ttlMs": if let Kind::Ttl { ttl_ms } = kind { Some(ttl_ms) } else { None },
        "data": data,
        "stat": stat_fields(&stat),
        "acl": acl.iter().take(MAX_ACL_ENTRIES).map(acl_entry).collect::<Value>(),
        "aclEntries": acl.len(),
        "children": rows,
        "matching": page.matching,
        "before": page.before,
        "next": page.names.last().filter(|_| more).map(|name| cursor(name)),
    }))
}

/// The first names after a given one, found in one pass and with memory for one page.
#[derive(Debug, PartialEq)]
struct Page<'a> {
    names: Vec<&'a str>,
    matching: usize,
    before: usize,
}

impl<'a> Page<'a> {
    fn of(names: impl Iterator<Item = &'a str>, filter: &str, after: &str) -> Self {
        let (mut least, mut matching, mut before) = (BinaryHeap::new(), 0, 0);
        for name in names.filter(|name| name.contains(filter)) {
            matching += 1;
            if name <= after {
                before += 1;
            } else if least.len() < PAGE {
                least.push(name);
            } else if let Some(mut greatest) = least.peek_mut().filter(|greatest| name < **greatest) {
                *greatest = name;
            }
        }
        Self { names: least.into_sorted_vec(), matching, before }
    }
}

/// The `after` parameter of the next page. A name too long for a link is cut, and skips all names with that prefix.
fn cursor(name: &str) -> String {
    match name.floor_char_boundary(MAX_PATH_BYTES) {
        end if end == name.len() => name.to_owned(),
        end => format!("{}{}", &name[..end], char::MAX),
    }
}

/// A listing reveals its names, and the rest needs permission on the child.
fn child(shared: &Shared, viewer: &Viewer, parent: &str, name: &str) -> Value {
    let path = path::join(parent, name);
    let name = clip(name, MAX_PATH_BYTES);
    match shared.read_node_info(&viewer.principal, &path).ok() {
        None => json!({"name": name}),
        Some(node) => json!({
            "name": name,
            "kind": kind_name(node.kind),
            "bytes": node.stat.data_length,
            "children": node.stat.num_children,
            "mtime": node.stat.mtime,
        }),
    }
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Persistent => "persistent",
        Kind::Ephemeral(_) => "ephemeral",
        Kind::Container => "container",
        Kind::Ttl { .. } => "TTL",
    }
}

/// 64-bit numbers go as text, since JavaScript would round them.
fn stat_fields(stat: &Stat) -> Value {
    json!({
        "czxid": format!("{:#x}", stat.czxid),
        "mzxid": format!("{:#x}", stat.mzxid),
        "pzxid": format!("{:#x}", stat.pzxid),
        "ctime": stat.ctime,
        "mtime": stat.mtime,
        "version": stat.version,
        "cversion": stat.cversion,
        "aversion": stat.aversion,
        "ephemeralOwner": stat.ephemeral_owner.to_string(),
        "dataLength": stat.data_length,
        "numChildren": stat.num_children,
    })
}

fn acl_entry(entry: &Acl) -> Value {
    json!({"scheme": entry.scheme, "id": clip(&entry.id, MAX_PATH_BYTES), "perms": entry.perms.0})
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::seq::SliceRandom;

    use super::*;

    #[test]
    fn paging_yields_each_matching_name_once_and_in_order() {
        let mut names: Vec<String> = (0..1_000).map(|number| number.to_string()).collect();
        names.shuffle(&mut rand::rngs::StdRng::seed_from_u64(1));
        for filter in ["", "7", "none"] {
            let mut expected: Vec<&str> =
                names.iter().map(String::as_str).filter(|name| name.contains(filter)).collect();
            expected.sort_unstable();
            let mut after = String::new();
            for (index, chunk) in expected.chunks(PAGE).chain([&[][..]]).enumerate() {
                let page = Page::of(names.iter().map(String::as_str), filter, &after);
                let before = expected.len().min(index * PAGE);
                assert_eq!(page, Page { names: chunk.to_vec(), matching: expected.len(), before });
                after = chunk.last().map_or(after, |name| cursor(name));
            }
        }
    }

    #[test]
    fn paging_gets_past_a_name_that_is_too_long_for_a_link() {
        let long = "é".repeat(MAX_PATH_BYTES);
        assert_eq!(Page::of([long.as_str(), "ü"].into_iter(), "", &cursor(&long)).names, ["ü"]);
    }
}
