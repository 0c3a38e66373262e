//! Keeps one link to whichever server leads Apache, and passes our members' requests and the cut-over through it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use quorate_tree::{BridgeChange, BridgePhase, BridgeState, Owner, Tree, Zxid};
use quorate_wire::SessionId;
use quorate_zab::{Epoch, Time};

use crate::cut_over::{Attempt, Confirmation, Voters};
use crate::forwarding::Report;
use crate::servers::{Pace, Servers};
use crate::upstream::{Connection, Failure, Stepped, Upstream};
use crate::voters::{self, Voter};
use crate::{
    CutOver, CutOverError, Effect, Fence, Forward, Input, Link, LinkId, Log, Mode, Probe, Progress, Role, Settings,
    Status, Step,
};

/// How far our first epoch lies above Apache's last, whose stopped members may have begun others that nobody heard of.
const EPOCH_MARGIN: u32 = 1_000;
const MIN_BACKOFF_MS: u64 = 100;
const MAX_BACKOFF_MS: u64 = 2_000;
/// After a failure that costs Apache a snapshot each time.
const COSTLY_BACKOFF_MS: u64 = 30_000;

pub struct Bridge {
    settings: Arc<Settings>,
    servers: Servers,
    upstream: Option<Upstream>,
    /// The loss of the last link is not in the log yet. A new leader assumes one.
    must_detach: bool,
    must_reload: bool,
    /// No link is opened before this time, nor to a leader that was seen before this mark of the probes.
    next_dial: (Time, u64),
    backoff_ms: u64,
    failure: Option<String>,
    /// Forwards that have not been sent to Apache.
    held: VecDeque<(Bytes, Forward)>,
    held_reports: Vec<Report>,
    attempt: Option<Attempt>,
    given_up: Option<String>,
    has_proposed_to_lead: bool,
    last_id: u64,
    random: u64,
    effects: VecDeque<Effect>,
}

impl Bridge {
    /// Both numbers must be random. The first is the start of its ids, and the second is secret.
    pub fn new(settings: Arc<Settings>, first_id: u64, seed: u64) -> Self {
        // With room above it, so that ids keep their order.
        let first_id = first_id >> 1 | 1;
        Self {
            servers: Servers::new(settings.servers.len(), first_id),
            settings,
            upstream: None,
            must_detach: true,
            must_reload: false,
            next_dial: (Time(0), 0),
            backoff_ms: MIN_BACKOFF_MS,
            failure: None,
            held: VecDeque::new(),
            held_reports: Vec::new(),
            attempt: None,
            given_up: None,
            has_proposed_to_lead: false,
            last_id: first_id,
            random: seed,
            effects: VecDeque::new(),
        }
    }

