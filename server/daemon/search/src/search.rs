//! Turns entries into the changes that a query asks for.

use std::collections::{BTreeSet, VecDeque};
use std::io::Read;

use quorate_admin::{History, HistoryQuery, PathChange, Period};
use quorate_member::audit::{Line, session_ending};
use quorate_record::{FormatError, Record};
use quorate_runtime::rfc3339;
use quorate_tree::{BridgeChange, Change, DecodeError, Kind, Op, scan_snapshot};
use quorate_wire::SessionId;
use quorate_wire::path::is_within;
use quorate_zab::{Body, Entry, Zxid};

use crate::ephemerals::Ephemerals;
use crate::values::Values;

const MAX_TOTAL_PATH_BYTES: usize = 2 << 20;

pub struct Search<'a> {
    query: &'a HistoryQuery,
    ephemerals: Ephemerals,
    /// Once they take more, no more are remembered, and the result is of no use.
    max_ephemeral_bytes: usize,
    pub(crate) has_overflowed: bool,
    values: Option<Values>,
    /// The time of the first record.
    pub(crate) first_ms: Option<i64>,
    /// When a bridge last replaced the tree with a snapshot of Apache's, which skips the changes that led to it.
    pub(crate) reloaded_ms: Option<i64>,
    found: VecDeque<PathChange>,
    path_bytes: usize,
    omitted: u64,
}

