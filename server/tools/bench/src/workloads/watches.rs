use std::rc::Rc;
use std::time::{Duration, Instant};

use quorate_wire::{ANY_VERSION, Read, Request, Write};

use crate::session::Session;
use crate::setup::{Setup, all};
use crate::tally::Tally;

fn watch(path: &str) -> Request<'_> {
    Request::Read(Read::Exists { path: path.into(), watch: true })
}

/// Its latency is the measure. Its rate includes setting the watches again.
pub async fn fan_out(setup: &Rc<Setup>) -> anyhow::Result<Tally> {
    let path: Rc<str> = format!("{}/watched", setup.root).into();
    setup.ensure(&path).await?;
    let (mut watchers, mut writer) = (setup.open_all(setup.shape.connections).await?, setup.open(0).await?);
    let tally = setup.window();
    for round in (1..).take_while(|_| tally.is_open(Instant::now())) {
        watchers = all(watchers.into_iter().map(|mut session| {
            session.send(&watch(&path), 0, Instant::now());
            async move { session.settle(None).await.map(|()| session) }
        }))
        .await?;
        let hearing = all(watchers
            .into_iter()
            .map(|mut session| async move { session.await_events(round).await.map(|()| session) }));
        let (began, change) =
            (Instant::now(), Write::SetData { path: (&*path).into(), data: None, version: ANY_VERSION });
        let change = Request::Write(change);
        let (written, heard) = tokio::try_join!(writer.ask(&change, |_| ()), hearing)?;
        tally.record(began, Instant::now());
        (watchers, ()) = (heard, written?);
    }
    all(watchers.into_iter().chain([writer]).map(Session::close)).await?;
    Ok(tally)
}

/// Leaves the sessions that hold the watches in `held`.
pub async fn watch_all(setup: &Rc<Setup>, held: &mut Vec<Session>) -> anyhow::Result<Tally> {
    setup.prepare().await?;
    let sessions = setup.open_all(setup.shape.connections).await?;
    let tally = Tally::from_now();
    *held = all(sessions.into_iter().zip(0..).map(|(mut session, first)| {
        let (setup, tally) = (setup.clone(), tally.clone());
        async move {
            let (mut nodes, mut path) =
                ((first..setup.shape.nodes).step_by(setup.shape.connections as usize), String::new());
            loop {
                let now = Instant::now();
                for node in nodes.by_ref().take(setup.shape.in_flight as usize - session.outstanding()) {
                    setup.write_path(node, &mut path);
                    session.send(&watch(&path), node, now);
                }
                if session.outstanding() == 0 {
                    return Ok(session);
                }
                session
                    .exchange(|pending, outcome, now| Ok(outcome.map(|_| tally.record(pending.asked_at, now))?))
                    .await?;
            }
        }
    }))
    .await?;
    Ok(tally)
}

pub async fn hold(setup: &Setup, sessions: Vec<Session>) -> anyhow::Result<()> {
    let seconds = setup.shape.seconds;
    let holding = sessions.into_iter().map(|mut session| async move {
        for _ in 0..seconds {
            tokio::time::sleep(Duration::from_secs(1)).await;
            session.ask(&Request::Ping, |_| ()).await??;
        }
        session.close().await
    });
    all(holding).await.map(drop)
}
