//! The member's event loop. It passes inputs in and executes effects, until the member stops or must be reopened.

use std::collections::{HashMap, VecDeque};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;
use quorate_admin::{Code, Refusal};
use quorate_member::{Command, CommandId, Effect, FrozenMember, Input, Member, Poll as MemberPoll, Reopen, Snapshot};
use quorate_net::http::Caller;
use quorate_storage::Error;
use quorate_zab::Time;
use tokio::sync::mpsc;

use super::disk::{Completion, DiskWorker};
use crate::apache::Sockets;
use crate::peers::Peers;
use crate::restart::KeeperAddress;
use crate::run_queue::Runner;
use crate::server::{Call, ReplySender, Server, StoredSnapshot};
use crate::voters_file::VotersFile;
use crate::{clock, status};

const MAINTENANCE_INTERVAL_MS: u64 = 1_000;

/// Why the event loop ended.
pub enum Exit {
    Stopped,
    Frozen(FrozenMember),
    Reopen(Reopen),
    Failed(Error),
    Recover(ReplySender<()>),
    Reset(ReplySender<()>),
}

pub struct EventLoop<'a> {
    pub server: &'a Server,
    pub calls: &'a mut mpsc::Receiver<Call>,
    pub member: &'a mut Member,
    pub peers: &'a mut Peers,
    pub clients: &'a mut Runner,
    pub apache: Sockets,
    pub disk: &'a mut DiskWorker,
    pub completions: mpsc::UnboundedReceiver<Completion>,
    pub voters_file: &'a mut VotersFile,
    /// Set once a stop was requested. The driver owns it, since the loop may then end for another reason.
    pub stopping: &'a mut bool,
    /// Set with `stopping`, if the connections are to be kept.
    pub keeper: &'a mut Option<KeeperAddress>,
    pub commands: Commands,
    /// Snapshots that callers asked for, which wait for the log to be durable through them.
    pub snapshots: VecDeque<(Snapshot, ReplySender<StoredSnapshot>)>,
}

/// Callers that wait for the outcome of a command.
#[derive(Default)]
pub struct Commands {
    issued: u64,
    waiting: HashMap<u64, ReplySender<()>>,
}

/// Lets client connections wake the event loop. Any number of wake-ups during an iteration count as one.
#[derive(Default)]
struct LoopWaker {
    is_woken: AtomicBool,
    task: AtomicWaker,
}

impl Wake for LoopWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_woken.swap(true, Ordering::AcqRel) {
            self.task.wake();
        }
    }
}

