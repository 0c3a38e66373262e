//! How ZooKeeper hashes a password. A server stores and compares only these hashes.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use sha1::Sha1;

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

#[cfg(test)]
mod tests {
    #[test]
    fn the_digest_is_the_one_that_apache_computes() {
        assert_eq!(super::digest_hash(b"super:test"), "D/InIHSb7yEEbrWz8b9l71RjZJU=");
    }
}
