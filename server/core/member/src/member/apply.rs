//! Applies committed entries, fires their watches, and answers whoever waits for them.

use bytes::Bytes;
use quorate_record::{self as record, Committed, Content, FormatError, Origin, Record};
use quorate_tree::{BridgeChange, CONFIG_PATH, Change, Event, Txn, work};
use quorate_wire::{ConnectResponse, ErrorCode, EventType, Response};
use quorate_zab::{Body, Configuration, Entry, Zxid};

use super::clients::Stage;
use super::{Member, PendingForward, Reopen, Role, Waiter, WorkBudget};
use crate::handle::ConnectionId;
use crate::limits;
use crate::outbox::OutboxWriter;
use crate::shared::{Applied, Shared};

impl Member {
    /// Returns whether there is more to do.
    pub(super) fn apply_committed(&mut self) -> bool {
        let (shared, now, confirmed) = (self.shared.clone(), self.now.monotonic, self.lease.confirmed());
        let mut budget = WorkBudget::new(&shared.settings);
        if self.clients.has_runnable() {
            self.clients.run(&shared.applied.read(), confirmed, now, &mut budget);
        }
        // The lock is taken once for the whole batch, since each acquisition may wait for a batch of reads.
        let (mut lock, mut commits) = (None, 0);
        let may_apply = !self.has_too_many_copies();
        while may_apply
            && !budget.is_exhausted()
            && let Some(entry) = self.zab.next_committed()
        {
            let applied = &mut **lock.get_or_insert_with(|| shared.applied.write());
            if let Err(error) = self.apply(applied, &entry, &mut budget) {
                self.reopen(Reopen::Unreadable(entry.zxid, error));
                return false;
            }
            self.digests.record(entry.zxid, applied.tree.digest());
            self.snapshots.growth.add(&entry);
            commits += 1;
            work::count(1);
            budget.spend(entry.memory_bytes());
            // A read that follows this write must not see the next.
            self.clients.run(applied, confirmed, now, &mut budget);
        }
        if let Some(zxid) = lock.map(|applied| applied.zxid) {
            shared.counters.lock().commits += commits;
            self.waits.unproposed.entered += commits;
            self.waits.unapplied.entered += commits;
            if let Role::Leading(leadership) = &mut self.role {
                leadership.planner.forget_applied(zxid);
            }
        }
        budget.is_exhausted()
    }

    fn apply(&mut self, applied: &mut Applied, entry: &Entry, budget: &mut WorkBudget) -> Result<(), FormatError> {
        let (committed, zxid) = (Committed::decode(entry)?, entry.zxid);
        // The predecessor has sent its replies and events, and written its audit lines.
        let is_repeated = zxid <= self.predecessor.zxid;
        let forwarded = match (&committed.content, &entry.body) {
            _ if is_repeated => None,
            (Content::Record(record), Body::Payload(payload)) => self.before_record(applied, zxid, payload, record),
            (Content::Configuration(configuration), _) if configuration.version == zxid => {
                let forwarded = self.take_forwarded(record::decode(&configuration.request_tag).ok(), applied);
                self.reconfig_waiter = forwarded.map(|forwarded| forwarded.waiter);
                None
            }
            _ => None,
        };

        let (shared, outbox_writer) = (&self.shared, &mut self.clients.outbox_writer);
        let shown = match &committed.content {
            Content::Record(Record { apache: Some(stamp), .. }) => stamp.zxid,
            _ => applied.tree.client_zxid(zxid),
        };
        let notify = |event: Event<'_>| match is_repeated {
            true => budget.spend_on_event(event, 0),
            false => fire(shared, outbox_writer, event, shown, budget),
        };
        let result = committed.apply(&mut applied.tree, notify).reply;
        applied.advance_to(entry);
        if self.is_bridged() || self.shared.settings.bridge.is_some() || applied.tree.is_bridged() {
            self.update_authority(&applied.tree);
            if let Content::Record(Record { txn: Txn { change: Change::Bridge(change), .. }, .. }) = &committed.content
            {
                self.after_bridge_change(change, budget);
            }
        }

