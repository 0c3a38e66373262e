//! Reaching a peer whose name may resolve slowly, wrongly or not at all.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// How long one address is tried alone before the next is tried beside it.
const FALLBACK_DELAY: Duration = Duration::from_millis(20);

type LookupResult = Option<Result<Vec<IpAddr>, String>>;

/// Lookups under way. A lookup cannot be cancelled, so while DNS hangs, each new attempt would take one more thread
/// if it did not join the lookup before it.
static LOOKUPS: LazyLock<Mutex<HashMap<String, watch::Receiver<LookupResult>>>> = LazyLock::new(Mutex::default);

/// Connects to whatever `host` means now, or else to where the peer was last seen.
pub async fn connect(host: &str, port: u16, last_seen: Option<IpAddr>) -> io::Result<TcpStream> {
    let attempt = |address: IpAddr| TcpStream::connect(SocketAddr::new(address, port));
    let stream = match (host.parse(), last_seen) {
        (Ok(literal), _) => attempt(literal).await?,
        (Err(_), None) => connect_by_name(host, port).await?,
        (Err(_), Some(last_seen)) => {
            let by_name = connect_by_name(host, port);
            tokio::pin!(by_name);
            match tokio::time::timeout(FALLBACK_DELAY, &mut by_name).await {
                Ok(Ok(stream)) => stream,
                Ok(Err(error)) => attempt(last_seen).await.or(Err(error))?,
                Err(_) => tokio::select! {
                    result = &mut by_name => match result {
                        Ok(stream) => stream,
                        Err(error) => attempt(last_seen).await.or(Err(error))?,
                    },
                    Ok(stream) = attempt(last_seen) => stream,
                },
            }
        }
    };
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn connect_by_name(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut failure = io::Error::other(format!("{host} has no address"));
    let mut attempts = JoinSet::new();
    let mut addresses = resolve(host).await?.into_iter();
    loop {
        if let Some(address) = addresses.next() {
            attempts.spawn(TcpStream::connect(SocketAddr::new(address, port)));
        }
        tokio::select! {
            finished = attempts.join_next() => match finished {
                Some(Ok(Ok(stream))) => return Ok(stream),
                Some(Ok(Err(error))) => failure = error,
                _ => return Err(failure),
            },
            () = tokio::time::sleep(FALLBACK_DELAY), if addresses.len() > 0 => {}
        }
    }
}

async fn resolve(host: &str) -> io::Result<Vec<IpAddr>> {
    let mut lookup = lookup(host);
    let result = lookup.wait_for(Option::is_some).await.map_err(io::Error::other)?.clone();
    result.expect("the wait ended on a result").map_err(io::Error::other)
}

fn lookup(host: &str) -> watch::Receiver<LookupResult> {
    let mut lookups = LOOKUPS.lock();
    lookups.retain(|_, result| result.borrow().is_none());
    if let Some(result) = lookups.get(host) {
        return result.clone();
    }
    let (sender, result) = watch::channel(None);
    let name = host.to_owned();
    lookups.insert(name.clone(), result.clone());
    tokio::spawn(async move {
        let found = tokio::net::lookup_host((name, 0)).await;
        let found = found.map(|addresses| addresses.map(|address| address.ip()).collect());
        sender.send_replace(Some(found.map_err(|error| error.to_string())));
    });
    result
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_peer_whose_name_fails_is_reached_where_it_was_last_seen() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        // No resolver is asked about a name with a NUL in it, so the test sends nothing anywhere.
        let unresolvable = "gone\0";

        assert!(connect(unresolvable, address.port(), None).await.is_err());
        let stream = connect(unresolvable, address.port(), Some(address.ip())).await.unwrap();
        assert_eq!(stream.peer_addr().unwrap(), address);
    }
}
