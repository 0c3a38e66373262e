//! The learner's side of Apache's quorum SASL, with DIGEST-MD5.

use quorate_wire::digest_md5::{Exchange, FIRST_USE, fields, secret};
use quorate_wire::{Decoder, Encoder, Malformed};

use crate::{LinkError, Login};

const MAGIC: i64 = 0x5f24_3501_3501_edcc;
const URI: &str = "zookeeper-quorum/zk-quorum-sasl-md5";
const IN_PROGRESS: i32 = 0;
const SUCCESS: i32 = 1;

pub(crate) struct Message<'a> {
    is_sasl: bool,
    status: i32,
    token: &'a [u8],
}

impl<'a> Message<'a> {
    pub fn decode(input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        if input.long()? != MAGIC {
            return Ok(Self { is_sasl: false, status: 0, token: &[] });
        }
        Ok(Self { is_sasl: true, status: input.int()?, token: input.buffer()?.unwrap_or_default() })
    }
}

pub(crate) struct Client {
    login: Login,
    nonce: String,
    /// The server's last token, once we have answered its challenge.
    expected: Option<String>,
}

fn send(token: &[u8], out: &mut Vec<u8>) {
    Encoder(out).long(MAGIC).int(IN_PROGRESS).buffer(Some(token));
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

impl Client {
    pub fn start(login: Login, nonce: u64, out: &mut Vec<u8>) -> Self {
        send(&[], out);
        Self { login, nonce: format!("{nonce:016x}"), expected: None }
    }

    /// Returns whether both sides have now proved the password.
    pub fn handle(&mut self, message: &Message<'_>, out: &mut Vec<u8>) -> Result<bool, LinkError> {
        match (&self.expected, message.status) {
            _ if !message.is_sasl => Err(LinkError::Protocol("the answer is not quorum SASL")),
            (None, IN_PROGRESS) => {
                let response =
                    self.respond(message.token).ok_or(LinkError::Protocol("the challenge is not DIGEST-MD5"))?;
                send(response.as_bytes(), out);
                Ok(false)
            }
            (Some(expected), SUCCESS) if expected.as_bytes() == message.token => Ok(true),
            _ => Err(LinkError::LoginRefused),
        }
    }

    fn respond(&mut self, challenge: &[u8]) -> Option<String> {
        let mut challenge = fields(str::from_utf8(challenge).ok()?)?;
        let (realm, nonce) = (challenge.remove("realm")?, challenge.remove("nonce")?);
        let Login { user, password } = &self.login;
        let secret = secret(user, &realm, password);
        // Apache's server admits only a learner that asks to act as itself.
        let authorization = Some(user.clone());
        let exchange = Exchange { nonce, client_nonce: self.nonce.clone(), authorization, uri: URI.into() };
        self.expected = Some(exchange.confirmation(&secret));
        let [user, realm, nonce] = [user, &realm, &exchange.nonce].map(|text| quoted(text));
        Some(format!(
            "charset=utf-8,username={user},realm={realm},nonce={nonce},nc={FIRST_USE},cnonce=\"{}\",\
             digest-uri=\"{URI}\",response={},qop=auth,authzid={user}",
            self.nonce,
            exchange.client_proof(&secret)
        ))
    }
}
