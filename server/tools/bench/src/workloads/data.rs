//! Workloads in which each session keeps a number of independent requests outstanding.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{bail, ensure};
use quorate_wire::{ANY_VERSION, CreateMode, Read, Request, Response, Write};

use crate::recorder::Recorder;
use crate::session::Session;
use crate::setup::{Setup, create, delete, list};

const MULTI_OPERATIONS: usize = 10;
/// Up to this many nodes, paths are made beforehand and each session remembers the versions that it has seen.
const REMEMBERED_NODES: u32 = 4096;

/// The requests that one session sends, and how it checks the replies.
trait Script: 'static {
    fn send_next(&mut self, session: &mut Session, now: Instant);
    fn check(&mut self, tag: u32, response: Response<'_>) -> anyhow::Result<()>;
}

async fn drive<S: Script>(setup: &Rc<Setup>, script: impl Fn(u32) -> S) -> anyhow::Result<Recorder> {
    let sessions = setup.open_all(setup.parameters.connections).await?;
    let scripts: Vec<_> = (0..setup.parameters.connections).map(script).collect();
    let (recorder, in_flight) = (setup.window(), setup.parameters.in_flight as usize);
    recorder
        .run_all(sessions.into_iter().zip(scripts).map(|(mut session, mut script)| {
            let recorder = recorder.clone();
            async move {
                loop {
                    let now = Instant::now();
                    while session.outstanding() < in_flight && recorder.is_open(now) {
                        script.send_next(&mut session, now);
                    }
                    if session.outstanding() == 0 {
                        return session.close().await;
                    }
                    session
                        .exchange(|pending, outcome, now| {
                            recorder.record(pending.sent_at, now);
                            script.check(pending.tag, outcome?)
                        })
                        .await?;
                }
            }
        }))
        .await?;
    Ok(recorder)
}

/// One session's view of the prepared nodes.
struct Nodes {
    setup: Rc<Setup>,
    random: fastrand::Rng,
    paths: Rc<[String]>,
    path: String,
    value: Vec<u8>,
    versions: Vec<i32>,
}

impl Nodes {
    async fn prepare(setup: &Rc<Setup>) -> anyhow::Result<impl Fn(u32) -> Self> {
        setup.prepare().await?;
        let path = |node| {
            let mut path = String::new();
            setup.write_path(node, &mut path);
            path
        };
        let paths: Rc<[String]> = (0..setup.parameters.nodes.min(REMEMBERED_NODES)).map(path).collect();
        Ok(move |number: u32| Self {
            setup: setup.clone(),
            random: fastrand::Rng::with_seed(number.into()),
            paths: paths.clone(),
            path: String::new(),
            value: setup.value(),
            versions: vec![0; paths.len()],
        })
    }

    /// A random node, its path, and a value for it.
    fn pick(&mut self) -> (u32, &str, &[u8]) {
        let node = self.random.u32(..self.setup.parameters.nodes);
        self.value[..4].copy_from_slice(&node.to_be_bytes());
        let path = self.paths.get(node as usize).unwrap_or_else(|| {
            self.setup.write_path(node, &mut self.path);
            &self.path
        });
        (node, path, &self.value)
    }
}

impl Script for Nodes {
    fn send_next(&mut self, session: &mut Session, now: Instant) {
        let is_read = self.random.u8(..100) < self.setup.parameters.reads;
        let (node, path, value) = self.pick();
        let request = match is_read {
            true => Request::Read(Read::GetData { path: path.into(), watch: false }),
            false => Request::Write(Write::SetData { path: path.into(), data: Some(value), version: ANY_VERSION }),
        };
        session.send(&request, node, now);
    }

    fn check(&mut self, node: u32, response: Response<'_>) -> anyhow::Result<()> {
        let (stat, rise) = match response {
            Response::Stat(stat) => (stat, 1),
            Response::Data { data: Some(data), stat } if data.starts_with(&node.to_be_bytes()) => {
                ensure!(data.len() == self.value.len(), "node {node} has {} bytes", data.len());
                (stat, 0)
            }
            _ => bail!("node {node} has another node's value"),
        };
        if let Some(seen) = self.versions.get_mut(node as usize) {
            ensure!(stat.version >= *seen + rise, "node {node} went from version {seen} to {}", stat.version);
            *seen = stat.version;
        }
        Ok(())
    }
}

pub async fn mixed(setup: &Rc<Setup>) -> anyhow::Result<Recorder> {
    drive(setup, Nodes::prepare(setup).await?).await
}

struct Multi(Nodes);

impl Script for Multi {
    fn send_next(&mut self, session: &mut Session, now: Instant) {
        let mut pick = || {
            let (_, path, value) = self.0.pick();
            (path.to_owned(), value.to_owned())
        };
        let picked: [_; MULTI_OPERATIONS] = std::array::from_fn(|_| pick());
        let writes = picked.iter().map(|(path, value)| Write::SetData {
            path: path.into(),
            data: Some(value),
            version: ANY_VERSION,
        });
        session.send(&Request::Write(Write::Multi(writes.collect())), 0, now);
    }

    fn check(&mut self, _: u32, response: Response<'_>) -> anyhow::Result<()> {
        let Response::Multi(results) = response else { unreachable!("replies are decoded by their request") };
        let done = results.iter().filter(|result| matches!(result, Response::Stat(_))).count();
        ensure!(done == MULTI_OPERATIONS, "a multi failed: {results:?}");
        Ok(())
    }
}

pub async fn multi(setup: &Rc<Setup>) -> anyhow::Result<Recorder> {
    let nodes = Nodes::prepare(setup).await?;
    drive(setup, |number| Multi(nodes(number))).await
}

/// Each delete succeeds only if the create before it took effect, and each create only if the delete before it did.
struct CreateDelete {
    path: String,
    value: Vec<u8>,
    exists: bool,
}

impl Script for CreateDelete {
    fn send_next(&mut self, session: &mut Session, now: Instant) {
        let request =
            if self.exists { delete(&self.path) } else { create(&self.path, &self.value, CreateMode::Persistent) };
        session.send(&request, 0, now);
        self.exists = !self.exists;
    }

    fn check(&mut self, _: u32, response: Response<'_>) -> anyhow::Result<()> {
        ensure!(!matches!(response, Response::Created { path, .. } if path != self.path), "another node was created");
        Ok(())
    }
}

pub async fn create_and_delete(setup: &Rc<Setup>) -> anyhow::Result<Recorder> {
    let (parent, run) = (setup.parent(0), fastrand::u16(..));
    setup.create_if_absent(&parent).await?;
    drive(setup, |number| CreateDelete {
        path: format!("{parent}/c{run}-{number}"),
        value: setup.value(),
        exists: false,
    })
    .await
}

struct Children {
    parent: String,
    expected: usize,
}

impl Script for Children {
    fn send_next(&mut self, session: &mut Session, now: Instant) {
        session.send(&list(&self.parent), 0, now);
    }

    fn check(&mut self, _: u32, response: Response<'_>) -> anyhow::Result<()> {
        let Response::Children { names, .. } = response else { unreachable!("replies are decoded by their request") };
        ensure!(names.len() == self.expected, "{} children were listed, of {}", names.len(), self.expected);
        Ok(())
    }
}

pub async fn children(setup: &Rc<Setup>) -> anyhow::Result<Recorder> {
    setup.prepare().await?;
    let expected = setup.parameters.nodes.min(setup.parameters.per_parent) as usize;
    drive(setup, |_| Children { parent: setup.parent(0), expected }).await
}
