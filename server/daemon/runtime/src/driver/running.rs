//! One opening of the member: inputs in, effects out, until something ends it.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;
use quorate_admin::{Code, Refusal};
use quorate_member::{Command, CommandId, Effect, Input, Member, Poll as MemberPoll, Reopen, Snapshot};
use quorate_net::http::Caller;
use quorate_storage::Error;
use quorate_zab::Time;
use tokio::sync::mpsc;

use super::disk::{Completion, Disk};
use crate::peers::Peers;
use crate::server::{Answer, Call, Server, StoredSnapshot};
use crate::voters_note::VotersNote;
use crate::{clock, status};

const HOUSEKEEPING_INTERVAL_MS: u64 = 1_000;

/// Why an opening ended.
pub enum End {
    Stopped,
    Reopen(Reopen),
    Failed(Error),
    Recover(Answer<()>),
    Reset(Answer<()>),
}

pub struct Running<'a> {
    pub server: &'a Server,
    pub calls: &'a mut mpsc::Receiver<Call>,
    pub member: &'a mut Member,
    pub peers: &'a mut Peers,
    pub disk: &'a mut Disk,
    pub completions: mpsc::UnboundedReceiver<Completion>,
    pub note: &'a mut VotersNote,
    /// Set once a stop was asked for, which outlasts this opening.
    pub stopping: &'a mut bool,
    pub commands: Commands,
    /// Snapshots that callers asked for, which wait for the log to be durable through them.
    pub snapshots: VecDeque<(Snapshot, Answer<StoredSnapshot>)>,
}

/// Callers that wait for the outcome of a command.
#[derive(Default)]
pub struct Commands {
    issued: u64,
    waiting: HashMap<u64, Answer<()>>,
}

/// Rung by client connections. However many ring while the member is busy, it is woken once.
#[derive(Default)]
struct Bell {
    rung: AtomicBool,
    sleeper: AtomicWaker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.rung.swap(true, Ordering::AcqRel) {
            self.sleeper.wake();
        }
    }
}

