//! Carries out the bridge's effects, each on a task of the member's thread.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use parking_lot::Mutex;
use quorate_bridge::{Effect, Input, LinkId, Probe};
use quorate_settings::ApacheServer;
use quorate_tls::Tls;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{Notify, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use super::{ask, connect_to_client_port, connect_to_quorum_port};
use crate::server::Server;

const READ_BYTES: usize = 256 << 10;

pub struct Sockets {
    servers: Vec<Arc<Target>>,
    tls: Option<Tls>,
    links: HashMap<LinkId, Link>,
    /// Dropping it ends them all.
    tasks: JoinSet<()>,
    sender: mpsc::UnboundedSender<Input>,
    inputs: mpsc::UnboundedReceiver<Input>,
}

struct Target {
    server: ApacheServer,
    /// Where it last answered. A pod's name leaves DNS before its address stops refusing connections.
    last_seen: Mutex<Option<IpAddr>>,
}

struct Link {
    /// What is queued is bounded by the requests that the members have outstanding.
    output: mpsc::UnboundedSender<Bytes>,
    may_read: Arc<Notify>,
    task: AbortHandle,
}

impl Sockets {
    pub fn new(server: &Server) -> Self {
        let servers = server.settings().bridge.iter().flat_map(|bridge| &bridge.servers);
        let servers = servers.map(|server| Target { server: server.clone(), last_seen: None.into() }.into()).collect();
        let (sender, inputs) = mpsc::unbounded_channel();
        let tls = server.certificates().apache.clone();
        Self { servers, tls, links: HashMap::new(), tasks: JoinSet::new(), sender, inputs }
    }

    /// Returns whether it added any.
    #[inline]
    pub fn poll(&mut self, context: &mut Context<'_>, inputs: &mut Vec<Input>) -> bool {
        !self.servers.is_empty() && self.inputs.poll_recv_many(context, inputs, usize::MAX).is_ready()
    }

    pub fn execute(&mut self, effect: Effect) {
        while self.tasks.try_join_next().is_some() {}
        let inputs = self.sender.clone();
        match effect {
            Effect::Dial { link, server } => {
                let (target, tls) = (self.servers[server].clone(), self.tls.clone());
                let ((output, queued), may_read) = (mpsc::unbounded_channel(), Arc::new(Notify::new()));
                let permits = may_read.clone();
                let task = self.tasks.spawn(async move {
                    let ended = run_link(link, (&target.server, tls.as_ref()), queued, &permits, &inputs).await;
                    let _ = inputs.send(Input::Closed { link, cause: describe(&ended, tls.is_some()) });
                });
                self.links.insert(link, Link { output, may_read, task });
            }
            Effect::Send { link, bytes } => drop(self.links.get(&link).map(|link| link.output.send(bytes))),
            Effect::Receive(link) => self.links.get(&link).into_iter().for_each(|link| link.may_read.notify_one()),
            Effect::Close(link) => self.links.remove(&link).into_iter().for_each(|link| link.task.abort()),
            Effect::Probe { id, server, timeout_ms, is_urgent } => {
                let target = self.servers[server].clone();
                self.tasks.spawn(async move {
                    let probe = target.probe(Duration::from_millis(timeout_ms), is_urgent).await;
                    let _ = inputs.send(Input::Probed { id, probe });
                });
            }
        }
    }
}

impl Target {
    async fn probe(&self, limit: Duration, is_urgent: bool) -> Probe {
        let known = self.last_seen.lock().filter(|_| is_urgent);
        let srvr = async {
            let stream = connect_to_client_port(&self.server.client, known).await?;
            let address = stream.peer_addr().ok().map(|address| address.ip());
            // A process that is ending accepts and then resets.
            Ok::<_, io::Error>((address, ask(stream, "srvr").await))
        };
        let (address, srvr) = match timeout(limit, srvr).await {
            Ok(Ok((address, Ok(srvr)))) if !srvr.is_empty() => (address, srvr),
            Ok(Ok(_)) => return Probe::NotServing,
            Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused => return Probe::Refused,
            _ => return Probe::Unreachable,
        };
        *self.last_seen.lock() = address;
        let cons = async { ask(connect_to_client_port(&self.server.client, address).await?, "cons").await };
        let cons = if is_urgent { None } else { timeout(limit, cons).await.ok().and_then(Result::ok) };
        Probe::parse(&srvr, cons.as_deref())
    }
}

/// Returns why it ended. A failure to send waits for the reader, since what Apache sent before may be the proof.
async fn run_link(
    link: LinkId,
    (server, tls): (&ApacheServer, Option<&Tls>),
    mut queued: mpsc::UnboundedReceiver<Bytes>,
    may_read: &Notify,
    inputs: &mpsc::UnboundedSender<Input>,
) -> io::Error {
    let (mut reader, mut writer) = match connect_to_quorum_port(server, tls).await {
        Ok(stream) => tokio::io::split(stream),
        Err(error) => return error,
    };
    let write = async {
        while let Some(bytes) = queued.recv().await
            && writer.write_all(&bytes).await.is_ok()
            && writer.flush().await.is_ok()
        {}
        std::future::pending().await
    };
    let read = async {
        let mut buffer = BytesMut::new();
        loop {
            may_read.notified().await;
            buffer.reserve(READ_BYTES);
            match reader.read_buf(&mut buffer).await {
                Ok(0) => return io::ErrorKind::UnexpectedEof.into(),
                Ok(_) => drop(inputs.send(Input::Received { link, bytes: buffer.split().freeze() })),
                Err(error) => return error,
            }
        }
    };
    tokio::select! {
        error = read => error,
        error = write => error,
    }
}

fn describe(error: &io::Error, has_tls: bool) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset if !has_tls => {
            "Apache hung up. If it does so at once, it may want quorate.bridge.ssl or quorate.bridge.sasl".into()
        }
        _ => error.to_string(),
    }
}
