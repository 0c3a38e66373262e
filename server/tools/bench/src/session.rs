//! One pipelined session. It checks that replies come in order, and that zxids never go back.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Instant;

use anyhow::{Context as _, anyhow, bail, ensure};
use quorate_shell::{Address, Mechanism, Stream, Target};
use quorate_wire::{
    ConnectRequest, ConnectResponse, ErrorCode, Notification, OpCode, PASSWORD_BYTES, ReplyHeader, Request, Response,
    split_frame, xid,
};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;

/// The most that servers grant by default. Idle sessions send no pings, so no run leaves one idle for this long.
const TIMEOUT_MS: i32 = 40_000;
const READ_BYTES: usize = 1 << 10;

pub type Outcome<'a> = Result<Response<'a>, ErrorCode>;

pub struct Session {
    stream: Box<dyn Stream>,
    input: Vec<u8>,
    output: Vec<u8>,
    sent: usize,
    pending: VecDeque<Pending>,
    next_xid: i32,
    zxid: i64,
    /// The watch events that have arrived.
    pub events: u64,
}

#[derive(Clone, Copy)]
pub struct Pending {
    xid: i32,
    op: OpCode,
    pub sent_at: Instant,
    /// Any value that the caller wants back with the reply.
    pub tag: u32,
}

impl Session {
    pub async fn open(target: &Target, address: &Address) -> anyhow::Result<Self> {
        Self::handshake(target, address).await.with_context(|| format!("cannot open a session with {address}"))
    }

    async fn handshake(target: &Target, address: &Address) -> anyhow::Result<Self> {
        let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
        socket.set_nodelay(true)?;
        let mut stream: Box<dyn Stream> = match &target.tls {
            Some(tls) => Box::new(tls.handshake(&address.host, socket).await?),
            None => Box::new(socket),
        };
        let (mut input, mut output) = (Vec::new(), Vec::new());
        let password = &[0; PASSWORD_BYTES];
        ConnectRequest { timeout_ms: TIMEOUT_MS, password, read_only: Some(false), ..Default::default() }
            .encode(&mut output);
        stream.write_all(&output).await?;
        stream.flush().await?;
        let response = loop {
            if let Some(frame) = split_frame(&input, READ_BYTES)? {
                break ConnectResponse::decode(frame.body)?;
            }
            ensure!(stream.read_buf(&mut input).await? > 0, "the server closed the connection");
        };
        ensure!(!response.is_expired(), "the server refused the session");

        let (input, output, pending) = Default::default();
        let mut session = Self { stream, input, output, sent: 0, pending, next_xid: 1, zxid: 0, events: 0 };
        if let Some(login) = &target.login {
            ensure!(login.mechanism == Mechanism::Digest, "the benchmark logs in by digest only");
            let credential = format!("{}:{}", login.user, login.password);
            session
                .call(&Request::Auth { scheme: "digest".into(), credential: credential.as_bytes() }, |_| ())
                .await??;
        }
        Ok(session)
    }

    pub fn outstanding(&self) -> usize {
        self.pending.len()
    }

    /// Queues a request, which the next [`Self::exchange`] sends.
    pub fn send(&mut self, request: &Request<'_>, tag: u32, sent_at: Instant) {
        let op = request.opcode();
        let xid = match op {
            OpCode::Ping => xid::PING,
            OpCode::Auth => xid::AUTH,
            _ => self.next_xid,
        };
        self.next_xid = self.next_xid % i32::MAX + 1;
        request.encode(xid, &mut self.output);
        self.pending.push_back(Pending { xid, op, sent_at, tag });
    }

    /// Sends what is queued, waits for input, and passes each whole reply and its arrival time to `on_reply`.
    pub async fn exchange(
        &mut self,
        mut on_reply: impl FnMut(Pending, Outcome<'_>, Instant) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        poll_fn(|context| self.poll_socket(context)).await?;
        let (now, mut rest) = (Instant::now(), &self.input[..]);
        while let Some(frame) = split_frame(rest, usize::MAX)? {
            rest = frame.rest;
            let (header, body) = ReplyHeader::decode(frame.body)?;
            if header.xid == xid::NOTIFICATION {
                Notification::decode(body)?;
                self.events += 1;
                continue;
            }
            let pending = self.pending.pop_front().filter(|pending| pending.xid == header.xid);
            let pending = pending.ok_or_else(|| anyhow!("reply {} came out of order", header.xid))?;
            if header.xid > 0 && header.error.is_none() {
                ensure!(header.zxid >= self.zxid, "the zxid went back from {:#x} to {:#x}", self.zxid, header.zxid);
                self.zxid = header.zxid;
            }
            let outcome = match header.error {
                Some(error) => Err(error),
                None => Ok(Response::decode(pending.op, body)?),
            };
            on_reply(pending, outcome, now)?;
        }
        self.input.drain(..self.input.len() - rest.len());
        Ok(())
    }

    /// Writes and reads together, since a server stops reading from a client that leaves its replies unread.
    fn poll_socket(&mut self, context: &mut Context<'_>) -> Poll<anyhow::Result<()>> {
        while self.sent < self.output.len() {
            let Poll::Ready(count) = Pin::new(&mut self.stream).poll_write(context, &self.output[self.sent..])? else {
                break;
            };
            self.sent += count;
        }
        if self.sent == self.output.len() {
            self.output.clear();
            self.sent = 0;
        }
        let _ = Pin::new(&mut self.stream).poll_flush(context)?;
        self.input.reserve(READ_BYTES * self.pending.len().clamp(1, 64));
        let count = ready!(pin!(self.stream.read_buf(&mut self.input)).poll(context))?;
        Poll::Ready(if count == 0 { Err(anyhow!("the server closed a connection")) } else { Ok(()) })
    }

    /// One request, with nothing else outstanding.
    pub async fn call<T>(
        &mut self,
        request: &Request<'_>,
        read: impl Fn(Response<'_>) -> T,
    ) -> anyhow::Result<Result<T, ErrorCode>> {
        self.send(request, 0, Instant::now());
        let mut answer = None;
        loop {
            self.exchange(|_, outcome, _| {
                answer = Some(outcome.map(&read));
                Ok(())
            })
            .await?;
            if let Some(answer) = answer.take() {
                return Ok(answer);
            }
        }
    }

    /// Waits for every outstanding reply. Any error but `tolerated` ends the run.
    pub async fn drain(&mut self, tolerated: Option<ErrorCode>) -> anyhow::Result<()> {
        while self.outstanding() > 0 {
            self.exchange(|_, outcome, _| match outcome {
                Err(error) if Some(error) != tolerated => bail!(error),
                _ => Ok(()),
            })
            .await?;
        }
        Ok(())
    }

    pub async fn await_events(&mut self, count: u64) -> anyhow::Result<()> {
        while self.events < count {
            self.exchange(|_, outcome, _| Ok(outcome.map(drop)?)).await?;
        }
        ensure!(self.events == count, "a watch fired twice");
        Ok(())
    }

    pub async fn close(mut self) -> anyhow::Result<()> {
        Ok(self.call(&Request::CloseSession, |_| ()).await??)
    }
}
