//! Someone who has logged in.

use std::net::IpAddr;

use quorate_member::{Principal, Shared};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Viewer {
    pub name: String,
    pub principal: Principal,
}

impl Viewer {
    /// `None` unless the ensemble knows this password.
    pub fn log_in(shared: &Shared, address: IpAddr, name: &str, password: &str) -> Option<Self> {
        let principal =
            Principal::log_in(address, name, password, &shared.settings().authentication, &shared.access())?;
        Some(Self { name: name.to_owned(), principal })
    }

    /// Asked at each request, so that a login ends when its password is retired.
    pub fn is_admitted(&self, shared: &Shared) -> bool {
        self.principal.may_log_in(&shared.settings().authentication, &shared.access())
    }

    pub fn is_super(&self, shared: &Shared) -> bool {
        self.principal.is_super(&shared.access())
    }

    /// A tenant could subtract its own requests, and watch the others'.
    pub fn sees_all_traffic(&self, shared: &Shared) -> bool {
        self.is_super(shared) || shared.access().tenants().is_empty()
    }

    pub fn tenant_name(&self, shared: &Shared) -> Option<String> {
        self.principal.tenant(&shared.access()).map(|tenant| tenant.name.clone())
    }

    #[cfg(test)]
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), principal: Principal::default() }
    }
}
