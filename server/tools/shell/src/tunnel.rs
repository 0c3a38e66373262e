//! Carries a session of `zookeeper-client` over TLS.
//!
//! The library's own TLS would build aws-lc beside ring, and it accepts no stream of ours. So it connects to a port on
//! loopback, and we forward that connection to the server. Other users of the machine can reach that port too, and
//! would be served under our client certificate, so only connections from this process are forwarded.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::RawFd;
use std::time::Duration;

use anyhow::ensure;
use nix::sys::socket::{SockaddrIn, getpeername, getsockname};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::{Address, Tls};

const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// One port on loopback for each server. Dropping it closes the ports and their connections.
pub struct Tunnels {
    pub addresses: Vec<Address>,
    _listeners: JoinSet<()>,
}

impl Tunnels {
    pub async fn open(servers: &[Address], tls: &Tls, timeout: Duration) -> io::Result<Self> {
        let (mut addresses, mut listeners) = (Vec::new(), JoinSet::new());
        for server in servers {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
            addresses.push(Address { host: Ipv4Addr::LOCALHOST.to_string(), port: listener.local_addr()?.port() });
            listeners.spawn(accept(listener, server.clone(), tls.for_sessions(), timeout));
        }
        Ok(Self { addresses, _listeners: listeners })
    }
}

async fn accept(listener: TcpListener, server: Address, tls: Tls, timeout: Duration) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            // The library sees a failure as a closed connection, and `Target::connect` finds out the cause.
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((local, _)) if is_from_this_process(&local) => {
                    connections.spawn(forward(local, server.clone(), tls.clone(), timeout));
                }
                Ok(_) => {}
                Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
            },
        }
    }
}

async fn forward(mut local: TcpStream, server: Address, tls: Tls, timeout: Duration) -> anyhow::Result<()> {
    let connect = async {
        let socket = TcpStream::connect((server.host.as_str(), server.port)).await?;
        socket.set_nodelay(true)?;
        tls.handshake(&server.host, socket).await
    };
    let mut remote = tokio::time::timeout(timeout, connect).await??;
    // If the library has moved on to another server, its buffered handshake would take the session away from there.
    ensure!(is_from_this_process(&local), "the library has closed the connection");
    local.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut local, &mut remote).await?;
    Ok(())
}

/// Whether one of our own descriptors is the other end. No two TCP connections have the same pair of addresses.
fn is_from_this_process(accepted: &TcpStream) -> bool {
    let (Ok(SocketAddr::V4(client)), Ok(SocketAddr::V4(listener)), Ok(descriptors)) =
        (accepted.peer_addr(), accepted.local_addr(), std::fs::read_dir("/dev/fd"))
    else {
        return false;
    };
    let ends = (Ok(SockaddrIn::from(client)), Ok(SockaddrIn::from(listener)));
    let mut descriptors = descriptors.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<RawFd>().ok());
    descriptors.any(|descriptor| (getsockname(descriptor), getpeername(descriptor)) == ends)
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use super::*;

    #[tokio::test]
    async fn a_connection_is_ours_until_we_close_it() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (accepted, _) = listener.accept().await.unwrap();
        assert!(is_from_this_process(&accepted));
        drop(client);
        assert!(!is_from_this_process(&accepted));
    }

    #[tokio::test]
    async fn a_connection_that_another_process_holds_is_not_ours() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let client = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (accepted, _) = listener.accept().await.unwrap();
        let client = Stdio::from(std::os::fd::OwnedFd::from(client));
        let _holder = tokio::process::Command::new("cat").stdin(client).kill_on_drop(true).spawn().unwrap();
        assert!(!is_from_this_process(&accepted));
    }
}
