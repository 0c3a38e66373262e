//! The observer's link to Apache's leader, from its handshake until it ends: catching up, and then following.

use std::collections::VecDeque;

use bytes::Bytes;
use quorate_tree::{BridgeChange, BridgePhase, BridgeState, Change, Stamp, Tree, Zxid};
use quorate_zab::Time;

use crate::forwarding::{Forwarding, Milestone};
use crate::link::voters_in;
use crate::{Effect, Entry, Event, Link, LinkError, LinkId, Log, Settings, Transaction};

/// A diff is held back until it is final. One that is larger gives way to a snapshot.
const MAX_DIFF_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error("the connection ended: {0}")]
    Closed(String),
    #[error("it has sent nothing for {0} ms")]
    Silent(u64),
    #[error("another server leads a later epoch")]
    Deposed,
    #[error(
        "its history ends at {theirs}, and the bridge has served {ours}. If that lasts, Apache has lost writes or this \
         is another ensemble: restore Apache, or empty this ensemble's directories and start again"
    )]
    Behind { theirs: Zxid, ours: Zxid },
    #[error("it sent {next} after {last}")]
    Gap { last: Zxid, next: Zxid },
    #[error("the bridge is too far behind for a diff")]
    NeedsSnapshot,
    #[error("the tree differs from Apache's. If that recurs, see Apache's log for digest mismatches of its own")]
    Mismatch,
    #[error("Apache's tree does not fit in the smallest member's memory; raise the limit")]
    TooLarge,
}

/// A [`Link`], and what its socket has been asked.
pub(crate) struct Connection {
    pub id: LinkId,
    pub link: Link,
    /// Since when a read has been under way.
    receiving_since: Option<Time>,
    pub closed: Option<String>,
}

impl Connection {
    pub fn dial(id: LinkId, server: usize, link: Link, effects: &mut VecDeque<Effect>) -> Self {
        effects.push_back(Effect::Dial { link: id, server });
        Self { id, link, receiving_since: None, closed: None }
    }

    pub fn handle_received(&mut self, bytes: &[u8]) {
        self.receiving_since = None;
        self.link.handle_input(bytes);
    }

    /// All that came before the end of the connection is read first.
    pub fn poll(
        &mut self,
        now: Time,
        settings: &Settings,
        effects: &mut VecDeque<Effect>,
    ) -> Result<Option<Event>, Failure> {
        match (self.link.poll()?, self.closed.take(), self.receiving_since) {
            (Some(event), closed, _) => {
                self.closed = closed;
                return Ok(Some(event));
            }
            (None, Some(cause), _) => return Err(Failure::Closed(cause)),
            (None, None, Some(since)) if now.since(since) > settings.silence_ms => {
                return Err(Failure::Silent(settings.silence_ms));
            }
            (None, None, Some(_)) => {}
            (None, None, None) => {
                self.receiving_since = Some(now);
                effects.push_back(Effect::Receive(self.id));
            }
        }
        Ok(None)
    }

    pub fn flush(&mut self, effects: &mut VecDeque<Effect>) {
        let bytes = self.link.take_output();
        if !bytes.is_empty() {
            effects.push_back(Effect::Send { link: self.id, bytes });
        }
    }
}

pub(crate) struct Upstream {
    pub connection: Connection,
    pub server: usize,
    /// The last transaction that is in our log.
    pub last: Zxid,
    /// The text of Apache's configuration as of the handshake. ZooKeeper 3.4 sends none.
    pub configuration: Option<String>,
    stage: Stage,
    /// The state when the link was opened.
    start: BridgeState,
    random: u64,
}

enum Stage {
    Handshake,
    /// A forming leader sends history that no quorum has accepted, so none of it is logged before it is final.
    Diff {
        held: VecDeque<Bytes>,
        bytes: usize,
        is_final: bool,
    },
    Clearing,
    /// Nobody is served, so what is not final yet can be logged.
    Loading,
    /// The entries that end a catch-up. The rest of the link waits for them.
    Attaching {
        after_snapshot: bool,
        has_voters: bool,
    },
    Following(Forwarding),
}

