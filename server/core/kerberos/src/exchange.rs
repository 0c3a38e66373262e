//! What follows an accepted AP-REQ: RFC 4752's negotiation of a security layer, of which only "none" is offered.

use crate::Refusal;
use crate::wrap::{ContextKey, Sender};

const NO_LAYER: u8 = 1;
/// The layers, and a buffer size of 65,536, as Apache offers them.
const OFFER: [u8; 4] = [NO_LAYER, 1, 0, 0];
/// The acceptor's, in a mutual exchange. It need not be random, since the key is.
pub(crate) const FIRST_SEQUENCE: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Client {
    /// The whole name that the KDC vouches for.
    pub principal: String,
    /// What `sasl` ACLs know it as.
    pub id: String,
}

pub enum Step {
    /// Send the token, and give the client's answer to the exchange.
    Challenge(Box<Exchange>, Vec<u8>),
    /// Send a null token.
    Authenticated(Client),
}

pub struct Exchange {
    client: Client,
    key: ContextKey,
    client_sequence: u32,
    has_offered: bool,
}

impl Exchange {
    /// With no AP-REP to name one, the acceptor starts from the client's sequence number.
    pub(crate) fn one_way(client: Client, key: ContextKey, client_sequence: u32) -> Step {
        Self { client, key, client_sequence, has_offered: false }.offer(client_sequence)
    }

    pub(crate) fn mutual(client: Client, key: ContextKey, client_sequence: u32, ap_rep: Vec<u8>) -> Step {
        Step::Challenge(Self { client, key, client_sequence, has_offered: false }.into(), ap_rep)
    }

    fn offer(self, sequence: u32) -> Step {
        let offer = self.key.wrap(Sender::Acceptor, sequence, &OFFER);
        Step::Challenge(Self { has_offered: true, ..self }.into(), offer)
    }

    pub fn step(self, token: &[u8]) -> Result<Step, Refusal> {
        if !self.has_offered {
            return match token {
                [] => Ok(self.offer(FIRST_SEQUENCE)),
                _ => Err(Refusal::Malformed("the answer to the AP-REP is not empty")),
            };
        }
        match self.key.unwrap(Sender::Initiator, self.client_sequence, token).as_deref() {
            // After the buffer size comes the name that the client would like to act as, which is never granted.
            Some([NO_LAYER, _, _, _, ..]) => Ok(Step::Authenticated(self.client)),
            Some(_) => Err(Refusal::SecurityLayer(self.client.principal)),
            None => Err(Refusal::WrongSignature(self.client.principal)),
        }
    }
}
