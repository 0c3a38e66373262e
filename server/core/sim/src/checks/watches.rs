//! A client gets exactly the events that its watches call for, in order, each before any reply that reveals its change.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use quorate_wire::keeper::KeeperRead;
use quorate_wire::{AddWatchMode, EventType, Notification, Read, Request, SetWatches};
use quorate_zab::Zxid;

use super::{CheckResult, ensure, fail};
use crate::model::{Model, NodeEvent};

/// The watches that one session believes that it has.
#[derive(Default)]
pub struct Watches {
    /// Each with whether its node existed.
    data: BTreeMap<String, bool>,
    child: BTreeSet<String>,
    persistent: BTreeSet<String>,
    recursive: BTreeSet<String>,
    /// How many of the model's events this connection is past. `None` until its first reply.
    passed: Option<usize>,
    /// The model's events that a watch has matched, and whose notifications have yet to come.
    due: VecDeque<usize>,
    /// Events for changes that were missed between two connections.
    caught_up: Vec<(EventType, String)>,
}

impl Watches {
    /// Begins a connection, and returns its first request.
    pub fn restore(&mut self, last_seen: Zxid) -> SetWatches<'static> {
        (self.passed, self.caught_up) = (None, Vec::new());
        self.due.clear();
        let paths = |set: &BTreeSet<String>| set.iter().map(|path| path.clone().into()).collect();
        let data =
            |existed| self.data.iter().filter(move |(_, was)| **was == existed).map(|(path, _)| path.clone().into());
        SetWatches {
            relative_zxid: last_seen.0 as i64,
            data: data(true).collect(),
            exist: data(false).collect(),
            child: paths(&self.child),
            persistent: paths(&self.persistent),
            recursive: paths(&self.recursive),
        }
    }

    /// Removes the one-shot watches that the event matches, and returns whether any watch matches.
    fn fire(&mut self, event: EventType, path: &str) -> bool {
        let is_own = event != EventType::ChildrenChanged;
        let data = is_own && self.data.remove(path).is_some();
        let child = matches!(event, EventType::Deleted | EventType::ChildrenChanged) && self.child.remove(path);
        let is_beneath =
            |root: &String| path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        data || child || self.persistent.contains(path) || is_own && self.recursive.iter().any(is_beneath)
    }

    fn advance(&mut self, model: &Model, through: Zxid) {
        let end = model.events.partition_point(|change| change.zxid <= through);
        let start = self.passed.unwrap_or(end);
        for index in start..end {
            if self.fire(model.events[index].event, &model.events[index].path) {
                self.due.push_back(index);
            }
        }
        self.passed = Some(start.max(end));
    }

    pub fn notified(
        &mut self,
        model: &Model,
        zxid: i64,
        Notification { event, path }: Notification<'_>,
    ) -> CheckResult {
        if zxid == Notification::CATCH_UP_ZXID && self.passed.is_none() {
            self.fire(event, path);
            self.caught_up.push((event, path.into()));
            return Ok(());
        }
        let zxid = Zxid(zxid as u64);
        self.advance(model, zxid);
        let is_it = |due: &NodeEvent| (due.zxid, due.event, due.path.as_str()) == (zxid, event, path);
        let mut due = self.due.iter().map(|&index| &model.events[index]);
        let position = due.position(|due| is_it(due) || due.is_ordered || due.zxid != zxid);
        match position.and_then(|position| self.due.remove(position)).map(|index| &model.events[index]) {
            Some(due) if is_it(due) => Ok(()),
            Some(due) => {
                fail!("watches", "{event:?} {path} at {zxid} came before {:?} {} at {}", due.event, due.path, due.zxid)
            }
            None => fail!("watches", "no watch calls for {event:?} {path} at {zxid}"),
        }
    }

    /// `request` is `None` if it was refused, and so set no watch.
    pub fn replied(&mut self, model: &Model, request: Option<&Request<'_>>, zxid: Zxid) -> CheckResult {
        self.advance(model, zxid);
        if let Some(due) = self.due.front().map(|&index| &model.events[index]) {
            fail!("watches", "a reply at {zxid} came before the event {:?} {} at {}", due.event, due.path, due.zxid);
        }
        let Some(request) = request else { return Ok(()) };
        match request {
            Request::Read(read) => self.set_by(read, model, zxid),
            Request::AddWatch { path, mode: AddWatchMode::Persistent } => {
                self.persistent.insert(path.to_string());
            }
            Request::AddWatch { path, .. } => drop(self.recursive.insert(path.to_string())),
            Request::SetWatches(restored) => {
                let expected = missed(model, restored, zxid);
                ensure!(self.caught_up == expected, "watches", "restoring gave {:?}, not {expected:?}", self.caught_up);
            }
            _ => {}
        }
        Ok(())
    }

    fn set_by(&mut self, read: &Read<'_>, model: &Model, zxid: Zxid) {
        let exists = |path: &str| model.node(path, zxid).is_some();
        match read {
            Read::Exists { path, watch: true } => drop(self.data.insert(path.to_string(), exists(path))),
            Read::GetData { path, watch: true } if exists(path) => drop(self.data.insert(path.to_string(), true)),
            Read::GetChildren2 { path, watch: true }
            | Read::Keeper(KeeperRead::FilteredList { path, watch: true, .. })
                if exists(path) =>
            {
                self.child.insert(path.to_string());
            }
            // Clients send only Keeper's form.
            Read::Multi(reads) => reads.iter().for_each(|read| self.set_by(read, model, zxid)),
            _ => {}
        }
    }
}

fn missed(model: &Model, restored: &SetWatches<'_>, at: Zxid) -> Vec<(EventType, String)> {
    let stat = |path: &str| model.node(path, at).map(|node| node.stat);
    let data = restored.data.iter().filter_map(|path| match stat(path) {
        Some(stat) => (stat.mzxid > restored.relative_zxid).then_some((EventType::DataChanged, path)),
        None => Some((EventType::Deleted, path)),
    });
    let exist = restored.exist.iter().filter_map(|path| stat(path).map(|_| (EventType::Created, path)));
    let child = restored.child.iter().filter_map(|path| match stat(path) {
        Some(stat) => (stat.pzxid > restored.relative_zxid).then_some((EventType::ChildrenChanged, path)),
        None => Some((EventType::Deleted, path)),
    });
    data.chain(exist).chain(child).map(|(event, path)| (event, path.to_string())).collect()
}
