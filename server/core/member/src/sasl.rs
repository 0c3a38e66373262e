//! The server's side of SASL DIGEST-MD5 (RFC 2831), with the `auth` quality of protection only.

use std::collections::BTreeMap;

use md5::{Digest, Md5};
use quorate_wire::password::{SASL_REALM, sasl_hash};
use subtle::ConstantTimeEq;

const DIGEST_URI: &str = "zookeeper/zk-sasl-md5";
const FIRST_USE: &str = "00000001";

/// The RFC's limit on a response.
const RESPONSE_BYTES: usize = 4096;

/// The MD5 of `user:realm:password`, which is all that the exchange needs of a password.
pub type Secret = [u8; 16];

pub fn secret(user: &str, password: &str) -> Secret {
    // The RFC hashes each part as Latin-1 where it fits, even under `charset=utf-8`.
    let bytes = |text: &str| {
        let latin: Result<Vec<u8>, _> = text.chars().map(u8::try_from).collect();
        latin.unwrap_or_else(|_| text.into())
    };
    sasl_hash(&bytes(user), &bytes(password))
}

pub fn challenge(nonce: &str) -> String {
    format!(r#"realm="{SASL_REALM}",nonce="{nonce}",charset=utf-8,algorithm=md5-sess"#)
}

/// A client's answer to the challenge.
pub struct Answer {
    pub user: String,
    nonce: String,
    client_nonce: String,
    authorization: Option<String>,
    uri: String,
    proof: String,
}

impl Answer {
    /// `None` unless the token is well formed and answers the challenge that had this nonce.
    pub fn parse(token: &[u8], nonce: &str) -> Option<Self> {
        let mut fields = fields(str::from_utf8(token).ok().filter(|text| text.len() < RESPONSE_BYTES)?)?;
        let mut take = |name: &str| fields.remove(name);
        let uri = take("digest-uri").filter(|uri| uri.eq_ignore_ascii_case(DIGEST_URI))?;
        let expected = take("nc")? == FIRST_USE
            && take("qop").is_none_or(|quality| quality == "auth")
            && take("realm").is_none_or(|realm| realm == SASL_REALM);
        expected.then_some(Self {
            user: take("username")?,
            nonce: take("nonce").filter(|echoed| echoed == nonce)?,
            client_nonce: take("cnonce")?,
            authorization: take("authzid"),
            uri,
            proof: take("response")?,
        })
    }

    pub fn proves(&self, secret: &Secret) -> bool {
        self.digest(secret, "AUTHENTICATE").as_bytes().ct_eq(self.proof.as_bytes()).into()
    }

    /// The last token, by which the server shows that it knows the secret too.
    pub fn confirmation(&self, secret: &Secret) -> String {
        format!("rspauth={}", self.digest(secret, ""))
    }

    fn digest(&self, secret: &Secret, method: &str) -> String {
        let Self { nonce, client_nonce, uri, .. } = self;
        let mut session = Md5::new().chain_update(secret).chain_update(format!(":{nonce}:{client_nonce}"));
        if let Some(authorization) = &self.authorization {
            session.update(format!(":{authorization}"));
        }
        let session = hex::encode(session.finalize());
        let target = hex::encode(Md5::digest(format!("{method}:{uri}")));
        hex::encode(Md5::digest(format!("{session}:{nonce}:{FIRST_USE}:{client_nonce}:auth:{target}")))
    }
}

/// Reads `name=token,name="quoted \" text"`. A repeated name is refused.
fn fields(mut text: &str) -> Option<BTreeMap<String, String>> {
    let mut fields = BTreeMap::new();
    loop {
        text = text.trim_start_matches(|c: char| c == ',' || c.is_ascii_whitespace());
        if text.is_empty() {
            return Some(fields);
        }
        let (name, rest) = text.split_once('=')?;
        let value;
        (value, text) = match rest.trim_start().strip_prefix('"') {
            Some(quoted) => unquote(quoted)?,
            None => {
                let (token, rest) = rest.split_once(',').unwrap_or((rest, ""));
                (token.trim().to_owned(), rest)
            }
        };
        if fields.insert(name.trim().to_ascii_lowercase(), value).is_some() {
            return None;
        }
    }
}

/// The text before the closing quote, and what follows it.
fn unquote(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => value.push(characters.next()?),
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digests_are_those_of_the_example_in_the_rfc() {
        let secret = Md5::digest("chris:elwood.innosoft.com:secret").into();
        let answer = Answer {
            user: "chris".into(),
            nonce: "OA6MG9tEQGm2hh".into(),
            client_nonce: "OA6MHXh6VqTrRk".into(),
            authorization: None,
            uri: "imap/elwood.innosoft.com".into(),
            proof: "d388dad90d4bbd760a152321f2143af7".into(),
        };
        assert!(answer.proves(&secret));
        assert!(!answer.proves(&[0; 16]));
        assert_eq!(answer.confirmation(&secret), "rspauth=ea40f60335c427b5527b84dbabcdfffd");
    }

    #[test]
    fn an_answer_must_echo_this_challenge() {
        let token =
            r#"username="a\",b", nonce="n",nc=00000001,cnonce="c",digest-uri="zookeeper/zk-sasl-md5",response=0"#;
        assert_eq!(Answer::parse(token.as_bytes(), "n").unwrap().user, "a\",b");
        assert!(Answer::parse(token.as_bytes(), "other").is_none());
        for extra in [",qop=auth-conf", ",realm=\"other\"", ",username=\"again\"", ",open=\"", ",bare"] {
            assert!(Answer::parse(format!("{token}{extra}").as_bytes(), "n").is_none(), "{extra}");
        }
    }
}