impl EventLoop<'_> {
    pub async fn run(mut self) -> Exit {
        let waker = Arc::<LoopWaker>::default();
        self.member.set_waker(Waker::from(waker.clone()));
        let (mut calls, mut completions, mut from_apache) = (Vec::new(), Vec::new(), Vec::new());
        let (mut timer, mut timer_at) = (pin!(tokio::time::sleep(Duration::ZERO)), Time(0));
        let (mut next_maintenance, mut last_purge) = (Time(0), Instant::now());
        loop {
            let now = clock::monotonic();
            self.peers.deliver(self.member, now);
            from_apache.drain(..).for_each(|input| self.member.handle_input(now, Input::Apache(input)));
            for completion in completions.drain(..) {
                match completion {
                    Ok(input) => self.member.handle_input(now, input),
                    Err(error) => return Exit::Failed(error),
                }
            }
            if let Some(exit) = calls.drain(..).find_map(|call| self.handle_call(call, now)) {
                return exit;
            }
            let deadline = loop {
                match self.member.poll(clock::now) {
                    MemberPoll::Effect(effect) => {
                        if let Some(exit) = self.execute(effect) {
                            return exit;
                        }
                    }
                    MemberPoll::Wait(deadline) => break deadline,
                }
            };
            let (began, now) = (now, clock::monotonic());
            if now > began {
                self.server.metrics_mut().busy_ms += now.since(began);
            }
            self.store_snapshots();
            if now >= next_maintenance {
                next_maintenance = now + MAINTENANCE_INTERVAL_MS;
                self.run_maintenance(now, &mut last_purge);
            }

            let deadline = deadline.min(next_maintenance);
            let is_busy = deadline <= now;
            if !is_busy && std::mem::replace(&mut timer_at, deadline) != deadline {
                timer.as_mut().reset(clock::instant(deadline).into());
            }
            let mut gather = |context: &mut Context<'_>| {
                // Waking this task while it runs would only have it polled once more.
                waker.task.take();
                // The peers first, since a commit waits for their disks and for the way there and back.
                let has_messages = self.peers.poll(context);
                self.disk.submit();
                self.clients.run();
                waker.task.register(context.waker());
                let ready = [
                    is_busy || timer.as_mut().poll(context).is_ready(),
                    waker.is_woken.swap(false, Ordering::AcqRel),
                    has_messages,
                    self.clients.has_tasks(context.waker()),
                    self.apache.poll(context, &mut from_apache),
                    self.completions.poll_recv_many(context, &mut completions, usize::MAX).is_ready(),
                    self.calls.poll_recv_many(context, &mut calls, 1).is_ready(),
                ];
                ready.contains(&true)
            };
            let mut has_slept = false;
            poll_fn(|context| {
                if gather(context) {
                    return Poll::Ready(());
                }
                has_slept = true;
                Poll::Pending
            })
            .await;
            // The runtime learns of ready sockets, and runs the tasks for ballots, only while this one waits. What has
            // arrived must be read before a peer's failure timeout is checked.
            if !has_slept || clock::monotonic() >= deadline {
                tokio::task::yield_now().await;
                poll_fn(|context| Poll::Ready(gather(context))).await;
            }
        }
    }

    fn handle_call(&mut self, call: Call, now: Time) -> Option<Exit> {
        match call {
            Call::Inspect(reply) => drop(reply.send(Ok(self.member.inspect(clock::now())))),
            Call::Capture(reply) => drop(reply.send(Ok((self.member.inspect(clock::now()), self.member.snapshot())))),
            Call::SessionDeadlines(reply) => drop(reply.send(Ok(self.member.session_deadlines()))),
            Call::Peer(id, reply) => drop(reply.send(Ok(self.peers.client(id, self.member)))),
            Call::Status(reply) => {
                let mut status = status::report(self.server, self.member);
                if let Some(stall) = &mut status.stall {
                    stall.message.extend(self.peers.failures().iter().map(|failure| format!(". {failure}")));
                }
                let _ = reply.send(Ok(status));
            }
            Call::Command(mut command, caller, reply) => {
                if let Command::Members { membership, .. } = &mut command {
                    self.peers.add_client_addresses(&mut membership.members, self.member);
                }
                self.issue(command, Some(caller), reply, now);
            }
            Call::Found { disk, membership, reply } => {
                match status::check_disk(&disk, &status::report(self.server, self.member)) {
                    Ok(()) => {
                        self.peers.learn_addresses(&membership.members);
                        self.issue(Command::Found(membership), None, reply, now);
                    }
                    Err(refusal) => drop(reply.send(Err(refusal))),
                }
            }
            Call::Snapshot(reply) => match self.member.snapshot() {
                Some(snapshot) => self.snapshots.push_back((snapshot, reply)),
                None => drop(reply.send(Err(Refusal::new(Code::Unavailable, "there is nothing to snapshot yet")))),
            },
            Call::Recover(request, reply) => {
                match status::check_recover(self.server.settings(), &request, &status::report(self.server, self.member))
                {
                    Ok(()) => return Some(Exit::Recover(reply)),
                    Err(refusal) => drop(reply.send(Err(refusal))),
                }
            }
            Call::Reset(request, reply) => {
                match status::check_disk(&request.disk, &status::report(self.server, self.member)) {
                    Ok(()) => return Some(Exit::Reset(reply)),
                    Err(refusal) => drop(reply.send(Err(refusal))),
                }
            }
            Call::Stop => {
                *self.stopping = true;
                self.member.handle_input(now, Input::Stop);
            }
            Call::Freeze(keeper) => {
                (*self.stopping, *self.keeper) = (true, Some(keeper));
                self.member.handle_input(now, Input::Freeze);
            }
        }
        None
    }

    fn store_snapshots(&mut self) {
        let durable = self.member.durable();
        while let Some((snapshot, reply)) = self.snapshots.pop_front_if(|(it, _)| it.checkpoint.zxid <= durable) {
            self.disk.store_snapshot(snapshot, |result| {
                let _ = reply.send(result.map_err(|error| Refusal::new(Code::Unavailable, error.to_string())));
            });
        }
    }

    fn issue(&mut self, command: Command, caller: Option<Caller>, reply: ReplySender<()>, now: Time) {
        self.commands.issued += 1;
        self.commands.waiting.insert(self.commands.issued, reply);
        let address = caller.as_ref().map(|caller| caller.address.ip().to_canonical());
        let subject = caller.and_then(|caller| caller.subject);
        let id = CommandId(self.commands.issued);
        self.member.handle_input(now, Input::Command { id, command, address, subject });
    }

    fn execute(&mut self, effect: Effect) -> Option<Exit> {
        use quorate_zab::Effect::{Ballot, Close, Dial, Read, Send, Write};
        match effect {
            Effect::Zab(Ballot { to, ballot }) => self.peers.send_ballot(to, ballot, self.member),
            Effect::Zab(Dial { stream, to }) => self.peers.dial(stream, to, self.member),
            Effect::Zab(Send { stream, message }) => self.peers.send(stream, message),
            Effect::Zab(Close { stream }) => self.peers.close(stream),
            Effect::Zab(Write { write_id, write }) => self.disk.write(write_id, write),
            Effect::Zab(Read { stream, read }) => self.disk.read(stream, read),
            Effect::Apache(effect) => self.apache.execute(effect),
            Effect::Snapshot(snapshot) => self.disk.store_scheduled_snapshot(snapshot),
            Effect::Outcome { id, result } => {
                if let Some(reply) = self.commands.waiting.remove(&id.0) {
                    let _ = reply.send(result.map_err(status::refusal));
                }
            }
            Effect::Reopen(reason) => return Some(Exit::Reopen(reason)),
            Effect::Stopped => return Some(Exit::Stopped),
            Effect::Frozen(frozen) => return Some(Exit::Frozen(frozen)),
        }
        None
    }

    fn run_maintenance(&mut self, now: Time, last_purge: &mut Instant) {
        self.server.record_liveness(now);
        self.disk.make_room();
        self.peers.forget_unused_links();
        if let Some(configuration) = self.member.configuration().filter(|logged| logged.founded) {
            self.voters_file.update(configuration);
        }
        self.commands.waiting.retain(|_, reply| !reply.is_closed());
        if self.server.settings().storage.purge_interval.is_some_and(|interval| last_purge.elapsed() >= interval) {
            *last_purge = Instant::now();
            self.disk.purge();
        }
    }
}
