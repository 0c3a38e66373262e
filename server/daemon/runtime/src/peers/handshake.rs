//! How a connection between members begins: TLS if it is set, the dialler's request, and the response.
//!
//! Both start with a magic, the protocol's version and a length. That much is the same in every version, so that
//! members which cannot talk can say why.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use quorate_net::{self as net, Socket};
use quorate_tls::Tls;
use quorate_zab::{Address, MemberId, PROTOCOL_VERSION};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::dial;
use super::frames::{self, invalid};

const MAGIC: &[u8; 4] = b"QUOR";
/// No longer than the kernel's first retry, so that a new attempt notices a healed network no later than TCP would.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PortKind {
    Election,
    Quorum,
    /// On the election port, from feature level 2.
    Query,
}

/// Chosen at random each time a member is opened, so that a connection to an earlier incarnation is known to be dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incarnation(pub u64);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandshakeRequest {
    pub kind: PortKind,
    pub from: MemberId,
    pub to: MemberId,
    pub incarnation: Incarnation,
    pub address: Address,
}

/// The acceptor's incarnation, or why it refuses.
type HandshakeResponse = Result<Incarnation, String>;

/// One member's side of its handshakes.
pub struct Handshaker {
    pub id: MemberId,
    pub incarnation: Incarnation,
    pub address: Address,
    pub tls: Option<Tls>,
    /// How long sent bytes may go unacknowledged before the connection is taken for dead.
    pub dead_after: Duration,
}

/// An outbound connection whose handshake has succeeded.
pub struct PeerConnection {
    pub socket: Socket,
    pub incarnation: Incarnation,
    pub ip: IpAddr,
}

impl Handshaker {
    pub async fn dial(
        &self,
        kind: PortKind,
        to: MemberId,
        address: &Address,
        last_seen: Option<IpAddr>,
    ) -> io::Result<PeerConnection> {
        let port = if kind == PortKind::Quorum { address.quorum_port } else { address.election_port };
        let stream = timeout(CONNECT_TIMEOUT, dial::connect(&address.host, port, last_seen)).await??;
        self.set_dead_peer_timeout(&stream)?;
        let ip = stream.peer_addr()?.ip();
        let handshake = async {
            let mut socket: Socket = match &self.tls {
                None => Box::new(stream),
                Some(tls) => {
                    let name = quorate_tls::server_name(&address.host).map_err(invalid)?;
                    Box::new(TlsConnector::from(tls.client_config()).connect(name, stream).await?)
                }
            };
            let request = HandshakeRequest {
                kind,
                from: self.id,
                to,
                incarnation: self.incarnation,
                address: self.address.clone(),
            };
            frames::send(&mut socket, &encode(&request)).await?;
            let incarnation =
                read::<HandshakeResponse>(&mut socket).await?.map_err(|why| invalid(format!("it refused: {why:?}")))?;
            Ok(PeerConnection { socket, incarnation, ip })
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }

    pub async fn accept(&self, kind: PortKind, stream: TcpStream) -> io::Result<(HandshakeRequest, Socket)> {
        self.set_dead_peer_timeout(&stream)?;
        let handshake = async {
            let mut socket: Socket = match &self.tls {
                None => Box::new(stream),
                Some(tls) => net::accept_tls(tls, stream).await?.0,
            };
            let validated = read(&mut socket).await.and_then(|request| self.validate(kind, request));
            let response: HandshakeResponse = validated.as_ref().map(|_| self.incarnation).map_err(ToString::to_string);
            let sent = frames::send(&mut socket, &encode(&response)).await;
            validated.and_then(|request| sent.map(|()| (request, socket)))
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }

    fn validate(&self, kind: PortKind, request: HandshakeRequest) -> io::Result<HandshakeRequest> {
        if request.to != self.id {
            Err(invalid(format!(
                "member {} dialled member {} and reached member {}",
                request.from, request.to, self.id
            )))
        } else if request.from == self.id {
            Err(invalid(format!("two members have the id {}", self.id)))
        } else if (request.kind == PortKind::Quorum) != (kind == PortKind::Quorum) {
            Err(invalid(format!("member {} has the quorum and election ports the wrong way round", request.from)))
        } else {
            Ok(request)
        }
    }

    /// TCP alone would retry a vanished peer for minutes, at ever longer intervals.
    fn set_dead_peer_timeout(&self, stream: &TcpStream) -> io::Result<()> {
        let socket = socket2::SockRef::from(stream);
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(self.dead_after))?;
        socket.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(self.dead_after))
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut body = Vec::new();
    quorate_zab::encode(value, &mut body);
    // A body cut short fails to decode, which is fine for a host name of 64 KiB.
    body.truncate(u16::MAX.into());
    [&MAGIC[..], &PROTOCOL_VERSION.to_be_bytes(), &(body.len() as u16).to_be_bytes(), &body].concat()
}

/// Reads no byte beyond the record, since frames follow it.
async fn read<T: DeserializeOwned>(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut magic = [0; MAGIC.len()];
    socket.read_exact(&mut magic).await?;
    if &magic != MAGIC {
        return Err(invalid("the other side is not a quorate member, or only one side uses TLS"));
    }
    let version = socket.read_u16().await?;
    let mut body = vec![0; socket.read_u16().await?.into()];
    socket.read_exact(&mut body).await?;
    if version != PROTOCOL_VERSION {
        return Err(invalid(format!("the other side speaks peer protocol {version}, and this one {PROTOCOL_VERSION}")));
    }
    quorate_zab::decode(&body).map_err(invalid)
}

#[cfg(test)]
mod tests {
    use super::*;

    const REQUEST: &[u8] = b"QUOR\x00\x01\x00\x0c\x01\x02\x03\x04\x02zk\xc8\x16\xb0\x1e\x00";

    fn request() -> HandshakeRequest {
        let address = Address { host: "zk".into(), quorum_port: 2888, election_port: 3888, client: None };
        HandshakeRequest {
            kind: PortKind::Quorum,
            from: MemberId(2),
            to: MemberId(3),
            incarnation: Incarnation(4),
            address,
        }
    }

    #[tokio::test]
    async fn the_format_is_pinned() {
        assert_eq!(encode(&request()), REQUEST);
        assert_eq!(read::<HandshakeRequest>(&mut &*REQUEST).await.unwrap(), request());
        assert_eq!(encode(&HandshakeResponse::Ok(Incarnation(9))), b"QUOR\x00\x01\x00\x02\x00\x09");
        assert_eq!(encode(&HandshakeResponse::Err("no".into())), b"QUOR\x00\x01\x00\x04\x01\x02no");
    }

    #[tokio::test]
    async fn a_newer_protocol_is_refused_by_name() {
        let error = read::<HandshakeRequest>(&mut &b"QUOR\x00\x02\x00\x01\xff"[..]).await.unwrap_err();
        assert_eq!(error.to_string(), "the other side speaks peer protocol 2, and this one 1");
    }

    #[test]
    fn a_handshake_for_another_member_or_port_is_refused() {
        let handshaker = |id| Handshaker {
            id: MemberId(id),
            incarnation: Incarnation(0),
            address: Address::default(),
            tls: None,
            dead_after: Duration::ZERO,
        };
        assert!(handshaker(3).validate(PortKind::Quorum, request()).is_ok());
        assert!(handshaker(3).validate(PortKind::Election, request()).is_err());
        assert!(handshaker(4).validate(PortKind::Quorum, request()).is_err());
        assert!(handshaker(2).validate(PortKind::Quorum, HandshakeRequest { to: MemberId(2), ..request() }).is_err());
    }
}
