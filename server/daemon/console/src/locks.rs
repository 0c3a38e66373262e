//! Locks, recognised by how Curator and kazoo name their contenders' nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use quorate_member::Shared;
use quorate_wire::path;
use quorate_wire::path::is_within;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::copy_limit::CopyLimit;
use crate::ephemerals::{self, Ephemeral};
use crate::failure::Failure;
use crate::text::{Data, clip};
use crate::viewer::Viewer;

const MAX_LOCKS: usize = 100;
const MAX_CONTENDERS: usize = 20;
const MAX_LABEL_BYTES: usize = 128;
const MAX_NAME_BYTES: usize = 256;
const SEQUENCE_DIGITS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Mode {
    Exclusive,
    Shared,
}

/// What stands before the sequence number.
const MARKERS: [(&str, &str, Mode); 6] = [
    ("__lock__", "kazoo lock", Mode::Exclusive),
    ("__rlock__", "kazoo lock", Mode::Shared),
    ("lock-", "Curator mutex", Mode::Exclusive),
    ("__WRIT__", "Curator read-write lock", Mode::Exclusive),
    ("__READ__", "Curator read-write lock", Mode::Shared),
    ("latch-", "Curator leader latch", Mode::Exclusive),
];

#[derive(Deserialize)]
pub struct Query {
    #[serde(default)]
    filter: String,
}

struct Lock<'a> {
    recipe: &'static str,
    queue: Queue,
    first: Vec<(Ephemeral<'a>, Mode, bool)>,
}

#[derive(Default)]
struct Queue {
    holders: usize,
    waiters: usize,
    has_exclusive: bool,
}

impl Queue {
    /// Returns whether the new contender holds the lock.
    fn join(&mut self, mode: Mode) -> bool {
        let holds = if mode == Mode::Shared { !self.has_exclusive } else { self.holders == 0 };
        self.has_exclusive |= mode == Mode::Exclusive;
        *if holds { &mut self.holders } else { &mut self.waiters } += 1;
        holds
    }
}

fn recognise(name: &str) -> Option<(&'static str, Mode)> {
    let (stem, digits) = name.split_at_checked(name.len().checked_sub(SEQUENCE_DIGITS)?)?;
    // A counter that has wrapped is written with a minus sign.
    let stems = [stem, stem.strip_suffix('-').unwrap_or(stem)];
    let (_, recipe, mode) = MARKERS.into_iter().find(|(marker, ..)| stems.iter().any(|stem| stem.ends_with(marker)))?;
    let digits = digits.strip_prefix('-').unwrap_or(digits);
    digits.bytes().all(|byte| byte.is_ascii_digit()).then_some((recipe, mode))
}

/// The most contended come first.
pub fn view(shared: &Shared, viewer: &Viewer, query: Query) -> Result<Value, Failure> {
    let tree = shared.view();
    let limit = CopyLimit::new(shared, &tree);
    let wanted = |path: &str| {
        path::split(path).is_some_and(|(parent, name)| recognise(name).is_some() && parent.contains(&query.filter))
    };
    // The walk is depth first, so only the locks above the present node can gain contenders.
    let (mut open, mut shown, mut total) = (Vec::<(String, Lock<'_>)>::new(), BTreeMap::new(), 0);
    let mut close = |(path, lock): (String, _)| {
        let Lock { queue: Queue { waiters, .. }, .. } = lock;
        total += 1;
        shown.insert((Reverse(waiters), path), lock);
        if shown.len() > MAX_LOCKS {
            shown.pop_last();
        }
    };
    ephemerals::visit(&tree.view, limit, shared, viewer, wanted, |path, ephemeral| {
        let Some((parent, (recipe, mode))) = path::parent(path).zip(recognise(ephemeral.node.name)) else { return };
        while let Some(left) = open.pop_if(|(above, _)| !is_within(parent, above)) {
            close(left);
        }
        if open.last().is_none_or(|(last, _)| last != parent) {
            open.push((parent.into(), Lock { recipe, queue: Queue::default(), first: Vec::new() }));
        }
        let (_, lock) = open.last_mut().expect("one was just opened");
        let holds = lock.queue.join(mode);
        if lock.first.len() < MAX_CONTENDERS {
            lock.first.push((ephemeral, mode, holds));
        }
    })?;
    open.into_iter().for_each(close);
    let shown = shown.iter().map(|((_, path), lock)| {
        let contenders: Value = lock.first.iter().map(contender).collect();
        let Queue { holders, waiters, .. } = lock.queue;
        json!({"path": path, "recipe": lock.recipe, "holders": holders, "waiters": waiters, "contenders": contenders})
    });
    Ok(json!({"total": total, "locks": shown.collect::<Value>()}))
}

fn contender((Ephemeral { node, session, readable }, mode, holds): &(Ephemeral<'_>, Mode, bool)) -> Value {
    let mut row = json!({"name": clip(node.name, MAX_NAME_BYTES), "mode": mode, "holds": holds});
    if *readable {
        row["session"] = session.to_string().into();
        row["ctime"] = node.history.ctime.into();
        // Curator writes its host's address there, and kazoo the identifier that it was given.
        row["label"] = json!(node.data.map(|data| Data::new(data, MAX_LABEL_BYTES)));
    }
    row
}

#[cfg(test)]
mod tests {
    use super::Mode::{Exclusive, Shared};
    use super::*;

    #[test]
    fn a_contender_has_a_marker_and_a_sequence_number() {
        for (name, mode) in [
            ("9f2c__lock__0000000001", Some(Exclusive)),
            ("9f2c__rlock__0000000001", Some(Shared)),
            ("_c_1b-77-lock-0000000001", Some(Exclusive)),
            ("_c_1b-77-lock--2147483648", Some(Exclusive)),
            ("_c_1b-77-lock--000000001", Some(Exclusive)),
            ("_c_1b-77-__READ__0000000001", Some(Shared)),
            ("member-0000000001", None),
            ("lock-1", None),
            ("lock-abcdefghij", None),
            ("世界世界", None),
        ] {
            assert_eq!(recognise(name).map(|(_, mode)| mode), mode, "{name}");
        }
    }

    #[test]
    fn readers_share_until_a_writer_queues() {
        let holds = |modes: [Mode; 4]| {
            let mut queue = Queue::default();
            modes.map(|mode| queue.join(mode))
        };
        assert_eq!(holds([Shared, Shared, Exclusive, Shared]), [true, true, false, false]);
        assert_eq!(holds([Exclusive, Shared, Exclusive, Shared]), [true, false, false, false]);
    }
}
