//! Authenticates the AdminServer's callers, and refuses those that lack a privilege.

use std::sync::Arc;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use quorate_member::{Principal, Shared};
use quorate_net::http;
use quorate_runtime::Server;

use super::admin_server::Failure;
use super::audience::Audience;
use super::transport;

pub struct AuthenticatedCaller {
    principal: Principal,
    has_credential: bool,
    /// Why no client port would take its connection.
    transport_fault: Option<&'static str>,
}

impl AuthenticatedCaller {
    pub fn new(peer: &http::Caller, headers: &HeaderMap, server: &Server) -> Result<Self, Failure> {
        let (settings, transport_fault) =
            (server.authentication(), transport::check(&server.settings().clients, peer).err());
        let mut principal = Principal::new(peer.address.ip(), peer.subject.as_deref(), settings);
        let header = headers.get(AUTHORIZATION).map(|value| value.as_bytes());
        // Any other scheme is a proxy's business, or adds nothing to the above.
        if let Some(credential) = header.and_then(|header| header.strip_prefix(b"digest ")) {
            if let Some(fault) = transport_fault {
                return Err(Failure::new(StatusCode::FORBIDDEN, fault));
            }
            principal
                .add_digest(credential.trim_ascii(), settings)
                .map_err(|_| Failure::new(StatusCode::UNAUTHORIZED, "The credential is too long"))?;
        }
        Ok(Self { principal, has_credential: header.is_some() || peer.subject.is_some(), transport_fault })
    }

    pub fn into_audience(self, shared: Arc<Shared>) -> Audience {
        Audience::new(shared, self.principal, self.transport_fault.is_none())
    }

    /// Apache asks for all permissions on `/`, which a fresh tree gives to anyone with any password.
    pub fn require_superuser(&self, shared: &Shared) -> Result<(), Failure> {
        self.require(self.principal.is_super(&shared.access()), "a superuser")
    }

    /// Whoever the client port would refuse sees no paths here.
    pub fn require_client(&self, shared: &Shared) -> Result<(), Failure> {
        self.require(self.principal.may_monitor(&shared.settings().authentication, &shared.access()), "a client")
    }

    fn require(&self, is_allowed: bool, whom: &str) -> Result<(), Failure> {
        if let Some(fault) = self.transport_fault {
            return Err(Failure::new(StatusCode::FORBIDDEN, fault));
        }
        if is_allowed {
            return Ok(());
        }
        let status = if self.has_credential { StatusCode::FORBIDDEN } else { StatusCode::UNAUTHORIZED };
        Err(Failure::new(
            status,
            format!("This command needs the credential of {whom}: Authorization: digest USER:PASSWORD"),
        ))
    }
}