/// What one step did.
pub(crate) enum Stepped {
    Idle,
    Busy,
    Reached(Milestone, Result<(), quorate_wire::ErrorCode>),
}

/// Counters are consecutive within an epoch, and Apache's start at 1.
pub(crate) fn check_order(last: Zxid, next: Zxid) -> Result<(), Failure> {
    let begins_epoch = next.epoch() > last.epoch() && next.counter() == 1;
    if begins_epoch || last.0.checked_add(1) == Some(next.0) { Ok(()) } else { Err(Failure::Gap { last, next }) }
}

/// Logs a transaction that answers nobody here.
pub(crate) fn append(transaction: Transaction<'_>, log: &mut impl Log) {
    let Transaction { zxid, time_ms, txn, digest, .. } = transaction;
    log.append(Entry { ticket: None, stamp: Some((Stamp { zxid, digest }, time_ms)), txn });
}

pub(crate) fn decode<'a>(bytes: &'a [u8], settings: &Settings) -> Result<Transaction<'a>, Failure> {
    let transaction = Transaction::decode(bytes).or(Err(LinkError::Protocol("a transaction cannot be read")))?;
    Ok(Transaction { digest: transaction.digest.filter(|_| settings.check_digests), ..transaction })
}

impl Upstream {
    pub fn new(connection: Connection, server: usize, start: BridgeState, random: u64) -> Self {
        Self { connection, server, last: start.zxid, configuration: None, stage: Stage::Handshake, start, random }
    }

    pub fn is_following(&self) -> bool {
        matches!(self.stage, Stage::Following(_))
    }

    /// Whether the tree is growing, as opposed to being cleared or waiting for the handshake.
    pub fn is_applying(&self) -> bool {
        matches!(self.stage, Stage::Loading | Stage::Following(_))
    }

    pub fn mismatches_at_start(&self) -> u32 {
        self.start.mismatches
    }

    pub fn forwarding(&mut self) -> Option<(&mut Forwarding, &mut Link)> {
        let Stage::Following(forwarding) = &mut self.stage else { return None };
        Some((forwarding, &mut self.connection.link))
    }

    pub fn lag_ms(&self, now: Time) -> Option<u64> {
        if let Stage::Following(forwarding) = &self.stage { Some(forwarding.lag_ms(now)) } else { None }
    }

    /// Appends at most one entry, for which the log has room.
    pub fn step(
        &mut self,
        now: Time,
        (settings, tree): (&Settings, &Tree),
        log: &mut impl Log,
        effects: &mut VecDeque<Effect>,
    ) -> Result<Stepped, Failure> {
        if self.forwarding().is_some_and(|(forwarding, _)| forwarding.finish_local(log)) {
            return Ok(Stepped::Busy);
        }
        match &mut self.stage {
            Stage::Clearing if !log.is_applied() => return Ok(Stepped::Idle),
            Stage::Clearing if tree.is_blank() => self.stage = Stage::Loading,
            Stage::Clearing => log.append(BridgeChange::Clear(settings.items_per_entry as u32).into()),
            Stage::Diff { held, is_final: true, .. } => match held.pop_front() {
                Some(bytes) => {
                    let transaction = decode(&bytes, settings)?;
                    if self.advance_to(transaction.zxid)? {
                        append(transaction, log);
                    }
                }
                None => self.stage = Stage::Attaching { after_snapshot: false, has_voters: false },
            },
            Stage::Attaching { has_voters: has_voters @ false, .. } => {
                *has_voters = true;
                log.append(BridgeChange::Voters(self.configuration.as_deref().map(voters_in)).into());
            }
            &mut Stage::Attaching { after_snapshot, .. } => {
                log.append(BridgeChange::Attach { zxid: self.last, after_snapshot }.into());
                self.stage = Stage::Following(Forwarding::new(self.random, self.configuration.is_none()));
            }
            _ => {
                let Some(event) = self.connection.poll(now, settings, effects)? else { return Ok(Stepped::Idle) };
                return self.handle_event(now, event, settings, log);
            }
        }
        Ok(Stepped::Busy)
    }

