//! Which clients, sessions and paths a four-letter word or an AdminServer command shows to its caller.

use std::collections::HashSet;
use std::sync::Arc;

use quorate_member::{ConnectionInfo, Principal, Shared};
use quorate_wire::SessionId;

use super::metrics::Detail;

pub struct Audience {
    shared: Arc<Shared>,
    principal: Principal,
    scope: Scope,
}

enum Scope {
    /// As on Apache.
    Everyone,
    /// Its own connections, and their sessions. Any other may be a tenant's: one that has yet to authenticate, or whose
    /// password was retired, looks like an anonymous client's.
    Own(HashSet<SessionId>),
    /// The client port would not serve it.
    Nobody,
}

impl Audience {
    /// `may_connect` says whether a client port would take the caller's connection. This may list every connection.
    pub fn new(shared: Arc<Shared>, principal: Principal, may_connect: bool) -> Self {
        let access = shared.access();
        let scope = if !may_connect || !principal.may_monitor(&shared.settings().authentication, &access) {
            Scope::Nobody
        } else if access.tenants().is_empty() || principal.is_super(&access) {
            Scope::Everyone
        } else {
            let own = shared.connections().filter(|connection| principal.may_inspect(&access, connection));
            Scope::Own(own.filter_map(|connection| connection.session).collect())
        };
        Self { shared, principal, scope }
    }

    pub fn shared(&self) -> &Shared {
        &self.shared
    }

    pub fn sees_everyone(&self) -> bool {
        matches!(self.scope, Scope::Everyone)
    }

    pub fn detail(&self) -> Detail {
        if self.sees_everyone() { Detail::PerTenant } else { Detail::Public }
    }

    pub fn connections(&self) -> impl Iterator<Item = ConnectionInfo> {
        self.shared.connections().filter(|connection| self.sees_session(connection.session.unwrap_or_default()))
    }

    pub fn sees_session(&self, session: SessionId) -> bool {
        match &self.scope {
            Scope::Everyone => true,
            Scope::Own(sessions) => sessions.contains(&session),
            Scope::Nobody => false,
        }
    }

    /// For a word, which on Apache shows paths whatever their ACLs.
    pub fn sees_path(&self, path: &str) -> bool {
        self.sees_everyone() || self.may_find(path)
    }

    /// Whether it could learn of the path by listing its way down.
    pub fn may_find(&self, path: &str) -> bool {
        !matches!(self.scope, Scope::Nobody) && self.shared.may_find(&self.principal, path)
    }
}
