use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use quorate_wire::{ANY_VERSION, Read, Request, Write};
use tokio::sync::Notify;

use crate::recorder::Recorder;
use crate::session::Session;
use crate::setup::{Setup, run_all};

fn watch(path: &str) -> Request<'_> {
    Request::Read(Read::Exists { path: path.into(), watch: true })
}

/// Lets one task wait until each of the others has arrived.
struct Arrivals {
    expected: u32,
    count: Cell<u32>,
    complete: Notify,
}

impl Arrivals {
    fn arrive(&self) {
        self.count.set((self.count.get() + 1) % self.expected);
        if self.count.get() == 0 {
            self.complete.notify_one();
        }
    }
}

/// The result to read is the latency: from sending the change until the last watcher has its event. The rate also
/// includes the time to set the watches again.
pub async fn fan_out(setup: &Rc<Setup>) -> anyhow::Result<Recorder> {
    let path: Rc<str> = format!("{}/watched", setup.root).into();
    setup.create_if_absent(&path).await?;
    let expected = setup.parameters.connections;
    let (watchers, mut writer) = (setup.open_all(expected).await?, setup.open(0).await?);
    let arrivals = Rc::new(Arrivals { expected, count: Cell::new(0), complete: Notify::new() });
    // A watcher's task lasts through all rounds, so that none is spawned or joined while the clock runs.
    let (next_round, rounds) = tokio::sync::watch::channel(());
    let watching = run_all(watchers.into_iter().map(|mut session| {
        let (path, arrivals, mut rounds) = (path.clone(), arrivals.clone(), rounds.clone());
        async move {
            while rounds.changed().await.is_ok() {
                let events = session.events;
                session.call(&watch(&path), |_| ()).await??;
                ensure!(session.events == events, "a watch fired before the change");
                arrivals.arrive();
                session.await_events(events + 1).await?;
                arrivals.arrive();
            }
            session.close().await
        }
    }));
    let recorder = setup.window();
    let changing = async {
        let change = Request::Write(Write::SetData { path: (&*path).into(), data: None, version: ANY_VERSION });
        while recorder.is_open(Instant::now()) {
            next_round.send_replace(());
            arrivals.complete.notified().await;
            let began = Instant::now();
            let notified = async {
                arrivals.complete.notified().await;
                recorder.record(began, Instant::now());
                Ok(())
            };
            let written = async { anyhow::Ok(writer.call(&change, |_| ()).await??) };
            recorder.driving(async { tokio::try_join!(written, notified) }).await?;
        }
        drop(next_round);
        writer.close().await
    };
    tokio::try_join!(watching, changing)?;
    Ok(recorder)
}

/// Leaves the sessions that hold the watches in `held`.
pub async fn watch_all(setup: &Rc<Setup>, held: &mut Vec<Session>) -> anyhow::Result<Recorder> {
    setup.prepare().await?;
    let sessions = setup.open_all(setup.parameters.connections).await?;
    let recorder = Recorder::from_now();
    *held = recorder
        .run_all(sessions.into_iter().zip(0..).map(|(mut session, first)| {
            let (setup, recorder) = (setup.clone(), recorder.clone());
            async move {
                let (mut nodes, mut path) =
                    ((first..setup.parameters.nodes).step_by(setup.parameters.connections as usize), String::new());
                loop {
                    let now = Instant::now();
                    for node in nodes.by_ref().take(setup.parameters.in_flight as usize - session.outstanding()) {
                        setup.write_path(node, &mut path);
                        session.send(&watch(&path), node, now);
                    }
                    if session.outstanding() == 0 {
                        return Ok(session);
                    }
                    session
                        .exchange(|pending, outcome, now| Ok(outcome.map(|_| recorder.record(pending.sent_at, now))?))
                        .await?;
                }
            }
        }))
        .await?;
    Ok(recorder)
}

pub async fn hold(setup: &Setup, sessions: Vec<Session>) -> anyhow::Result<()> {
    let seconds = setup.parameters.seconds;
    let holding = sessions.into_iter().map(|mut session| async move {
        for _ in 0..seconds {
            tokio::time::sleep(Duration::from_secs(1)).await;
            session.call(&Request::Ping, |_| ()).await??;
        }
        session.close().await
    });
    run_all(holding).await.map(drop)
}