    fn handle_event(
        &mut self,
        now: Time,
        event: Event,
        settings: &Settings,
        log: &mut impl Log,
    ) -> Result<Stepped, Failure> {
        let ours = self.start.zxid;
        match (event, &mut self.stage) {
            // What we hold was final, and clients have seen it. A leader that has not applied it yet soon will have.
            (Event::Truncate(theirs) | Event::Snapshot(theirs), _) if theirs < ours => {
                return Err(Failure::Behind { theirs, ours });
            }
            (Event::Snapshot(zxid), _) => {
                self.last = zxid;
                self.stage = Stage::Clearing;
                log.append(BridgeChange::Clear(settings.items_per_entry as u32).into());
            }
            (Event::Diff | Event::Truncate(_), _) if self.start.phase != BridgePhase::Detached => {
                return Err(Failure::NeedsSnapshot);
            }
            (Event::Diff | Event::Truncate(_), _) => {
                self.stage = Stage::Diff { held: VecDeque::new(), bytes: 0, is_final: false }
            }
            (Event::Loaded { sessions, nodes }, Stage::Loading) => {
                log.append(BridgeChange::Load { sessions, nodes }.into())
            }
            (Event::NewLeader(configuration), _) => self.configuration = configuration,
            (Event::Committed(transaction), Stage::Diff { held, bytes, .. }) => {
                *bytes += 64 + transaction.len();
                if *bytes > MAX_DIFF_BYTES {
                    return Err(Failure::NeedsSnapshot);
                }
                held.push_back(transaction);
            }
            (Event::Committed(bytes), Stage::Loading) => self.replay(decode(&bytes, settings)?, log)?,
            (Event::UpToDate, Stage::Diff { is_final, .. }) => *is_final = true,
            (Event::UpToDate, Stage::Loading) => {
                self.stage = Stage::Attaching { after_snapshot: true, has_voters: false }
            }
            (Event::Committed(bytes), Stage::Following(_)) => {
                let transaction = decode(&bytes, settings)?;
                let outcome = if let Change::Refused(error) = transaction.txn.change { Err(error) } else { Ok(()) };
                if self.advance_to(transaction.zxid)?
                    && let Stage::Following(forwarding) = &mut self.stage
                    && let Some(milestone) = forwarding.handle_committed(now, transaction, log)?
                {
                    return Ok(Stepped::Reached(milestone, outcome));
                }
            }
            (Event::Revalidated { session, is_valid }, Stage::Following(forwarding)) => {
                forwarding.handle_revalidated(session, is_valid)
            }
            (Event::Synced, Stage::Following(forwarding)) => {
                if let Some(milestone) = forwarding.handle_synced(log)? {
                    return Ok(Stepped::Reached(milestone, Ok(())));
                }
            }
            _ => return Err(LinkError::Protocol("a packet is out of order").into()),
        }
        Ok(Stepped::Busy)
    }

    /// Returns false for a transaction that is already in the log.
    fn advance_to(&mut self, zxid: Zxid) -> Result<bool, Failure> {
        if zxid <= self.last {
            return Ok(false);
        }
        check_order(self.last, zxid)?;
        self.last = zxid;
        Ok(true)
    }

    /// Even one at or below the snapshot's zxid is replayed, since the snapshot may hold only a part of it.
    fn replay(&mut self, mut transaction: Transaction<'_>, log: &mut impl Log) -> Result<(), Failure> {
        self.advance_to(transaction.zxid)?;
        // The snapshot may lack the nodes and still have their parents as they were before.
        if !transaction.ephemerals.is_empty() {
            let paths = transaction.ephemerals.iter().map(|path| path.to_string()).collect();
            transaction.txn.change = Change::Bridge(BridgeChange::CloseListed(paths));
        }
        append(transaction, log);
        Ok(())
    }
}
