use std::rc::Rc;
use std::time::Instant;

use quorate_wire::{CreateMode, ErrorCode, Read, Request};

use crate::session::Session;
use crate::setup::{Setup, all, create};
use crate::tally::Tally;

const NODES_PER_SESSION: u32 = 10;

pub async fn connect(setup: &Rc<Setup>) -> anyhow::Result<Tally> {
    let (tally, began) = (Tally::from_now(), Instant::now());
    let sessions = all((0..setup.shape.connections).map(|number| {
        let (setup, tally) = (setup.clone(), tally.clone());
        async move { setup.open(number).await.inspect(|_| tally.record(began, Instant::now())) }
    }))
    .await?;
    all(sessions.into_iter().map(Session::close)).await?;
    Ok(tally)
}

/// No name is used twice, and no watch fires, so whatever a server fails to free piles up.
pub async fn churn(setup: &Rc<Setup>) -> anyhow::Result<Tally> {
    setup.ensure(&setup.parent(0)).await?;
    let tally = setup.window();
    all((0..setup.shape.connections).map(|number| {
        let (setup, tally) = (setup.clone(), tally.clone());
        async move {
            let value = setup.value();
            while tally.is_open(Instant::now()) {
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
                session.settle(Some(ErrorCode::NoNode)).await?;
                session.close().await?;
                tally.record(began, Instant::now());
            }
            Ok(())
        }
    }))
    .await?;
    Ok(tally)
}
