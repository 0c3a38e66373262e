//! The sessions and nodes that a workload begins with, and their removal.

use std::fmt::Write as _;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Context;
use quorate_shell::Target;
use quorate_wire::{ANY_VERSION, Acl, Create, CreateMode, CreateOp, ErrorCode, Read, Request, Response, Write};
use tokio::task::JoinSet;

use crate::Parameters;
use crate::recorder::Recorder;
use crate::session::Session;

/// How many sessions are opened at once, unless opening them is what is measured. Apache's listen queue holds 50.
const OPENED_AT_ONCE: usize = 50;
const PREPARING_SESSIONS: u32 = 8;
const PREPARING_IN_FLIGHT: usize = 128;

pub struct Setup {
    target: Target,
    pub parameters: Parameters,
    pub root: String,
}

pub fn create<'a>(path: &'a str, data: &'a [u8], mode: CreateMode) -> Request<'a> {
    let create =
        Create { op: CreateOp::Create, path: path.into(), data: Some(data), acl: Acl::open(), flags: mode.code() };
    Request::Write(Write::Create(create))
}

pub fn delete(path: &str) -> Request<'_> {
    Request::Write(Write::Delete { path: path.into(), version: ANY_VERSION })
}

pub fn list(path: &str) -> Request<'_> {
    Request::Read(Read::GetChildren { path: path.into(), watch: false })
}

pub fn names(response: Response<'_>) -> Vec<String> {
    let Response::Children { names, .. } = response else { unreachable!("replies are decoded by their request") };
    names.into_iter().map(String::from).collect()
}

/// Runs the tasks concurrently. The first failure ends them all.
pub async fn run_all<T: 'static>(
    tasks: impl IntoIterator<Item = impl Future<Output = anyhow::Result<T>> + 'static>,
) -> anyhow::Result<Vec<T>> {
    let mut running = JoinSet::new();
    tasks.into_iter().for_each(|task| drop(running.spawn_local(task)));
    join_all(running).await
}

pub async fn join_all<T: 'static>(mut running: JoinSet<anyhow::Result<T>>) -> anyhow::Result<Vec<T>> {
    let mut results = Vec::new();
    while let Some(result) = running.join_next().await {
        results.push(result??);
    }
    Ok(results)
}

impl Setup {
    pub async fn new(target: Target, parameters: Parameters) -> anyhow::Result<Self> {
        let root = format!("{}/quorate-bench", target.servers.chroot.trim_end_matches('/'));
        let setup = Self { target, parameters, root };
        setup.create_if_absent(&setup.root).await?;
        Ok(setup)
    }

    pub async fn create_if_absent(&self, path: &str) -> anyhow::Result<()> {
        let mut session = self.open(0).await?;
        session.send(&create(path, &[], CreateMode::Persistent), 0, Instant::now());
        session.drain(Some(ErrorCode::NodeExists)).await.with_context(|| format!("cannot create {path}"))?;
        session.close().await
    }

    pub async fn open(&self, number: u32) -> anyhow::Result<Session> {
        let addresses = &self.target.servers.addresses;
        Session::open(&self.target, &addresses[number as usize % addresses.len()]).await
    }

    /// A session's first reply follows all that was committed before it opened, so each sees what was prepared.
    pub async fn open_all(self: &Rc<Self>, count: u32) -> anyhow::Result<Vec<Session>> {
        let mut sessions = Vec::new();
        for numbers in Vec::from_iter(0..count).chunks(OPENED_AT_ONCE) {
            let opening = numbers.iter().map(|&number| (self.clone(), number));
            sessions.extend(run_all(opening.map(|(setup, number)| async move { setup.open(number).await })).await?);
        }
        Ok(sessions)
    }

    pub fn window(&self) -> Recorder {
        Recorder::for_window(self.parameters.warm_up_seconds, Duration::from_secs(self.parameters.seconds.into()))
    }

    pub fn parent(&self, number: u32) -> String {
        format!("{}/p{number}", self.root)
    }

    pub fn write_path(&self, node: u32, path: &mut String) {
        path.clear();
        write!(path, "{}/p{}/n{node}", self.root, node / self.parameters.per_parent).expect("a string has room");
    }

    /// A value that does not compress. Its first four bytes are for the number of its node.
    pub fn value(&self) -> Vec<u8> {
        std::iter::repeat_with(|| fastrand::u8(..)).take(self.parameters.value_bytes as usize).collect()
    }

    pub async fn prepare(self: &Rc<Self>) -> anyhow::Result<()> {
        if self.parameters.filled { Ok(()) } else { self.fill().await.map(drop) }
    }

    pub async fn fill(self: &Rc<Self>) -> anyhow::Result<Recorder> {
        let mut session = self.open(0).await?;
        for parent in 0..self.parameters.nodes.div_ceil(self.parameters.per_parent) {
            session.send(&create(&self.parent(parent), &[], CreateMode::Persistent), 0, Instant::now());
        }
        session.drain(Some(ErrorCode::NodeExists)).await?;
        session.close().await?;

        let sessions = self.open_all(PREPARING_SESSIONS).await?;
        let recorder = Recorder::from_now();
        recorder
            .run_all(
                sessions
                    .into_iter()
                    .zip(0..)
                    .map(|(session, first)| self.clone().fill_share(session, first, recorder.clone())),
            )
            .await?;
        Ok(recorder)
    }

    async fn fill_share(self: Rc<Self>, mut session: Session, first: u32, recorder: Recorder) -> anyhow::Result<()> {
        let mut nodes = (first..self.parameters.nodes).step_by(PREPARING_SESSIONS as usize);
        let (mut path, mut value) = (String::new(), self.value());
        loop {
            let now = Instant::now();
            for node in nodes.by_ref().take(PREPARING_IN_FLIGHT - session.outstanding()) {
                self.write_path(node, &mut path);
                value[..4].copy_from_slice(&node.to_be_bytes());
                session.send(&create(&path, &value, CreateMode::Persistent), node, now);
            }
            if session.outstanding() == 0 {
                return session.close().await;
            }
            session
                .exchange(|pending, outcome, now| {
                    recorder.record(pending.sent_at, now);
                    let hint = "cannot create a node; after a run with --keep, give --filled";
                    outcome.map(drop).context(hint)
                })
                .await?;
        }
    }

    /// Workloads make nothing deeper than the root's grandchildren.
    pub async fn remove_all(&self) -> anyhow::Result<()> {
        let mut session = self.open(0).await?;
        for parent in session.call(&list(&self.root), names).await?? {
            let parent = format!("{}/{parent}", self.root);
            for names in session.call(&list(&parent), names).await??.chunks(1000) {
                names.iter().for_each(|name| session.send(&delete(&format!("{parent}/{name}")), 0, Instant::now()));
                session.drain(Some(ErrorCode::NoNode)).await?;
            }
            session.call(&delete(&parent), |_| ()).await??;
        }
        session.call(&delete(&self.root), |_| ()).await??;
        session.close().await
    }
}
