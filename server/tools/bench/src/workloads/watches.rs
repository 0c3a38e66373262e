use std::rc::Rc;
use std::time::{Duration, Instant};

use quorate_wire::{ANY_VERSION, Read, Request, Write};

use crate::recorder::Recorder;
use crate::session::Session;
use crate::setup::{Setup, run_all};

fn watch(path: &str) -> Request<'_> {
    Request::Read(Read::Exists { path: path.into(), watch: true })
}

/// The result to read is the latency. The rate also includes the time to set the watches again.
pub async fn fan_out(setup: &Rc<Setup>) -> anyhow::Result<Recorder> {
    let path: Rc<str> = format!("{}/watched", setup.root).into();
    setup.create_if_absent(&path).await?;
    let (mut watchers, mut writer) = (setup.open_all(setup.parameters.connections).await?, setup.open(0).await?);
    let recorder = setup.window();
    for round in (1..).take_while(|_| recorder.is_open(Instant::now())) {
        watchers = run_all(watchers.into_iter().map(|mut session| {
            session.send(&watch(&path), 0, Instant::now());
            async move { session.drain(None).await.map(|()| session) }
        }))
        .await?;
        let notifying = run_all(
            watchers.into_iter().map(|mut session| async move { session.await_events(round).await.map(|()| session) }),
        );
        let (began, change) =
            (Instant::now(), Write::SetData { path: (&*path).into(), data: None, version: ANY_VERSION });
        let change = Request::Write(change);
        let (written, notified) = tokio::try_join!(writer.call(&change, |_| ()), notifying)?;
        recorder.record(began, Instant::now());
        (watchers, ()) = (notified, written?);
    }
    run_all(watchers.into_iter().chain([writer]).map(Session::close)).await?;
    Ok(recorder)
}

/// Leaves the sessions that hold the watches in `held`.
pub async fn watch_all(setup: &Rc<Setup>, held: &mut Vec<Session>) -> anyhow::Result<Recorder> {
    setup.prepare().await?;
    let sessions = setup.open_all(setup.parameters.connections).await?;
    let recorder = Recorder::from_now();
    *held = run_all(sessions.into_iter().zip(0..).map(|(mut session, first)| {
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