/// What a change does to its node.
#[derive(Clone, Copy)]
enum Effect<'a> {
    Create(&'a [u8], Kind),
    Set(&'a [u8]),
    KeepValue,
    Delete,
}

impl<'a> Search<'a> {
    /// If the query asks for values, it holds one for each node that matches. The query must have passed its check.
    pub fn new(query: &'a HistoryQuery) -> Self {
        Self::bounded(query, usize::MAX, query.values.then(|| Values::new(query.limit, None)))
    }

    /// A search whose memory does not grow with the tree. A subtree's values could take as much as the tree, so for
    /// those `first_pass` must feed another search the same log, to find which nodes matter.
    pub fn within(
        query: &'a HistoryQuery,
        max_ephemeral_bytes: usize,
        first_pass: impl FnOnce(&mut Search<'a>) -> anyhow::Result<()>,
    ) -> anyhow::Result<Self> {
        let paths = match (query.values, query.recursive) {
            (false, _) => None,
            (true, false) => Some(BTreeSet::from([query.path.clone()])),
            (true, true) => {
                let mut first = Self::bounded(query, max_ephemeral_bytes, None);
                first_pass(&mut first)?;
                Some(first.found.into_iter().map(|change| change.path).collect())
            }
        };
        Ok(Self::bounded(query, max_ephemeral_bytes, paths.map(|paths| Values::new(query.limit, Some(paths)))))
    }

    /// Fails once the search has outgrown its bound, and its result would be wrong.
    pub fn check_memory(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.has_overflowed,
            "{} ephemeral nodes were alive there at once, more than there is memory to follow; ask about a path \
             further down",
            self.ephemerals.count()
        );
        Ok(())
    }

    fn bounded(query: &'a HistoryQuery, max_ephemeral_bytes: usize, values: Option<Values>) -> Self {
        Self {
            query,
            ephemerals: Ephemerals::default(),
            max_ephemeral_bytes,
            has_overflowed: false,
            values,
            first_ms: None,
            reloaded_ms: None,
            found: VecDeque::new(),
            path_bytes: 0,
            omitted: 0,
        }
    }

    /// Call it where the entries that follow do not continue those before.
    pub fn forget_tree(&mut self) {
        self.ephemerals = Ephemerals::default();
        self.values.iter_mut().for_each(Values::clear);
    }

    /// Learns the values and the owners of the nodes, as they are before the next entry.
    pub fn scan_snapshot(&mut self, input: impl Read) -> Result<(), DecodeError> {
        scan_snapshot(input, |path, data, kind| {
            if self.matches(path) {
                self.apply(path, Effect::Create(data, kind));
            }
        })
    }

    pub fn scan_entry(&mut self, entry: &Entry) -> Result<(), FormatError> {
        let Body::Payload(payload) = &entry.body else { return Ok(()) };
        let record = Record::decode(payload)?;
        self.first_ms.get_or_insert(record.time_ms);
        let mut line = Line::of_entry(entry.zxid, &record);
        for op in record.ops() {
            let effect = match op {
                Op::Create { data, kind, .. } => Effect::Create(data.unwrap_or_default(), *kind),
                Op::SetData { data, .. } => Effect::Set(data.unwrap_or_default()),
                Op::Delete { .. } | Op::DeleteSubtree { .. } => Effect::Delete,
                Op::SetAcl { .. } | Op::Check | Op::AlreadyCreated { .. } => Effect::KeepValue,
            };
            line.describe(op, |line| self.note(line, effect));
        }
        let ended = match &record.txn.change {
            Change::CloseSession => self.ephemerals.owned_by(record.txn.session),
            Change::Bridge(BridgeChange::CloseListed(paths)) => paths.clone(),
            Change::Bridge(BridgeChange::Clear(_) | BridgeChange::Load { .. }) => {
                self.forget_tree();
                self.reloaded_ms = Some(record.time_ms);
                return Ok(());
            }
            _ => return Ok(()),
        };
        line.operation = session_ending(&record);
        for path in ended {
            line.path = Some(path.into());
            self.note(&line, Effect::Delete);
        }
        Ok(())
    }

    /// `covered` holds the periods that the source has whole, in Unix milliseconds, in order and apart.
    pub fn finish(self, after: Zxid, covered: &[(i64, i64)]) -> History {
        let since = self.query.since_ms.or(covered.first().map(|&(from, _)| from));
        let until = self.query.until_ms.or(covered.last().map(|&(_, to)| to));
        let holds_range = |&(from, to): &(i64, i64)| {
            [since, until].iter().all(|end| end.is_some_and(|end| (from..=to).contains(&end)))
        };
        let period = |&(from, to): &(i64, i64)| Period { from: Some(rfc3339(from)), to: rfc3339(to) };
        self.into_history(after, covered.iter().map(period).collect(), covered.iter().any(holds_range))
    }

    pub(crate) fn into_history(self, after: Zxid, covered: Vec<Period>, complete: bool) -> History {
        History { after, covered, complete, omitted: self.omitted, changes: self.found.into() }
    }

    fn matches(&self, path: &str) -> bool {
        if self.query.recursive { is_within(path, &self.query.path) } else { path == self.query.path }
    }

    fn note(&mut self, line: &Line<'_>, effect: Effect<'_>) {
        let Some(path) = line.path.as_deref().filter(|path| self.matches(path)) else { return };
        let HistoryQuery { since_ms, until_ms, .. } = *self.query;
        if !(since_ms.unwrap_or(i64::MIN)..=until_ms.unwrap_or(i64::MAX)).contains(&line.time_ms) {
            return self.apply(path, effect);
        }
        let value = |search: &Self, exists: bool| search.values.as_ref().filter(|_| exists).map(|it| it.get(path));
        let before = value(self, !matches!(effect, Effect::Create(..)));
        self.apply(path, effect);
        self.keep(PathChange {
            zxid: line.zxid.unwrap_or_default(),
            time: rfc3339(line.time_ms),
            operation: line.operation.to_owned(),
            path: path.to_owned(),
            identity: line.actor.identity.as_ref().map(ToString::to_string),
            address: line.actor.address.map(|address| address.to_string()),
            session: (line.session != SessionId::NONE).then(|| line.session.to_string()),
            before,
            after: value(self, !matches!(effect, Effect::Delete)),
        });
    }

    fn apply(&mut self, path: &str, effect: Effect<'_>) {
        match effect {
            Effect::Create(_, Kind::Ephemeral(owner)) if !self.has_overflowed => {
                self.ephemerals.insert(path, owner);
                self.has_overflowed = self.ephemerals.bytes() > self.max_ephemeral_bytes;
            }
            Effect::Delete if !self.has_overflowed => self.ephemerals.remove(path),
            _ => {}
        }
        match (effect, &mut self.values) {
            (Effect::Create(data, _) | Effect::Set(data), Some(values)) => values.set(path, data),
            (Effect::Delete, Some(values)) => values.remove(path),
            _ => {}
        }
    }

    fn keep(&mut self, change: PathChange) {
        self.path_bytes += change.path.len();
        self.found.push_back(change);
        while (self.found.len() > self.query.limit || self.path_bytes > MAX_TOTAL_PATH_BYTES && self.found.len() > 1)
            && let Some(oldest) = self.found.pop_front()
        {
            self.path_bytes -= oldest.path.len();
            self.omitted += 1;
        }
    }
}
