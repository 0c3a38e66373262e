//! Checks an AP-REQ, as section 3.2.3 of RFC 4120 describes.

use std::sync::Arc;

use der::asn1::GeneralizedTime;
use parking_lot::Mutex;

use crate::crypto::{BLOCK_BYTES, Enctype, Key, MAX_KEY_BYTES, usage};
use crate::messages::{ApReq, Authenticator, EncTicketPart, EncryptionKey};
use crate::replay::{self, Rejection, ReplayCache};
use crate::wrap::ContextKey;
use crate::{Client, Exchange, Keytab, MAX_TOKEN_BYTES, Mapping, PrincipalName, Refusal, Step};

const MICROSECONDS: i64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// `clockskew` in `krb5.conf`
    pub clock_skew_s: u32,
    pub mapping: Mapping,
}

#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// Since 1970.
    pub wall_ms: i64,
    pub monotonic_ms: u64,
}

/// All connections share one, and it must live as long as the process, since it holds the replay cache.
pub struct Acceptor {
    settings: Settings,
    /// On the monotonic clock, so that a wall clock that was wrong at the start does no lasting harm.
    started_ms: u64,
    keytab: Mutex<Arc<Keytab>>,
    replays: Mutex<ReplayCache>,
}

impl Acceptor {
    pub fn new(settings: Settings, keytab: Keytab, monotonic_ms: u64) -> Self {
        let replays = ReplayCache::new(replay::CAPACITY).into();
        Self { settings, started_ms: monotonic_ms, keytab: Arc::new(keytab).into(), replays }
    }

    pub fn set_keytab(&self, keytab: Keytab) {
        *self.keytab.lock() = keytab.into();
    }

    /// Takes a client's first token. `random` must be secret and unpredictable.
    pub fn accept(&self, token: &[u8], now: Now, random: [u8; MAX_KEY_BYTES + BLOCK_BYTES]) -> Result<Step, Refusal> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(Refusal::Malformed("it is larger than any ticket"));
        }
        let request = ApReq::decode(token).map_err(|_| Refusal::Malformed("it is not a Kerberos 5 AP-REQ"))?;
        let service = request.service.map_err(Refusal::UnknownService)?;
        let keytab = self.keytab.lock().clone();
        let ticket = keytab.decrypt_ticket(&service, &request.ticket)?;
        let ticket = EncTicketPart::decode(&ticket).map_err(|_| Refusal::Malformed("its ticket cannot be read"))?;
        let name = ticket.client.clone().map_err(Refusal::UnusableName)?;
        let principal = name.to_string();
        if name.is_anonymous() {
            return Err(Refusal::UnusableName(principal));
        }
        if ticket.has_unchecked_path {
            return Err(Refusal::UncheckedPath(principal));
        }

        let session_key = strong_key(&ticket.session_key, "session key")?;
        let authenticator = session_key.decrypt(usage::AUTHENTICATOR, request.authenticator.cipher);
        let authenticator = authenticator.ok_or_else(|| Refusal::WrongAuthenticator(principal.clone()))?;
        let authenticator = Authenticator::decode(&authenticator)
            .map_err(|_| Refusal::Malformed("its authenticator cannot be read, or is not GSSAPI's"))?;
        if authenticator.client != ticket.client {
            return Err(Refusal::WrongAuthenticator(principal));
        }
        let subkey = authenticator.subkey.as_ref().map(|subkey| strong_key(subkey, "subkey")).transpose()?;
        self.check_times(&name, &ticket, &authenticator, now)?;
        self.check_replay(&principal, &authenticator, request.authenticator.cipher, now)?;

        let client = Client { id: self.settings.mapping.id(&name), principal };
        let (key, sequence) = (subkey.unwrap_or_else(|| session_key.clone()), authenticator.sequence);
        if !authenticator.is_mutual {
            return Ok(Exchange::one_way(client, ContextKey { key, is_acceptor_subkey: false }, sequence));
        }
        // The client must sign its last token with this new key, which no recording of an earlier exchange can do.
        let key = Key::from_random(key.enctype(), random.first_chunk().expect("sized for it"));
        let confounder = *random.last_chunk().expect("sized for it");
        let reply = authenticator.reply(&session_key, &key, crate::exchange::FIRST_SEQUENCE, confounder);
        Ok(Exchange::mutual(client, ContextKey { key, is_acceptor_subkey: true }, sequence, reply))
    }

    fn skew_us(&self) -> i64 {
        i64::from(self.settings.clock_skew_s) * MICROSECONDS
    }

    fn check_times(
        &self,
        client: &PrincipalName,
        ticket: &EncTicketPart<'_>,
        authenticator: &Authenticator<'_>,
        now: Now,
    ) -> Result<(), Refusal> {
        let (client, now_us) = (client.to_string(), now.wall_ms * 1_000);
        let (ahead_us, ended_us) = (time_us(authenticator) - now_us, now_us - unix_us(ticket.end));
        if ended_us > self.skew_us() {
            Err(Refusal::Expired { client, ago_s: ended_us / MICROSECONDS })
        } else if ahead_us.abs() > self.skew_us() {
            Err(Refusal::Skewed { client, ahead_s: ahead_us / MICROSECONDS, allowed_s: self.settings.clock_skew_s })
        } else if ticket.is_invalid || unix_us(ticket.start) - now_us > self.skew_us() {
            Err(Refusal::NotYetValid(client))
        } else {
            Ok(())
        }
    }

    fn check_replay(
        &self,
        client: &str,
        authenticator: &Authenticator<'_>,
        cipher: &[u8],
        now: Now,
    ) -> Result<(), Refusal> {
        let started_us = (now.wall_ms - now.monotonic_ms.saturating_sub(self.started_ms).cast_signed()) * 1_000;
        let mut replays = self.replays.lock();
        replays.expire(now.wall_ms * 1_000 - self.skew_us());
        // What an earlier process accepted is not known.
        let outcome = match time_us(authenticator) {
            time_us if time_us < started_us => Err(Rejection::TooOld),
            time_us => replays.insert(client, time_us, cipher),
        };
        match outcome {
            Err(Rejection::Seen) => Err(Refusal::Replayed(client.into())),
            // The acceptor's subkey stops the replay of a mutual exchange, so doubt is no reason to refuse one.
            Err(_) if authenticator.is_mutual => Ok(()),
            Err(Rejection::TooOld) => Err(Refusal::PossibleReplay(client.into())),
            Err(Rejection::Full) => Err(Refusal::ReplayCacheFull(client.into())),
            Ok(()) => Ok(()),
        }
    }
}

fn strong_key(key: &EncryptionKey<'_>, part: &'static str) -> Result<Key, Refusal> {
    let enctype = Enctype::from_number(key.enctype).ok_or(Refusal::WeakCipher { part, enctype: key.enctype })?;
    Key::new(enctype, key.bytes).ok_or(Refusal::Malformed("a key has the wrong length"))
}

/// The year has four digits, so this cannot overflow.
fn unix_us(time: GeneralizedTime) -> i64 {
    time.to_unix_duration().as_secs().cast_signed() * MICROSECONDS
}

fn time_us(authenticator: &Authenticator<'_>) -> i64 {
    unix_us(authenticator.time) + i64::from(authenticator.microseconds)
}
