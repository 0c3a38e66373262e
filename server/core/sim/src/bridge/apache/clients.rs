//! The clients that are connected to Apache. Each has one request outstanding at most.
//!
//! They are served better than by a real Apache: only by a leader that has its quorum, and from its latest state. So a
//! stale read or a second lock holder is always the bridge's fault.

use quorate_tree::Change;
use quorate_wire::password::apache_session_password;
use quorate_wire::{
    ConnectRequest, ConnectResponse, Request, RequestHeader, Response, SessionId, encode_reply, split_frame,
};

use super::leader::{Leader, Source};
use super::{Apache, Context, Output, Proposal};

pub struct Client {
    pub server: usize,
    pub session: SessionId,
    timeout_ms: i32,
}

impl Apache {
    /// Takes one whole frame. `None` is the end of the connection.
    pub fn handle_client(&mut self, server: usize, connection: usize, is_handshake: bool, bytes: Option<Vec<u8>>) {
        let has_quorum = |&leader: &usize| {
            self.established(leader).is_some_and(|it| !it.is_reconfigured())
                && self.followers(leader).len() >= self.quorum()
        };
        let Some((leader, bytes)) = self.voters[server].follows.filter(has_quorum).zip(bytes) else {
            for leader in self.voters.iter_mut().filter_map(|voter| voter.leader.as_mut()) {
                leader.clients.remove(&connection);
            }
            return self.context.outputs.push_back(Output::ToClient { connection, bytes: None });
        };
        let frame = split_frame(&bytes, usize::MAX).ok().flatten().expect("a whole frame").body;
        self.with_leader(leader, |leader, context| {
            if is_handshake {
                leader.handle_handshake(context, server, connection, frame);
            } else {
                leader.handle_frame(context, connection, frame);
            }
        });
    }
}

fn accept(session: SessionId, timeout_ms: i32) -> Vec<u8> {
    let (password, mut frame) = (apache_session_password(session), Vec::new());
    ConnectResponse { timeout_ms, session, password, read_only: None }.encode(&mut frame);
    frame
}

impl Leader {
    fn handle_handshake(&mut self, context: &mut Context, server: usize, connection: usize, frame: &[u8]) {
        let ConnectRequest { last_zxid_seen, timeout_ms, session, password, .. } =
            ConnectRequest::decode(frame).expect("a handshake");
        let source = Source::Connection(connection);
        let has_outstanding = self.log[self.committed..].iter().any(|proposal| proposal.session == session);
        let bytes = if last_zxid_seen.cast_unsigned() > self.position().0 || has_outstanding {
            None
        } else if session == SessionId::NONE {
            let session = SessionId((0x70 + server as i64) << 56 | connection as i64);
            self.clients.insert(connection, Client { server, session, timeout_ms });
            return self.open_session(context, (source, session, 0), timeout_ms);
        } else if password == apache_session_password(session) && self.revalidate(context, source, session, timeout_ms)
        {
            self.clients.insert(connection, Client { server, session, timeout_ms });
            Some(accept(session, timeout_ms))
        } else {
            let mut frame = Vec::new();
            ConnectResponse::expired(None).encode(&mut frame);
            Some(frame)
        };
        context.outputs.push_back(Output::ToClient { connection, bytes });
    }

    fn handle_frame(&mut self, context: &mut Context, connection: usize, frame: &[u8]) {
        let Some(&Client { session, timeout_ms, .. }) = self.clients.get(&connection) else {
            return context.outputs.push_back(Output::ToClient { connection, bytes: None });
        };
        if !self.touch(context, session, timeout_ms) {
            return self.drop_clients(context, |client| client.session == session);
        }
        let (RequestHeader { xid, opcode }, body) = RequestHeader::decode(frame).expect("a header");
        let xid = xid as i32;
        let (state, mut reply) = (self.state(self.committed), Vec::new());
        let result = match Request::decode(opcode, body).expect("a request") {
            Request::Read(read) => state.read(&read),
            Request::Sync { .. } => Ok(Response::Synced { path: Some("/") }),
            Request::Ping => Ok(Response::Empty),
            write => return self.handle_request(context, (Source::Connection(connection), session, xid), write),
        };
        encode_reply(xid, self.position().0.cast_signed(), &result, &mut reply);
        context.outputs.push_back(Output::ToClient { connection, bytes: Some(reply) });
    }

    pub fn answer_client(&mut self, context: &mut Context, proposal: &Proposal) {
        let Some((connection, reply)) = proposal.reply.clone() else { return };
        let Some(&Client { session, timeout_ms, .. }) = self.clients.get(&connection) else { return };
        self.touch(context, session, timeout_ms);
        let opens = matches!(proposal.txn().change, Change::OpenSession(_));
        let bytes = Some(if opens { accept(session, timeout_ms) } else { reply });
        context.outputs.push_back(Output::ToClient { connection, bytes });
    }

    pub fn drop_clients(&mut self, context: &mut Context, goes: impl Fn(&Client) -> bool) {
        let dropped = self.clients.extract_if(.., |_, client| goes(client));
        context.outputs.extend(dropped.map(|(connection, _)| Output::ToClient { connection, bytes: None }));
    }
}
