//! ZooKeeper's lock recipe: the ephemeral node with the lowest sequence number holds the lock.

use quorate_wire::{ANY_VERSION, CreateMode, ErrorCode, Read, Request, Response, Write};

use super::{Purpose, workload};
use crate::checks::CheckResult;
use crate::world::World;

const LOCK: &str = "/lock";
const SEQUENCE_DIGITS: usize = 10;

/// A lost connection makes it `Free`: the client stops relying on the lock, and finds its node again by name.
#[derive(Default)]
pub enum Lock {
    #[default]
    Free,
    Requesting,
    /// It waits for this predecessor to be deleted.
    Waiting(String),
    Held(String),
}

impl World {
    /// Asks for the lock, or gives it up.
    pub(super) fn toggle_lock(&mut self, index: usize) {
        match &self.clients[index].lock {
            Lock::Free => self.list_contenders(index),
            Lock::Held(path) => {
                let delete = Write::Delete { path: path.clone().into(), version: ANY_VERSION };
                self.send_lock_request(index, Request::Write(delete));
            }
            Lock::Requesting | Lock::Waiting(_) => {}
        }
    }

    fn send_lock_request(&mut self, index: usize, request: Request<'static>) {
        self.clients[index].lock = Lock::Requesting;
        self.send_requests(index, vec![request], Purpose::Lock);
    }

    fn list_contenders(&mut self, index: usize) {
        self.send_lock_request(index, Request::Read(Read::GetChildren2 { path: LOCK.into(), watch: false }));
    }

    pub(super) fn handle_lock_event(&mut self, index: usize, path: &str) {
        if matches!(&self.clients[index].lock, Lock::Waiting(predecessor) if predecessor == path) {
            self.list_contenders(index);
        }
    }

    pub(super) fn handle_lock_reply(
        &mut self,
        index: usize,
        request: &Request<'_>,
        result: &Result<Response<'_>, ErrorCode>,
    ) -> CheckResult {
        match (request, result) {
            (_, Ok(Response::Children { names, .. })) => return self.handle_contenders(index, names.clone()),
            (_, Err(ErrorCode::QuotaExceeded)) => self.clients[index].lock = Lock::Free,
            (Request::Read(Read::GetChildren2 { .. }), Err(_)) => self.send_lock_request(index, workload::create(LOCK)),
            (Request::Read(Read::Exists { path, .. }), Ok(_)) => {
                self.clients[index].lock = Lock::Waiting(path.to_string())
            }
            (Request::Write(Write::Delete { .. }), _) => self.clients[index].lock = Lock::Free,
            _ => self.list_contenders(index),
        }
        Ok(())
    }

    fn handle_contenders(&mut self, index: usize, mut names: Vec<&str>) -> CheckResult {
        names.sort_by_key(|name| &name[name.len() - SEQUENCE_DIGITS..]);
        let prefix = format!("{}-", self.clients[index].session());
        let path = |name: &str| format!("{LOCK}/{name}");
        match names.iter().position(|name| name.starts_with(&prefix)) {
            Some(0) => {
                self.clients[index].lock = Lock::Held(path(names[0]));
                return self.check_lock();
            }
            Some(place) => {
                let watch = Read::Exists { path: path(names[place - 1]).into(), watch: true };
                self.send_lock_request(index, Request::Read(watch));
            }
            None => {
                let create = workload::create_op(path(&prefix).into(), None, CreateMode::EphemeralSequential);
                self.send_lock_request(index, Request::Write(Write::Create(create)));
            }
        }
        Ok(())
    }
}
