//! ZooKeeper's lock recipe: each contender watches only the one ahead of it.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, ensure};
use quorate_wire::{CreateMode, ErrorCode, Read, Request, Response};

use crate::recorder::Recorder;
use crate::session::Session;
use crate::setup::{Setup, create, delete, list};

pub async fn contend(setup: &Rc<Setup>) -> anyhow::Result<Recorder> {
    let lock: Rc<str> = format!("{}/lock", setup.root).into();
    setup.create_if_absent(&lock).await?;
    let sessions = setup.open_all(setup.parameters.connections).await?;
    // Holders follow in the order of their names, so one that is granted the lock early shows as a step back.
    let (recorder, last_holder) = (setup.window(), Rc::new(Cell::new(String::new())));
    recorder
        .run_all(sessions.into_iter().map(|mut session| {
            let (lock, recorder, last_holder) = (lock.clone(), recorder.clone(), last_holder.clone());
            async move {
                while recorder.is_open(Instant::now()) {
                    let began = Instant::now();
                    let own = acquire(&mut session, &lock).await?;
                    ensure!(last_holder.replace(own.clone()) < own, "{own} was granted the lock out of turn");
                    recorder.record(began, Instant::now());
                    session.call(&delete(&own), |_| ()).await??;
                }
                session.close().await
            }
        }))
        .await?;
    Ok(recorder)
}

async fn acquire(session: &mut Session, lock: &str) -> anyhow::Result<String> {
    let created = |response: Response<'_>| match response {
        Response::Created { path, .. } => path.to_owned(),
        _ => unreachable!("replies are decoded by their request"),
    };
    let own = session.call(&create(&format!("{lock}/"), &[], CreateMode::EphemeralSequential), created).await??;
    let name = &own[lock.len() + 1..];
    let ahead = |response: Response<'_>| {
        let Response::Children { names, .. } = response else { unreachable!("replies are decoded by their request") };
        let ahead = names.iter().filter(|other| **other < name).max().map(|other| format!("{lock}/{other}"));
        names.contains(&name).then_some(ahead)
    };
    while let Some(path) = session.call(&list(lock), ahead).await??.context("a contender's own node is not listed")? {
        let events = session.events;
        match session.call(&Request::Read(Read::GetData { path: path.into(), watch: true }), |_| ()).await? {
            Ok(()) => session.await_events(events + 1).await?,
            Err(ErrorCode::NoNode) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(own)
}