        match (&committed.content, forwarded) {
            (Content::Record(record), Some(forwarded)) => self.answer(applied, record, &forwarded, result),
            (Content::Configuration(configuration), _) if configuration.is_final() => {
                self.finish_change(applied, configuration);
            }
            _ => {}
        }
        Ok(())
    }

    fn after_bridge_change(&mut self, change: &BridgeChange, budget: &mut WorkBudget) {
        match *change {
            // It is counted once the tree's lock is released.
            BridgeChange::Confirm { owner, report } if owner == self.owner => self.bridging.confirmed = Some(report),
            BridgeChange::Clear(_) | BridgeChange::Load { .. } => budget.spend_all(),
            _ => {}
        }
    }

    /// Does what needs the tree as it was before the record, and returns the request that it answers, if that is ours.
    fn before_record(
        &mut self,
        applied: &Applied,
        zxid: Zxid,
        payload: &Bytes,
        record: &Record<'_>,
    ) -> Option<PendingForward> {
        let mut forwarded = self.take_forwarded(record.origin, applied);
        self.audit_entry(
            applied,
            record.apache.map_or(zxid, |stamp| stamp.zxid),
            (payload, record),
            forwarded.as_mut(),
        );
        let connection = forwarded.as_ref().and_then(|forwarded| match forwarded.waiter {
            Waiter::Client(connection) => Some(connection),
            Waiter::Command(_) => None,
        });
        if matches!(record.txn.change, Change::ResumeSession { .. } | Change::CloseSession) {
            self.clients.evict(record.txn.session, connection);
        }
        forwarded
    }

    fn answer(
        &mut self,
        applied: &Applied,
        record: &Record<'_>,
        forwarded: &PendingForward,
        mut result: Result<Response<'_>, ErrorCode>,
    ) {
        match forwarded.waiter {
            Waiter::Command(command) => self.handle_command_applied(command, result.map(drop)),
            Waiter::Client(id) => match self.clients.get(id).map(|client| client.stage) {
                Some(Stage::Opening { read_only }) if result.is_err() => self.clients.reject_expired(id, read_only),
                Some(Stage::Opening { read_only }) => self.accept_session(id, applied, record, read_only, forwarded),
                // The session has gone back to Apache, which tells nobody of that until it writes.
                Some(_) if result == Err(ErrorCode::SessionMoved) && self.is_bridged() => {
                    self.clients.abort(id);
                    self.clients.release_closed_write(id);
                }
                _ => {
                    if applied.tree.has_tenants()
                        && let (Ok(reply), Some(client)) = (&mut result, self.clients.get(id))
                    {
                        applied.tree.hide_in_reply(&client.identities, &record.txn.change, reply);
                    }
                    self.clients.reply(id, applied.client_zxid(), &result, self.now.monotonic);
                }
            },
        }
    }

    fn accept_session(
        &mut self,
        id: ConnectionId,
        applied: &Applied,
        record: &Record<'_>,
        read_only: Option<bool>,
        forwarded: &PendingForward,
    ) {
        let session = record.txn.session;
        let Some(&quorate_tree::Session { timeout_ms, password, .. }) = applied.tree.session(session) else {
            return self.clients.reject_expired(id, read_only);
        };
        if matches!(record.txn.change, Change::ResumeSession { .. }) {
            self.shared.counters.lock().sessions_resumed += 1;
        } else {
            self.shared.counters.lock().sessions_opened += 1;
        }
        self.clients.accept_session(
            id,
            ConnectResponse { timeout_ms, session, password, read_only },
            self.bridging.lease_start(forwarded.sent_at, &self.shared.settings),
        );
    }

    fn finish_change(&mut self, applied: &Applied, configuration: &Configuration) {
        let members: Vec<_> = configuration.members.iter().map(|(id, server)| (id, server.role)).collect();
        tracing::info!(version = %configuration.version, feature_level = %configuration.level, ?members, "the configuration is final");
        self.finish_level_raises(configuration.level);
        match self.reconfig_waiter.take() {
            Some(Waiter::Command(command)) => self.finish_command(command, Ok(())),
            Some(Waiter::Client(id)) => {
                self.audit_reconfig(applied, configuration.version, id);
                let node = applied.tree.node(CONFIG_PATH).expect("it is built in");
                let response = Response::Data { data: node.data, stat: node.stat };
                self.clients.reply(id, applied.client_zxid(), &Ok(response), self.now.monotonic);
            }
            None => {}
        }
    }

    /// Finds who waits for the entry that is about to be applied, and answers all that they asked before it.
    fn take_forwarded(&mut self, origin: Option<Origin>, applied: &Applied) -> Option<PendingForward> {
        let is_own = |origin: &Origin| origin.owner == self.owner && origin.sequence > self.predecessor.last_sequence;
        let sequence = origin.filter(is_own)?.sequence;
        // A leader skips only what it cannot read. Nothing that the client asked later may be answered in its place.
        while let Some(skipped) = self.forwards.pop_front_if(|forwarded| forwarded.sequence < sequence) {
            if let Waiter::Client(id) = skipped.waiter {
                self.clients.abort(id);
                self.clients.release_closed_write(id);
            }
        }
        let forwarded = self.forwards.pop_front_if(|forwarded| forwarded.sequence == sequence);
        // Apache may answer a forward that this member has given up, on losing the link or its leader.
        let may_be_late = applied.tree.is_bridged();
        debug_assert!(
            forwarded.is_some() || may_be_late,
            "forward {sequence} has two entries, or one after it was given up"
        );
        if let Waiter::Client(id) = forwarded.as_ref()?.waiter {
            self.clients.answer_before_write(id, applied, self.now.monotonic);
        }
        forwarded
    }
}

impl WorkBudget {
    /// A small entry may delete many nodes with long paths, or reach many watchers.
    fn spend_on_event(&mut self, event: Event<'_>, watchers: usize) {
        self.spend(event.path.len() + watchers * (limits::WORK_PER_EVENT + event.path.len()));
        if event.was_costly() {
            self.spend_all();
        }
    }
}

fn fire(shared: &Shared, outbox_writer: &mut OutboxWriter, event: Event<'_>, zxid: Zxid, budget: &mut WorkBudget) {
    let watchers = shared.watches.lock().fire(event, zxid, outbox_writer);
    budget.spend_on_event(event, watchers);
    if watchers > 0 {
        let mut counters = shared.counters.lock();
        let summary = match event.kind {
            EventType::Created => &mut counters.created_watchers,
            EventType::Deleted => &mut counters.deleted_watchers,
            EventType::DataChanged => &mut counters.changed_watchers,
            EventType::ChildrenChanged => &mut counters.children_watchers,
        };
        summary.record(watchers as u64);
    }
}