impl Running<'_> {
    pub async fn run(mut self) -> End {
        let bell = Arc::<Bell>::default();
        self.member.set_waker(Waker::from(bell.clone()));
        let (mut calls, mut completions) = (Vec::new(), Vec::new());
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        let (mut next_housekeeping, mut purged) = (Time(0), Instant::now());
        loop {
            let now = clock::now().monotonic;
            self.peers.deliver(self.member, now);
            for completion in completions.drain(..) {
                match completion {
                    Ok(input) => self.member.handle_input(now, input),
                    Err(error) => return End::Failed(error),
                }
            }
            if let Some(end) = calls.drain(..).find_map(|call| self.answer(call, now)) {
                return end;
            }
            let deadline = loop {
                match self.member.poll(clock::now) {
                    MemberPoll::Effect(effect) => {
                        if let Some(end) = self.carry_out(effect) {
                            return end;
                        }
                    }
                    MemberPoll::Wait(deadline) => break deadline,
                }
            };
            let now = clock::now().monotonic;
            self.store_snapshots();
            if now >= next_housekeeping {
                next_housekeeping = now + HOUSEKEEPING_INTERVAL_MS;
                self.keep_house(now, &mut purged);
            }

            let deadline = deadline.min(next_housekeeping);
            let is_busy = deadline <= now;
            if !is_busy && timer.deadline() != clock::instant(deadline).into() {
                timer.as_mut().reset(clock::instant(deadline).into());
            }
            let mut has_slept = false;
            poll_fn(|context| {
                bell.sleeper.register(context.waker());
                // Every source is polled, so that none can starve another.
                let ready = [
                    is_busy || timer.as_mut().poll(context).is_ready(),
                    bell.rung.swap(false, Ordering::AcqRel),
                    self.peers.poll(context),
                    self.completions.poll_recv_many(context, &mut completions, usize::MAX).is_ready(),
                    self.calls.poll_recv_many(context, &mut calls, 1).is_ready(),
                ];
                if ready.contains(&true) {
                    return Poll::Ready(());
                }
                has_slept = true;
                Poll::Pending
            })
            .await;
            // The sockets' tasks run only while this one waits. They must send what was just queued, and read what
            // has arrived before a timer judges a peer silent.
            if !has_slept || clock::now().monotonic >= deadline {
                tokio::task::yield_now().await;
            }
        }
    }

    fn answer(&mut self, call: Call, now: Time) -> Option<End> {
        match call {
            Call::Inspect(answer) => drop(answer.send(Ok(self.member.inspect(clock::now())))),
            Call::Capture(answer) => drop(answer.send(Ok((self.member.inspect(clock::now()), self.member.snapshot())))),
            Call::SessionDeadlines(answer) => drop(answer.send(Ok(self.member.session_deadlines()))),
            Call::Status(answer) => {
                let mut status = status::report(self.server, self.member);
                if let Some(stall) = &mut status.stall {
                    stall.message.extend(self.peers.failures().iter().map(|failure| format!(". {failure}")));
                }
                let _ = answer.send(Ok(status));
            }
            Call::Command(mut command, caller, answer) => {
                if let Command::Members { membership, .. } = &mut command {
                    self.peers.add_client_addresses(&mut membership.members, self.member);
                }
                self.issue(command, Some(caller), answer, now);
            }
            Call::Found { disk, membership, answer } => {
                match status::check_disk(&disk, &status::report(self.server, self.member)) {
                    Ok(()) => {
                        self.peers.introduce(&membership.members);
                        self.issue(Command::Found(membership), None, answer, now);
                    }
                    Err(refusal) => drop(answer.send(Err(refusal))),
                }
            }
            Call::Snapshot(answer) => match self.member.snapshot() {
                Some(snapshot) => self.snapshots.push_back((snapshot, answer)),
                None => drop(answer.send(Err(Refusal::new(Code::Unavailable, "there is nothing to snapshot yet")))),
            },
            Call::Recover(request, answer) => {
                match status::check_recover(&request, &status::report(self.server, self.member)) {
                    Ok(()) => return Some(End::Recover(answer)),
                    Err(refusal) => drop(answer.send(Err(refusal))),
                }
            }
            Call::Reset(request, answer) => {
                match status::check_disk(&request.disk, &status::report(self.server, self.member)) {
                    Ok(()) => return Some(End::Reset(answer)),
                    Err(refusal) => drop(answer.send(Err(refusal))),
                }
            }
            Call::Stop => {
                *self.stopping = true;
                self.member.handle_input(now, Input::Stop);
            }
        }
        None
    }

    fn store_snapshots(&mut self) {
        let durable = self.member.durable();
        while let Some((snapshot, answer)) = self.snapshots.pop_front_if(|(it, _)| it.checkpoint.zxid <= durable) {
            self.disk.store(snapshot, |result| {
                let _ = answer.send(result.map_err(|error| Refusal::new(Code::Unavailable, error.to_string())));
            });
        }
    }

    fn issue(&mut self, command: Command, caller: Option<Caller>, answer: Answer<()>, now: Time) {
        self.commands.issued += 1;
        self.commands.waiting.insert(self.commands.issued, answer);
        let address = caller.as_ref().map(|caller| caller.address.ip().to_canonical());
        let subject = caller.and_then(|caller| caller.subject);
        let id = CommandId(self.commands.issued);
        self.member.handle_input(now, Input::Command { id, command, address, subject });
    }

    fn carry_out(&mut self, effect: Effect) -> Option<End> {
        use quorate_zab::Effect::{Ballot, Close, Dial, Read, Send, Write};
        match effect {
            Effect::Zab(Ballot { to, ballot }) => self.peers.send_ballot(to, ballot, self.member),
            Effect::Zab(Dial { stream, to }) => self.peers.dial(stream, to, self.member),
            Effect::Zab(Send { stream, message }) => self.peers.send(stream, message),
            Effect::Zab(Close { stream }) => self.peers.close(stream),
            Effect::Zab(Write { write_id, write }) => self.disk.write(write_id, write),
            Effect::Zab(Read { stream, read }) => self.disk.read(stream, read),
            Effect::Snapshot(snapshot) => self.disk.store_due(snapshot),
            Effect::Outcome { id, result } => {
                if let Some(answer) = self.commands.waiting.remove(&id.0) {
                    let _ = answer.send(result.map_err(status::refusal));
                }
            }
            Effect::Reopen(reason) => return Some(End::Reopen(reason)),
            Effect::Stopped => return Some(End::Stopped),
        }
        None
    }

    fn keep_house(&mut self, now: Time, purged: &mut Instant) {
        self.server.pulse(now);
        self.disk.make_room();
        self.peers.forget_unused_links();
        if let Some(configuration) = self.member.configuration().filter(|logged| logged.founded) {
            self.note.follow(configuration);
        }
        self.commands.waiting.retain(|_, answer| !answer.is_closed());
        if self.server.settings().storage.purge_interval.is_some_and(|interval| purged.elapsed() >= interval) {
            *purged = Instant::now();
            self.disk.purge();
        }
    }
}
