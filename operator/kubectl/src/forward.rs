//! A port on loopback that leads to a port of a pod.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, OnceLock};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::client::UpgradeConnectionError;
use quorate_shell::{Exit, Stream, Tls};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::kubernetes::explain;

/// Each is a connection to the API server. Further ones wait in the listener's backlog.
const MAX_CONNECTIONS: usize = 64;

#[derive(Clone)]
pub struct Destination {
    pub pods: Api<Pod>,
    pub pod: String,
    pub port: u16,
    /// With the name to expect. It serves clients that would check the certificate against our loopback address.
    pub tls: Option<(Tls, String)>,
}

/// Dropping it closes the port and its connections.
pub struct Forward {
    pub address: SocketAddr,
    first_error: Arc<OnceLock<(Exit, String)>>,
    _accepting: JoinSet<()>,
}

impl Forward {
    /// Port 0 takes any that is free.
    pub async fn open(destination: Destination, port: u16) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}"))?;
        let (address, first_error, mut accepting) = (listener.local_addr()?, Arc::default(), JoinSet::new());
        accepting.spawn(accept(listener, destination, Arc::clone(&first_error)));
        Ok(Self { address, first_error, _accepting: accepting })
    }

    /// Why the first connection that failed did not reach the pod. Its client saw only that it was closed.
    pub fn first_error(&self) -> Option<anyhow::Error> {
        self.first_error.get().map(|(exit, message)| exit.because(message))
    }
}

async fn accept(listener: TcpListener, destination: Destination, first_error: Arc<OnceLock<(Exit, String)>>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                let Ok((mut local, _)) = accepted else { return };
                let (destination, first_error) = (destination.clone(), first_error.clone());
                connections.spawn(async move {
                    if let Err(error) = destination.relay(&mut local).await {
                        _ = first_error.set((Exit::of(&error).unwrap_or(Exit::Unreachable), format!("{error:#}")));
                    }
                });
            }
        }
    }
}

impl Destination {
    pub async fn connect(&self) -> anyhow::Result<Box<dyn Stream>> {
        let connecting = async {
            let mut tunnel = self.pods.portforward(&self.pod, &[self.port]).await.map_err(explain_tunnel)?;
            let stream = tunnel.take_stream(self.port).context("the tunnel has no stream")?;
            anyhow::Ok::<Box<dyn Stream>>(match &self.tls {
                Some((tls, name)) => Box::new(tls.handshake(name, stream).await?),
                None => Box::new(stream),
            })
        };
        connecting.await.with_context(|| format!("cannot forward a port to {}", self.pod))
    }

    async fn relay(&self, local: &mut TcpStream) -> anyhow::Result<()> {
        local.set_nodelay(true)?;
        // Once connected, a closed or broken stream is for the client and the member to handle.
        _ = tokio::io::copy_bidirectional(local, &mut self.connect().await?).await;
        Ok(())
    }
}

/// A refused upgrade comes with a status, but not with the API server's message.
fn explain_tunnel(error: kube::Error) -> anyhow::Error {
    let kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(status)) = error else {
        return explain(error);
    };
    match status.as_u16() {
        401 | 403 => Exit::Denied.because("that takes the rights to get and create pods/portforward"),
        404 => Exit::Unreachable.because("the pod does not exist"),
        _ => Exit::Unreachable.because(format!("Kubernetes answers {status}; the pod or its node may be down")),
    }
}
