//! What both sides of SASL DIGEST-MD5 (RFC 2831) compute, with the `auth` quality of protection only.

use std::collections::BTreeMap;

use md5::{Digest, Md5};

/// The nonce count of every exchange, since none is resumed.
pub const FIRST_USE: &str = "00000001";

/// The MD5 of `user:realm:password`, which is all that the exchange needs of a password.
pub type Secret = [u8; 16];

pub fn secret(user: &str, realm: &str, password: &str) -> Secret {
    // The RFC hashes each part as Latin-1 where it fits, even under `charset=utf-8`.
    let bytes = |text: &str| {
        let latin: Result<Vec<u8>, _> = text.chars().map(u8::try_from).collect();
        latin.unwrap_or_else(|_| text.into())
    };
    Md5::digest([user, realm, password].map(bytes).join(&b':')).into()
}

/// What one exchange's proofs are made of.
pub struct Exchange {
    pub nonce: String,
    pub client_nonce: String,
    pub authorization: Option<String>,
    pub uri: String,
}

impl Exchange {
    pub fn client_proof(&self, secret: &Secret) -> String {
        self.digest(secret, "AUTHENTICATE")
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
pub fn fields(mut text: &str) -> Option<BTreeMap<String, String>> {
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
