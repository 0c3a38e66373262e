use std::rc::Rc;
use std::time::Instant;

use quorate_wire::{CreateMode, ErrorCode, Read, Request};
use tokio::task::JoinSet;

use crate::recorder::Recorder;
use crate::session::Session;
use crate::setup::{Setup, create, join_all, run_all};

const NODES_PER_SESSION: u32 = 10;
/// A client sends its handshake as soon as it is connected. If all were dialled in one turn, no handshake would leave
/// before the last dial, and the server would sit idle until then. The generator never waits for a reply to dial on.
const DIALLED_IN_A_TURN: u32 = 16;

pub async fn connect(setup: &Rc<Setup>) -> anyhow::Result<Recorder> {
    let (recorder, began) = (Recorder::from_now(), Instant::now());
    let storm = async {
        let mut opening = JoinSet::new();
        for number in 0..setup.parameters.connections {
            let (setup, recorder) = (setup.clone(), recorder.clone());
            opening.spawn_local(
                async move { setup.open(number).await.inspect(|_| recorder.record(began, Instant::now())) },
            );
            if number % DIALLED_IN_A_TURN == 0 {
                tokio::task::yield_now().await;
            }
        }
        join_all(opening).await
    };
    let sessions = recorder.driving(storm).await?;
    run_all(sessions.into_iter().map(Session::close)).await?;
    Ok(recorder)
}

/// No name is used twice, and no watch fires, so whatever a server fails to free piles up.
pub async fn churn(setup: &Rc<Setup>) -> anyhow::Result<Recorder> {
    setup.create_if_absent(&setup.parent(0)).await?;
    let recorder = setup.window();
    recorder
        .run_all((0..setup.parameters.connections).map(|number| {
            let (setup, recorder) = (setup.clone(), recorder.clone());
            async move {
                let value = setup.value();
                while recorder.is_open(Instant::now()) {
                    let (began, mut session) = (Instant::now(), setup.open(number).await?);
                    for _ in 0..NODES_PER_SESSION {
                        let path = format!("{}/{:x}", setup.parent(0), fastrand::u64(..));
                        session.send(&create(&path, &value, CreateMode::Ephemeral), 0, began);
                        session.send(
                            &Request::Read(Read::Exists { path: (path + "-absent").into(), watch: true }),
                            0,
                            began,
                        );
                    }
                    session.drain(Some(ErrorCode::NoNode)).await?;
                    session.close().await?;
                    recorder.record(began, Instant::now());
                }
                Ok(())
            }
        }))
        .await?;
    Ok(recorder)
}
