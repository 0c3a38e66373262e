//! The server's side of SASL DIGEST-MD5 (RFC 2831), with the `auth` quality of protection only.

pub use quorate_wire::digest_md5::Secret;
use quorate_wire::digest_md5::{self, Exchange, FIRST_USE, fields};
use quorate_wire::password::SASL_REALM;
use subtle::ConstantTimeEq;

const DIGEST_URI: &str = "zookeeper/zk-sasl-md5";

/// The RFC's limit on a response.
const RESPONSE_BYTES: usize = 4096;

pub fn secret(user: &str, password: &str) -> Secret {
    digest_md5::secret(user, SASL_REALM, password)
}

pub fn challenge(nonce: &str) -> String {
    format!(r#"realm="{SASL_REALM}",nonce="{nonce}",charset=utf-8,algorithm=md5-sess"#)
}

/// A client's answer to the challenge.
pub struct Answer {
    pub user: String,
    exchange: Exchange,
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
        let exchange = Exchange {
            nonce: take("nonce").filter(|echoed| echoed == nonce)?,
            client_nonce: take("cnonce")?,
            authorization: take("authzid"),
            uri,
        };
        expected.then_some(Self { user: take("username")?, exchange, proof: take("response")? })
    }

    pub fn proves(&self, secret: &Secret) -> bool {
        self.exchange.client_proof(secret).as_bytes().ct_eq(self.proof.as_bytes()).into()
    }

    pub fn confirmation(&self, secret: &Secret) -> String {
        self.exchange.confirmation(secret)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digests_are_those_of_the_example_in_the_rfc() {
        let secret = digest_md5::secret("chris", "elwood.innosoft.com", "secret");
        let exchange = Exchange {
            nonce: "OA6MG9tEQGm2hh".into(),
            client_nonce: "OA6MHXh6VqTrRk".into(),
            authorization: None,
            uri: "imap/elwood.innosoft.com".into(),
        };
        let answer = Answer { user: "chris".into(), exchange, proof: "d388dad90d4bbd760a152321f2143af7".into() };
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