    pub fn handle_input(&mut self, input: Input) {
        match input {
            Input::Probed { id, probe } => self.servers.handle_probed(id, probe),
            Input::Received { link, bytes } => {
                self.connection(link).into_iter().for_each(|it| it.handle_received(&bytes))
            }
            Input::Closed { link, cause } => {
                if let Some(connection) = self.connection(link) {
                    connection.closed = Some(cause);
                }
            }
        }
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    /// Its entry will bear the ticket. With no link it gets none, and its member closes the client's connection on
    /// applying [`BridgeChange::Detach`].
    pub fn submit(&mut self, ticket: Bytes, forward: Forward) {
        self.held.push_back((ticket, forward));
    }

    /// Tells Apache that these sessions are alive, each with its timeout. A [`BridgeChange::Confirm`] follows.
    pub fn report(&mut self, owner: Owner, id: u64, sessions: &[(SessionId, i32)]) {
        let Some((_, link)) = self.upstream.as_mut().and_then(Upstream::forwarding) else { return };
        link.touch(sessions);
        self.held_reports.push(Report { owner, id });
    }

    pub fn cut_over(&mut self, now: Time, tree: &Tree, request: CutOver) -> Result<(), CutOverError> {
        let state = tree.bridge().ok_or(CutOverError::NoBridge)?;
        if let Some(attempt) = &mut self.attempt {
            attempt.request.stopped.extend(request.stopped);
            return Ok(());
        }
        self.voters(&request.stopped).admit(&request, state, self.upstream.as_ref())?;
        if request.dry_run {
            return Ok(());
        }
        let mut voters = Vec::new();
        match (&request.fence, self.upstream.as_ref().map(|it| (it.server, it.last))) {
            (Fence::Reconfig, Some((server, last))) => {
                voters.extend(
                    voters::IDS.map(|id| Voter::new(self.dial(Role::Follower(id), server, last, last.epoch()))),
                );
            }
            (Fence::Disks { .. }, _) => self.drop_link(),
            _ => {}
        }
        tracing::info!("beginning the cut-over");
        (self.attempt, self.given_up) = (Some(Attempt::new(request, now, self.servers.mark(), voters)), None);
        Ok(())
    }

    /// Ends the cut-over, unless it is past the point where that is possible.
    pub fn cancel_cut_over(&mut self, now: Time) {
        if self.attempt.as_ref().is_some_and(Attempt::can_be_given_up) {
            self.give_up(now, "the move was aborted".into());
        }
    }

    /// Closes its links. Poll its effects once more afterwards.
    pub fn close(&mut self) {
        self.close_voters();
        self.drop_link();
    }

    /// Does what it can, and returns when it must be called again at the latest. `epoch` is that of our log, and the
    /// tree may grow to `ceiling` bytes.
    pub fn advance(&mut self, now: Time, (tree, ceiling): (&Tree, usize), epoch: Epoch, log: &mut impl Log) -> Time {
        let state = tree.bridge().copied().unwrap_or_default();
        if state.is_leading() {
            self.close();
            self.attempt = None;
            return self.servers.advance(now, Pace::Leading, &mut self.effects);
        }
        if let Err(failure) = self.check_link(tree, ceiling, &state, log) {
            self.fail(now, &failure);
        }
        if state.aborted {
            self.cancel_cut_over(now);
            if self.attempt.is_none() {
                self.drop_link();
            }
        }
        self.advance_voters(now);
        while log.has_room() && self.step(now, (tree, &state), epoch, log) {}
        self.send_held(now);

        let voters = self.attempt.iter_mut().flat_map(|attempt| &mut attempt.voters).map(|voter| &mut voter.connection);
        let upstream = self.upstream.as_mut().map(|upstream| &mut upstream.connection);
        voters.chain(upstream).for_each(|connection| connection.flush(&mut self.effects));
        let pace = match (&self.attempt, &self.upstream) {
            (Some(attempt), _) if !matches!(attempt.request.fence, Fence::Reconfig) => Pace::Fencing,
            (_, None) if !state.aborted => Pace::Searching,
            _ => Pace::Following,
        };
        self.servers.advance(now, pace, &mut self.effects)
    }

    pub fn status(&self, now: Time, tree: &Tree) -> Status {
        let named_stopped = self.attempt.as_ref().map(|it| it.request.stopped.clone()).unwrap_or_default();
        let following = self.upstream.as_ref().filter(|upstream| upstream.is_following());
        let (stop_first, stop_last) =
            following.map(|it| self.voters(&named_stopped).order_of_stops(it.server)).unwrap_or_default();
        let given_up = || Some(Progress { step: Step::GivenUp, message: self.given_up.clone()? });
        let is_seeking = following.is_none() && tree.bridge().is_none_or(|it| !it.is_leading() && !it.aborted);
        Status {
            problem: is_seeking.then(|| self.problem()),
            lag_ms: following.and_then(|upstream| upstream.lag_ms(now)),
            probes: self.servers.probes().cloned().collect(),
            stop_first,
            stop_last,
            cut_over: self.attempt.as_ref().map(Attempt::progress).or_else(given_up),
        }
    }

    fn problem(&self) -> String {
        let is_standalone = |probe: &Probe| matches!(probe, Probe::Serving { mode: Mode::Standalone, .. });
        match (&self.upstream, &self.failure) {
            (Some(upstream), _) if upstream.is_applying() => "loading a snapshot from Apache's leader".into(),
            _ if self.servers.probes().any(is_standalone) => {
                "a standalone ZooKeeper takes no observers; stop it and use `quorate import`".into()
            }
            (None, _) if self.servers.leader(0).is_none() => {
                "none of quorate.bridge.servers says that it leads; check that Apache has its quorum, and that each plain \
                 client port is reachable and answers `srvr`"
                    .into()
            }
            (_, Some(failure)) => failure.clone(),
            (_, None) => "catching up with Apache's leader".into(),
        }
    }

    fn voters<'a>(&'a self, named_stopped: &'a BTreeSet<usize>) -> Voters<'a> {
        Voters { settings: &self.settings, servers: &self.servers, named_stopped }
    }

    fn connection(&mut self, link: LinkId) -> Option<&mut Connection> {
        let voters = self.attempt.iter_mut().flat_map(|attempt| &mut attempt.voters).map(|voter| &mut voter.connection);
        self.upstream.iter_mut().map(|upstream| &mut upstream.connection).chain(voters).find(|it| it.id == link)
    }

    fn check_link(&self, tree: &Tree, ceiling: usize, state: &BridgeState, log: &impl Log) -> Result<(), Failure> {
        let Some(upstream) = self.upstream.as_ref().filter(|upstream| upstream.is_applying()) else { return Ok(()) };
        let is_deposed = |(zxid, _): (Zxid, usize)| zxid.epoch() > upstream.connection.link.epoch();
        let is_mismatched = state.mismatches != upstream.mismatches_at_start()
            || log.is_applied() && state.phase == BridgePhase::Loading;
        if upstream.is_following() && is_mismatched {
            Err(Failure::Mismatch)
        } else if tree.footprint() > ceiling {
            Err(Failure::TooLarge)
        } else if self.servers.leader(0).is_some_and(is_deposed) {
            Err(Failure::Deposed)
        } else {
            Ok(())
        }
    }

    /// Appends at most one entry. Returns whether there may be more to do.
    fn step(&mut self, now: Time, (tree, state): (&Tree, &BridgeState), epoch: Epoch, log: &mut impl Log) -> bool {
        if self.has_proposed_to_lead {
            // Applied and still not leading: an earlier entry showed a mismatch.
            if log.is_applied() {
                self.has_proposed_to_lead = false;
                self.give_up(now, Failure::Mismatch.to_string());
            }
            return false;
        }
        if let Some(attempt) = &self.attempt
            && attempt.is_proved()
        {
            let theirs = self
                .upstream
                .as_ref()
                .map_or(state.zxid.epoch(), |it| it.connection.link.epoch())
                .max(attempt.last_epoch());
            let first_epoch = Epoch(theirs.0.saturating_add(EPOCH_MARGIN).max(epoch.0 + 1));
            tracing::info!("Apache can commit nothing more, so this ensemble takes the lead");
            log.append(BridgeChange::Lead { first_epoch }.into());
            self.has_proposed_to_lead = true;
            return false;
        }
        if std::mem::take(&mut self.must_detach) {
            log.append(BridgeChange::Detach.into());
            return true;
        }
        if let Some(attempt) = &mut self.attempt {
            match attempt.step(now, (&self.settings, &self.servers, state), self.upstream.as_mut(), log) {
                Ok(false) => {}
                Ok(true) => return true,
                Err(reason) => self.give_up(now, reason),
            }
        }
        if self.upstream.as_ref().is_none_or(|upstream| !upstream.is_following())
            && self.attempt.is_none()
            && let Some((ticket, forward)) = self.held.pop_front()
        {
            if let Forward::Local = forward {
                log.run_local(ticket);
            }
            return true;
        }
        let Some(upstream) = &mut self.upstream else { return self.attach(now, state, log) };
        match upstream.step(now, (&self.settings, tree), log, &mut self.effects) {
            Ok(Stepped::Idle) => return self.send_held(now),
            Ok(Stepped::Busy) if upstream.is_following() && self.failure.take().is_some() => {
                self.backoff_ms = MIN_BACKOFF_MS
            }
            Ok(Stepped::Busy) => {}
            Ok(Stepped::Reached(milestone, outcome)) => {
                if let Some(Err(reason)) = self.attempt.as_mut().map(|it| it.handle_milestone(milestone, outcome)) {
                    self.give_up(now, reason);
                }
            }
            Err(failure) => self.fail(now, &failure),
        }
        true
    }

    /// Returns whether anything was sent.
    fn send_held(&mut self, now: Time) -> bool {
        let Some((forwarding, link)) = self.upstream.as_mut().and_then(Upstream::forwarding) else { return false };
        let before = self.held.len() + self.held_reports.len();
        if !self.attempt.as_ref().is_some_and(Attempt::holds_writes) {
            self.held.drain(..).for_each(|(ticket, forward)| forwarding.submit(link, now, ticket, forward));
        }
        let confirmation = self.attempt.as_ref().map_or(Confirmation::ByMarker, Attempt::confirmation);
        if confirmation != Confirmation::Later {
            let by_sync = confirmation == Confirmation::BySync;
            self.held_reports.drain(..).for_each(|report| forwarding.confirm(link, now, report, by_sync));
        }
        self.held.len() + self.held_reports.len() < before
    }

    /// Opens a link, if it is time for one. What it asks for depends on the tree, so that must be up to date.
    fn attach(&mut self, now: Time, state: &BridgeState, log: &impl Log) -> bool {
        let may_dial = now >= self.next_dial.0 && log.is_applied() && !state.aborted && self.attempt.is_none();
        let Some((_, server)) = self.servers.leader(self.next_dial.1).filter(|_| may_dial) else { return false };
        let mut start = *state;
        if std::mem::take(&mut self.must_reload) {
            start.phase = BridgePhase::Loading;
        }
        let last = if start.phase == BridgePhase::Detached { start.zxid } else { Zxid::ZERO };
        tracing::info!(server = self.settings.servers[server].name, %last, "attaching to Apache's leader");
        let connection = self.dial(Role::Observer, server, last, start.zxid.epoch());
        self.upstream = Some(Upstream::new(connection, server, start, self.next_random()));
        true
    }

    fn dial(&mut self, role: Role, server: usize, last: Zxid, epoch: Epoch) -> Connection {
        self.last_id += 1;
        let login = self.settings.login.clone().map(|login| (login, self.next_random()));
        let link = Link::new(role, last, epoch, login, self.settings.items_per_entry);
        Connection::dial(LinkId(self.last_id), server, link, &mut self.effects)
    }

    fn next_random(&mut self) -> u64 {
        self.random = self.random.rotate_left(29).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(1);
        self.random
    }

    fn advance_voters(&mut self, now: Time) {
        let Some(attempt) = &mut self.attempt else { return };
        let outcome =
            attempt.voters.iter_mut().try_for_each(|voter| voter.advance(now, &self.settings, &mut self.effects));
        // Once the `reconfig` is sent, the observer's link tells what became of it.
        if let Some(failure) = outcome.err().filter(|_| attempt.can_be_given_up()) {
            self.give_up(now, format!("Apache's leader did not keep the bridge as a follower: {failure}"));
        }
    }

    fn fail(&mut self, now: Time, failure: &Failure) {
        let Some(upstream) = &self.upstream else { return };
        let message =
            format!("the link to Apache's leader at {} failed: {failure}", self.settings.servers[upstream.server].name);
        if self.failure.as_ref() != Some(&message) {
            tracing::warn!("{message}");
        }
        let is_costly =
            *failure == Failure::TooLarge || *failure == Failure::Mismatch && upstream.mismatches_at_start() > 0;
        self.next_dial = (now + if is_costly { COSTLY_BACKOFF_MS } else { self.backoff_ms }, self.servers.mark());
        self.backoff_ms = MAX_BACKOFF_MS.min(2 * self.backoff_ms);
        self.must_reload = matches!(failure, Failure::NeedsSnapshot | Failure::Gap { .. }) && !upstream.is_following();
        // A proof that is complete needs the link no more.
        if self.attempt.as_ref().is_some_and(Attempt::is_proved) {
            return;
        }
        self.drop_link();
        if self.attempt.as_ref().is_some_and(Attempt::needs_link) {
            self.give_up(
                now,
                format!("{message}. Start Apache's members again and retry, or cut over from their disks"),
            );
        }
        self.failure = Some(message);
    }

    fn drop_link(&mut self) {
        let Some(upstream) = self.upstream.take() else { return };
        self.effects.push_back(Effect::Close(upstream.connection.id));
        self.must_detach |= upstream.is_following();
        self.held_reports.clear();
    }

    fn close_voters(&mut self) {
        let voters = self.attempt.iter_mut().flat_map(|attempt| attempt.voters.drain(..));
        self.effects.extend(voters.map(|voter| Effect::Close(voter.connection.id)));
    }

    fn give_up(&mut self, now: Time, reason: String) {
        tracing::warn!("giving the cut-over up: {reason}");
        self.close_voters();
        (self.attempt, self.given_up) = (None, Some(reason));
        if let Some((forwarding, link)) = self.upstream.as_mut().and_then(Upstream::forwarding) {
            forwarding.confirm_by_markers(link, now);
        }
    }
}
