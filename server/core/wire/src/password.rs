//! How ZooKeeper hashes a password. A server stores and compares only these hashes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use sha1::Sha1;

use crate::{Password, SessionId};

/// The realm of SASL DIGEST-MD5, which all of ZooKeeper's clients assume.
pub const SASL_REALM: &str = "zk-sasl-md5";

/// For the `digest` scheme: the SHA-1 of `user:password`, in base64.
pub fn digest_hash(credential: &[u8]) -> String {
    STANDARD.encode(Sha1::digest(credential))
}

/// For SASL DIGEST-MD5: the MD5 of `user:realm:password`.
pub fn sasl_hash(user: &[u8], password: &[u8]) -> [u8; 16] {
    Md5::digest([user, SASL_REALM.as_bytes(), password].join(&b':')).into()
}

/// Apache stores no session's password. Each is sixteen bytes of `java.util.Random`, seeded with the session's id.
pub fn apache_session_password(session: SessionId) -> Password {
    const MULTIPLIER: u64 = 0x5_deec_e66d;
    let mut state = session.0.cast_unsigned() ^ 0xb341_5c00 ^ MULTIPLIER;
    let mut password = Password::default();
    for word in password.as_chunks_mut().0 {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(11);
        *word = ((state >> 16) as u32).to_le_bytes();
    }
    password
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_digest_is_the_one_that_apache_computes() {
        assert_eq!(super::digest_hash(b"super:test"), "D/InIHSb7yEEbrWz8b9l71RjZJU=");
    }
}
