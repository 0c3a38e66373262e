//! How a client's connection gains identities: auth packets, and the SASL exchange.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use quorate_kerberos::{Exchange, Refusal, Step};
use quorate_tree::Access;
use quorate_wire::ErrorCode;
use quorate_zab::Time;

use crate::sasl::{self, Answer};
use crate::{Authentication, Peer, Principal, Shared};

pub struct Authenticator {
    pub principal: Principal,
    has_certificate: bool,
    address: SocketAddr,
    /// The SASL challenge that has not been answered yet.
    challenge: Option<Challenge>,
    /// With `allowSaslFailedClients`, one connection can fail any number of times.
    has_logged_refusal: bool,
}

enum Challenge {
    DigestMd5 { nonce: String },
    Gssapi(Box<Exchange>),
}

/// Either ends the connection.
pub enum SaslFailure {
    Refused(ErrorCode),
    /// Send no reply. Clients take an error as final, but try again after a lost connection.
    Transient,
}

/// The token to send back. A null one ends a GSSAPI exchange.
type SaslResult = Result<Option<Vec<u8>>, SaslFailure>;

impl Authenticator {
    pub fn new(peer: &Peer, settings: &Authentication) -> Self {
        let principal = Principal::new(peer.address.ip(), peer.subject.as_deref(), settings);
        Self {
            principal,
            has_certificate: peer.subject.is_some(),
            address: peer.address,
            challenge: None,
            has_logged_refusal: false,
        }
    }

    pub fn is_logging_in(&self) -> bool {
        self.challenge.is_some()
    }

    /// Handles an auth packet.
    pub fn handle_auth(&mut self, scheme: &str, credential: &[u8], settings: &Authentication) -> Result<(), ErrorCode> {
        let accepted = match (scheme, &settings.ensemble_names) {
            ("digest", _) => return self.principal.add_digest(credential, settings),
            ("ip", _) => true,
            ("x509", _) => self.has_certificate,
            ("ensemble", Some(names)) => {
                credential.is_empty() || names.is_empty() || names.iter().any(|name| name.as_bytes() == credential)
            }
            _ => false,
        };
        if accepted { Ok(()) } else { Err(ErrorCode::AuthFailed) }
    }

    pub fn handle_sasl(&mut self, token: &[u8], shared: &Shared, access: &Access, now: Time) -> SaslResult {
        let settings = &shared.settings.authentication;
        if settings.sasl_users.is_none() && settings.kerberos.is_none() && !access.has_passwords() {
            return Ok(None);
        }
        match self.challenge.take() {
            None if quorate_kerberos::is_initial_token(token) => {
                let Some(acceptor) = &settings.kerberos else {
                    self.log_refusal(&"this member has no keytab");
                    return failure(settings);
                };
                let wall_ms = now.0.cast_signed() + shared.wall_offset_ms.load(Relaxed);
                let now = quorate_kerberos::Now { wall_ms, monotonic_ms: now.0 };
                self.continue_gssapi(acceptor.accept(token, now, shared.random()), settings, access)
            }
            Some(Challenge::Gssapi(exchange)) => self.continue_gssapi(exchange.step(token), settings, access),
            None => {
                let nonce = hex::encode(shared.random::<20>());
                let challenge = sasl::challenge(&nonce);
                self.challenge = Some(Challenge::DigestMd5 { nonce });
                Ok(Some(challenge.into()))
            }
            Some(Challenge::DigestMd5 { nonce }) => {
                let confirmation = Answer::parse(token, &nonce).and_then(|it| self.verify(&it, settings, access));
                confirmation.map_or_else(|| failure(settings), |confirmation| Ok(Some(confirmation.into())))
            }
        }
    }

    fn continue_gssapi(
        &mut self,
        step: Result<Step, Refusal>,
        settings: &Authentication,
        access: &Access,
    ) -> SaslResult {
        match step {
            Ok(Step::Challenge(exchange, token)) => {
                self.challenge = Some(Challenge::Gssapi(exchange));
                Ok(Some(token))
            }
            Ok(Step::Authenticated(client)) => {
                tracing::debug!(client = %self.address, principal = ?client.principal, id = ?client.id, "accepted a Kerberos login");
                self.principal.add_kerberos(&client, settings, access).map_or_else(|_| failure(settings), |()| Ok(None))
            }
            Err(refusal) => {
                self.log_refusal(&refusal);
                if refusal.is_transient() { Err(SaslFailure::Transient) } else { failure(settings) }
            }
        }
    }

    fn log_refusal(&mut self, cause: &dyn std::fmt::Display) {
        if !std::mem::replace(&mut self.has_logged_refusal, true) {
            tracing::warn!(client = %self.address, "refused a Kerberos login: {cause}");
        }
    }

    fn verify(&mut self, answer: &Answer, settings: &Authentication, access: &Access) -> Option<String> {
        let name = &answer.user;
        let of_tenant = access.tenants().user(name).map_or(&[][..], |user| &user.login().credentials);
        if of_tenant.is_empty() {
            // A name that is no tenant's must take as long to refuse as a wrong password.
            std::hint::black_box(answer.proves(&[0; 16]));
        }
        if let Some(secret) = of_tenant.iter().map(|credential| credential.sasl).find(|secret| answer.proves(secret)) {
            Arc::make_mut(&mut self.principal.identities).add_sasl(name, Some(secret)).ok()?;
            return Some(answer.confirmation(&secret));
        }
        let managed = access.user(name);
        let secret = match managed {
            Some(user) => {
                user.credentials.iter().map(|credential| credential.sasl).find(|secret| answer.proves(secret))
            }
            None => Some(sasl::secret(name, settings.sasl_users.as_ref()?.get(name)?)).filter(|s| answer.proves(s)),
        }?;
        match managed {
            // Whether a managed user is a superuser is looked up at each check, so that it ends with the password.
            Some(_) => Arc::make_mut(&mut self.principal.identities).add_sasl(name, Some(secret)).ok()?,
            None => self.principal.add_jaas_user(name, settings).ok()?,
        }
        Some(answer.confirmation(&secret))
    }
}

fn failure(settings: &Authentication) -> SaslResult {
    match settings {
        Authentication { require_sasl: true, .. } => Err(SaslFailure::Refused(ErrorCode::SessionClosedRequireAuth)),
        Authentication { allow_sasl_failed_clients: true, .. } => Ok(None),
        _ => Err(SaslFailure::Refused(ErrorCode::AuthFailed)),
    }
}
