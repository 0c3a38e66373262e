//! The DNS domain that holds the members of one ensemble, and those of no other.

use std::fmt;

use crate::endpoint::parse_host;
use crate::{Environment, Error, Place, printable};

/// It is a variable and not a key, because a copy of a cluster comes with the original's `zoo.cfg`.
const VARIABLE: &str = "QUORATE_PEER_DOMAIN";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PeerDomain(String);

impl PeerDomain {
    pub(crate) fn read(environment: &Environment) -> Result<Option<Self>, Error> {
        let Some(text) = environment.get(VARIABLE).filter(|text| !text.trim().is_empty()) else { return Ok(None) };
        let name = parse_host(text).ok().map(|name| normalised(&name)).filter(|name| !name.is_empty());
        let problem = || format!("is \"{}\"; write a DNS name such as orders-peers.shop.svc", printable(text));
        name.map(|name| Some(Self(name))).ok_or_else(|| Place::Variable(VARIABLE.into()).error(problem()))
    }

    /// Whether `host` is the domain, or a name below it.
    pub fn holds(&self, host: &str) -> bool {
        normalised(host).strip_suffix(&self.0).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

impl fmt::Display for PeerDomain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({VARIABLE})", self.0)
    }
}

fn normalised(name: &str) -> String {
    name.trim_matches('.').to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(value: &str) -> Result<Option<PeerDomain>, Error> {
        PeerDomain::read(&Environment::from_iter([(VARIABLE, value)]))
    }

    #[test]
    fn a_domain_holds_only_names_that_end_in_all_its_labels() {
        let domain = read("orders-peers.shop.svc").unwrap().unwrap();
        assert!(domain.holds("orders-1-0.orders-peers.shop.svc") && domain.holds("A.Orders-Peers.shop.svc."));
        for host in ["a.orders-peers.staging.svc", "a.old-orders-peers.shop.svc", "shop.svc", "10.0.0.1", ""] {
            assert!(!domain.holds(host), "{host}");
        }
    }

    #[test]
    fn a_reference_that_was_not_expanded_stops_the_start() {
        assert!(read("orders-peers.$(NAMESPACE).svc").is_err());
        assert_eq!(read(""), Ok(None));
    }
}
