//! Serving HTTP, with TLS or without.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tracing::debug;

use crate::{Socket, Transport};

const MAX_CONNECTIONS: usize = 128;
/// Bounds a request's head, and what a connection buffers in each direction.
const BUFFER_BYTES: usize = 16 << 10;

struct Connection {
    task: JoinHandle<()>,
    has_sent_request: Arc<AtomicBool>,
}

/// Who sent a request. Every handler can take it as an `Extension`.
#[derive(Clone, Debug)]
pub struct Caller {
    pub address: SocketAddr,
    /// Whether it came over TLS.
    pub secure: bool,
    /// Of the certificate that it presented.
    pub subject: Option<String>,
}

/// `idle_timeout` bounds the handshake, and the wait for each request's head.
pub async fn serve(listener: TcpListener, router: Router, transport: Transport, idle_timeout: Duration) {
    let mut connections = VecDeque::<Connection>::new();
    loop {
        let (stream, address) = crate::accept(&listener).await;
        connections.retain(|connection| !connection.task.is_finished());
        if connections.len() >= MAX_CONNECTIONS {
            evict_one(&mut connections).await;
        }
        let has_sent_request = Arc::<AtomicBool>::default();
        let (router, transport, flag) = (router.clone(), transport.clone(), has_sent_request.clone());
        let task = tokio::spawn(async move {
            if let Err(error) = serve_connection(stream, address, router, transport, idle_timeout, flag).await {
                debug!(%address, %error, "an HTTP connection failed");
            }
        });
        connections.push_back(Connection { task, has_sent_request });
    }
}

/// Closes the oldest connection, or idle sockets could lock a liveness probe out and get the member restarted. If most
/// have sent no request, it closes the oldest of those, so that they cannot cut off a backup either.
async fn evict_one(connections: &mut VecDeque<Connection>) {
    let mut idle = (0..connections.len()).filter(|&index| !connections[index].has_sent_request.load(Relaxed));
    let oldest = idle.next().filter(|_| idle.count() >= MAX_CONNECTIONS / 2).unwrap_or(0);
    if let Some(Connection { task, .. }) = connections.remove(oldest) {
        task.abort();
        // Its buffers are freed only then.
        let _ = task.await;
    }
}

async fn serve_connection(
    stream: TcpStream,
    address: SocketAddr,
    router: Router,
    transport: Transport,
    idle_timeout: Duration,
    has_sent_request: Arc<AtomicBool>,
) -> io::Result<()> {
    // The kernel would take megabytes for a caller that never reads, and charge them to the member's cgroup.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&stream).set_tcp_notsent_lowat(BUFFER_BYTES as u32)?;
    let handshake = async {
        io::Result::Ok(match transport.choose(&stream).await? {
            None => (Box::new(stream) as Socket, Caller { address, secure: false, subject: None }),
            Some(tls) => {
                let config = match transport {
                    Transport::TlsOrToken(_) => tls.server_config_for_tokens(),
                    _ => tls.server_config(),
                };
                let (stream, subject) = crate::accept_with(config.into(), stream).await?;
                (stream as Socket, Caller { address, secure: true, subject })
            }
        })
    };
    let (socket, caller) = tokio::time::timeout(idle_timeout, handshake).await??;
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        has_sent_request.store(true, Relaxed);
        request.extensions_mut().insert(caller.clone());
        routes.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(idle_timeout).max_buf_size(BUFFER_BYTES);
    builder.serve_connection(TokioIo::new(socket), service).await.map_err(io::Error::other)
}
