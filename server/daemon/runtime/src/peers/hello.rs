//! How a connection between members begins: TLS if it is set, the dialler's hello, and the answer to it.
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
/// No longer than the kernel's first retry, so that a healed path is found as soon as it would find it.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lane {
    Election,
    Quorum,
}

/// Tells one opening of a member from the next, so that a connection to the former is known to be dead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Life(pub u64);

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub lane: Lane,
    pub from: MemberId,
    pub to: MemberId,
    pub life: Life,
    pub address: Address,
}

type Answer = Result<Life, String>;

/// One member's side of its handshakes.
pub struct Greeter {
    pub id: MemberId,
    pub life: Life,
    pub address: Address,
    pub tls: Option<Tls>,
    /// How long sent bytes may go unacknowledged before the connection is taken for dead.
    pub dead_after: Duration,
}

pub struct Greeted {
    pub socket: Socket,
    pub life: Life,
    pub ip: IpAddr,
}

impl Greeter {
    pub async fn dial(
        &self,
        lane: Lane,
        to: MemberId,
        address: &Address,
        last_seen: Option<IpAddr>,
    ) -> io::Result<Greeted> {
        let port = if lane == Lane::Election { address.election_port } else { address.quorum_port };
        let stream = timeout(CONNECT_TIMEOUT, dial::connect(&address.host, port, last_seen)).await??;
        self.watch_for_death(&stream)?;
        let ip = stream.peer_addr()?.ip();
        let handshake = async {
            let mut socket: Socket = match &self.tls {
                None => Box::new(stream),
                Some(tls) => {
                    let name = quorate_tls::server_name(&address.host).map_err(invalid)?;
                    Box::new(TlsConnector::from(tls.client_config()).connect(name, stream).await?)
                }
            };
            let hello = Hello { lane, from: self.id, to, life: self.life, address: self.address.clone() };
            frames::send(&mut socket, &encode(&hello)).await?;
            let life = read::<Answer>(&mut socket).await?.map_err(|why| invalid(format!("it refused: {why:?}")))?;
            Ok(Greeted { socket, life, ip })
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }

    pub async fn admit(&self, lane: Lane, stream: TcpStream) -> io::Result<(Hello, Socket)> {
        self.watch_for_death(&stream)?;
        let handshake = async {
            let mut socket: Socket = match &self.tls {
                None => Box::new(stream),
                Some(tls) => net::accept_tls(tls, stream).await?.0,
            };
            let verdict = read(&mut socket).await.and_then(|hello| self.judge(lane, hello));
            let answer: Answer = verdict.as_ref().map(|_| self.life).map_err(ToString::to_string);
            let sent = frames::send(&mut socket, &encode(&answer)).await;
            verdict.and_then(|hello| sent.map(|()| (hello, socket)))
        };
        timeout(HANDSHAKE_TIMEOUT, handshake).await?
    }

    fn judge(&self, lane: Lane, hello: Hello) -> io::Result<Hello> {
        if hello.to != self.id {
            Err(invalid(format!("member {} dialled member {} and reached member {}", hello.from, hello.to, self.id)))
        } else if hello.from == self.id {
            Err(invalid(format!("two members have the id {}", self.id)))
        } else if hello.lane != lane {
            Err(invalid(format!("member {} has the quorum and election ports the wrong way round", hello.from)))
        } else {
            Ok(hello)
        }
    }

    /// TCP alone would retry a vanished peer for minutes, at ever longer intervals.
    fn watch_for_death(&self, stream: &TcpStream) -> io::Result<()> {
        let socket = socket2::SockRef::from(stream);
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(self.dead_after))?;
        socket.set_tcp_keepalive(&socket2::TcpKeepalive::new().with_time(self.dead_after))
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut body = Vec::new();
    quorate_zab::encode(value, &mut body);
    // A body cut short fails to decode, which is the right end for a host name of 64 KiB.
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

    const HELLO: &[u8] = b"QUOR\x00\x01\x00\x0c\x01\x02\x03\x04\x02zk\xc8\x16\xb0\x1e\x00";

    fn hello() -> Hello {
        let address = Address { host: "zk".into(), quorum_port: 2888, election_port: 3888, client: None };
        Hello { lane: Lane::Quorum, from: MemberId(2), to: MemberId(3), life: Life(4), address }
    }

    #[tokio::test]
    async fn the_format_is_pinned() {
        assert_eq!(encode(&hello()), HELLO);
        assert_eq!(read::<Hello>(&mut &*HELLO).await.unwrap(), hello());
        assert_eq!(encode(&Answer::Ok(Life(9))), b"QUOR\x00\x01\x00\x02\x00\x09");
        assert_eq!(encode(&Answer::Err("no".into())), b"QUOR\x00\x01\x00\x04\x01\x02no");
    }

    #[tokio::test]
    async fn a_newer_protocol_is_refused_by_name() {
        let error = read::<Hello>(&mut &b"QUOR\x00\x02\x00\x01\xff"[..]).await.unwrap_err();
        assert_eq!(error.to_string(), "the other side speaks peer protocol 2, and this one 1");
    }

    #[test]
    fn a_hello_for_another_member_or_port_is_refused() {
        let greeter = |id| Greeter {
            id: MemberId(id),
            life: Life(0),
            address: Address::default(),
            tls: None,
            dead_after: Duration::ZERO,
        };
        assert!(greeter(3).judge(Lane::Quorum, hello()).is_ok());
        assert!(greeter(3).judge(Lane::Election, hello()).is_err());
        assert!(greeter(4).judge(Lane::Quorum, hello()).is_err());
        assert!(greeter(2).judge(Lane::Quorum, Hello { to: MemberId(2), ..hello() }).is_err());
    }
}
