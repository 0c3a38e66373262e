//! The sockets to a live Apache ensemble, which the leader's bridge asks for.

mod sockets;

use std::io;
use std::net::{IpAddr, SocketAddr};

use quorate_settings::{ApacheServer, Endpoint};
use quorate_tls::Tls;
pub(crate) use sockets::Sockets;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::peers::dial;

/// Enough for `cons` of tens of thousands of clients.
const MAX_ANSWER_BYTES: u64 = 8 << 20;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// Only a leader listens there.
pub async fn connect_to_quorum_port(server: &ApacheServer, tls: Option<&Tls>) -> io::Result<Box<dyn Stream>> {
    let stream = dial::connect(&server.client.host, server.quorum_port, None).await?;
    let Some(tls) = tls else { return Ok(Box::new(stream)) };
    let name = quorate_tls::server_name(&server.client.host).map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(tls.client_config()).connect(name, stream).await?))
}

/// Connects to a client port, at `known` if that is given.
pub async fn connect_to_client_port(server: &Endpoint, known: Option<IpAddr>) -> io::Result<TcpStream> {
    match known {
        Some(address) => TcpStream::connect(SocketAddr::new(address, server.port)).await,
        None => dial::connect(&server.host, server.port, None).await,
    }
}

pub async fn ask(mut stream: TcpStream, four_letter_word: &str) -> io::Result<String> {
    stream.write_all(four_letter_word.as_bytes()).await?;
    let mut answer = Vec::new();
    stream.take(MAX_ANSWER_BYTES).read_to_end(&mut answer).await?;
    Ok(String::from_utf8_lossy(&answer).into())
}
