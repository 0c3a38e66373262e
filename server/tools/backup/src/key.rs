//! The user's encryption keys.

use ring::aead::{AES_256_GCM, LessSafeKey, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Salt};

use crate::{Error, Result};

/// A key is used as it is, with no stretching, so it must not be a password.
const MIN_CHARACTERS: usize = 32;

/// The first key encrypts and any may decrypt, so a key is rotated by putting the new one before it.
#[derive(Clone, Default)]
pub struct Keys {
    keys: Vec<String>,
    /// With keys, an unencrypted object is otherwise refused: anyone who can write to the store could have made it.
    pub allow_unencrypted: bool,
}

impl Keys {
    /// One key to a line.
    pub fn parse(text: &str) -> Result<Self> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).enumerate();
        let keys = lines.filter(|(_, key)| !key.is_empty()).map(|(index, key)| {
            if key.len() < MIN_CHARACTERS { Err(Error::WeakKey { line: index + 1 }) } else { Ok(key.to_owned()) }
        });
        let keys: Vec<String> = keys.collect::<Result<_>>()?;
        if keys.is_empty() { Err(Error::NoKey) } else { Ok(Self { keys, allow_unencrypted: false }) }
    }

    /// Opens only what these keys would have sealed.
    pub(crate) fn sealing(&self) -> Self {
        Self { keys: self.keys.iter().take(1).cloned().collect(), allow_unencrypted: false }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    /// Each key's cipher for one object. The name is mixed in, so that one object cannot be substituted for another.
    pub(crate) fn ciphers(&self, salt: &[u8], object: &str) -> impl Iterator<Item = LessSafeKey> {
        self.keys.iter().map(move |key| {
            let secret = Salt::new(HKDF_SHA256, salt).extract(key.as_bytes());
            let context = [b"quorate archive ", object.as_bytes()];
            LessSafeKey::new(UnboundKey::from(secret.expand(&context, &AES_256_GCM).expect("a key's length is valid")))
        })
    }
}
