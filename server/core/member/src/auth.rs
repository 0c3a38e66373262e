//! How a client's connection gains identities: auth packets, and the SASL exchange.

use std::sync::Arc;

use quorate_tree::Access;
use quorate_wire::ErrorCode;

use crate::sasl::{self, Answer};
use crate::{Authentication, Peer, Principal, Shared};

pub struct Authenticator {
    pub principal: Principal,
    has_certificate: bool,
    /// The nonce of the SASL challenge that has not been answered yet.
    nonce: Option<String>,
}

impl Authenticator {
    pub fn new(peer: &Peer, settings: &Authentication) -> Self {
        let principal = Principal::new(peer.address.ip(), peer.subject.as_deref(), settings);
        Self { principal, has_certificate: peer.subject.is_some(), nonce: None }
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

    /// Takes a SASL token, and returns the one to send back. An error ends the connection.
    pub fn handle_sasl(&mut self, token: &[u8], shared: &Shared, access: &Access) -> Result<Option<String>, ErrorCode> {
        let settings = &shared.settings.authentication;
        if settings.sasl_users.is_none() && !access.has_passwords() {
            return Ok(None);
        }
        let Some(nonce) = self.nonce.take() else {
            return Ok(Some(sasl::challenge(self.nonce.insert(hex::encode(shared.random::<20>())))));
        };
        match Answer::parse(token, &nonce).and_then(|answer| self.verify(&answer, settings, access)) {
            Some(confirmation) => Ok(Some(confirmation)),
            None if settings.require_sasl => Err(ErrorCode::SessionClosedRequireAuth),
            None if settings.allow_sasl_failed_clients => Ok(None),
            None => Err(ErrorCode::AuthFailed),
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
