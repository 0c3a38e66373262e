//! An ensemble, and all that it takes to reach it.

use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use zookeeper_client::{Client, Error, SaslOptions};

use crate::tunnel::Tunnels;
use crate::{Address, ConnectString, Exit, Tls};

/// `wchp` and `dump` grow with the ensemble's use.
const LONGEST_ANSWER_BYTES: u64 = 256 << 20;
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// The first bytes of a TLS alert.
const TLS_ALERT: [u8; 2] = [0x15, 0x03];
/// With a fifth byte, a TLS port has a whole record header to refuse, and does not wait for more.
pub(crate) const SRVR: &str = "srvr\n";
pub(crate) const NOT_SERVING: &str = "not currently serving";

#[derive(Clone)]
pub struct Target {
    pub servers: ConnectString,
    pub tls: Option<Tls>,
    pub login: Option<Login>,
    pub timeout: Duration,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
    pub mechanism: Mechanism,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mechanism {
    Digest,
    Sasl,
}

/// A connection, with TLS or without.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

impl Target {
    /// The same ensemble through one of its servers.
    pub fn only(&self, address: &Address) -> Self {
        let servers = ConnectString { addresses: vec![address.clone()], chroot: self.servers.chroot.clone() };
        Self { servers, ..self.clone() }
    }

    /// Opens a session, and logs in. It retries during an election, but fails at once if no server answers.
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let Some(tls) = &self.tls else { return self.connect_through(&self.servers).await };
        let tunnels = Tunnels::open(&self.servers.addresses, tls, self.timeout).await;
        let tunnels = tunnels.context("cannot listen on loopback, which a session over TLS needs")?;
        let local = ConnectString { addresses: tunnels.addresses.clone(), chroot: self.servers.chroot.clone() };
        let client = self.connect_through(&local).await?;
        let ended = session_end(&client);
        tokio::spawn(async move {
            ended.await;
            drop(tunnels);
        });
        Ok(client)
    }

    /// `route` is what the library connects to: the servers, or the tunnels to them.
    async fn connect_through(&self, route: &ConnectString) -> anyhow::Result<Client> {
        let started = Instant::now();
        loop {
            match self.try_each_server(route).await {
                Ok(client) => return Ok(client),
                Err(Error::AuthFailed) => return Err(self.refused_login()),
                Err(Error::BadArguments(why)) => return Err(Exit::Usage.because(format!("{}: {why}", self.servers))),
                Err(_) => {}
            }
            // The library does not report why it failed, so each server is sent `srvr` to find out.
            let addresses = &self.servers.addresses;
            let answers = join_all(addresses.iter().map(|address| self.four_letter_word(address, SRVR))).await;
            if answers.iter().all(Result::is_err) || started.elapsed() >= self.timeout {
                let causes = addresses.iter().zip(answers).map(|(address, answer)| match answer {
                    Ok(answer) if answer.contains(NOT_SERVING) => format!("{address}: it has no leader"),
                    Ok(_) => format!("{address}: it answers, but grants no session"),
                    Err(error) => format!("{address}: {error:#}"),
                });
                let separator = if addresses.len() == 1 { " " } else { "\n  " };
                let causes = causes.collect::<Vec<_>>().join(separator);
                return Err(Exit::Unreachable.because(format!("cannot open a session with{separator}{causes}")));
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    async fn try_each_server(&self, route: &ConnectString) -> Result<Client, Error> {
        let mut connector = Client::connector().with_session_timeout(self.timeout).with_fail_eagerly();
        if let Some(Login { user, password, mechanism }) = self.login.clone() {
            connector = match mechanism {
                Mechanism::Digest => connector.with_auth("digest", format!("{user}:{password}").as_bytes()),
                Mechanism::Sasl => connector.with_sasl(SaslOptions::digest_md5(user, password)),
            };
        }
        connector.connect(&route.to_string()).await
    }

    fn refused_login(&self) -> anyhow::Error {
        Exit::Denied.because(match &self.login {
            Some(Login { user, .. }) => format!("the ensemble refused {user}; check the password, and --auth"),
            None => "the ensemble admits only those who log in; give --user or --secret-dir".to_owned(),
        })
    }

    /// A connection to one server's client port. The caller bounds the wait.
    async fn stream(&self, address: &Address) -> anyhow::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect((address.host.as_str(), address.port)).await.map_err(|error| {
            let is_refused = error.kind() == ErrorKind::ConnectionRefused;
            if is_refused { anyhow!("nothing listens there") } else { error.into() }
        })?;
        Ok(match &self.tls {
            Some(tls) => Box::new(tls.handshake(&address.host, stream).await?),
            None => Box::new(stream),
        })
    }

    /// One server's whole answer to a four-letter word. A server that does not allow the word says so in its answer.
    pub async fn four_letter_word(&self, address: &Address, word: &str) -> anyhow::Result<String> {
        let late = |_| anyhow!("no answer in {} s", self.timeout.as_secs());
        tokio::time::timeout(self.timeout, self.exchange(address, word)).await.map_err(late)?
    }

    async fn exchange(&self, address: &Address, word: &str) -> anyhow::Result<String> {
        let mut stream = self.stream(address).await?;
        let mut answer = Vec::new();
        let exchange = async {
            stream.write_all(word.as_bytes()).await?;
            stream.flush().await?;
            stream.take(LONGEST_ANSWER_BYTES).read_to_end(&mut answer).await
        };
        let hint = match self.tls {
            Some(_) => "it may want a --certificate that it trusts",
            None => "if that port is for TLS, give --ca",
        };
        // A server may close without sending TLS's close_notify.
        let is_abrupt = |kind| matches!(kind, ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset);
        if let Err(error) = exchange.await {
            ensure!(is_abrupt(error.kind()), "{error}; {hint}");
        }
        ensure!(!answer.is_empty() && !answer.starts_with(&TLS_ALERT), "it closed the connection; {hint}");
        ensure!((answer.len() as u64) < LONGEST_ANSWER_BYTES, "its answer is too long");
        Ok(String::from_utf8_lossy(&answer).into_owned())
    }
}

/// Ends a session now. One that is only dropped may linger on the server until it expires.
pub async fn close(client: Client) {
    let ended = session_end(&client);
    drop(client);
    _ = tokio::time::timeout(CLOSE_TIMEOUT, ended).await;
}

/// Completes once the session is closed or has expired. It does not keep the session alive.
pub(crate) fn session_end(client: &Client) -> impl Future<Output = ()> + use<> {
    let mut states = client.state_watcher();
    async move {
        while !states.peek_state().is_terminated() {
            states.changed().await;
        }
    }
}
