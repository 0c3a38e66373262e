//! Hosts and ports as settings spell them. Names are resolved by whoever binds or dials.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

/// The host that stands for every interface, as in Apache's files.
pub(crate) const ANY_HOST: &str = "0.0.0.0";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// A name or an address, without brackets. It is `0.0.0.0` when none was given.
    pub host: String,
    pub port: u16,
}

impl Endpoint {
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }

    /// Whether it stands for every interface.
    pub(crate) fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|address: IpAddr| address.is_unspecified())
    }

    /// `[host:]port`.
    pub(crate) fn parse_listener(text: &str) -> Result<Self, &'static str> {
        const EXPECTED: &str = "a port or host:port, with an IPv6 address in brackets";
        let (host, port) = match split_host(text) {
            Some(("", port)) => (ANY_HOST, port),
            Some(parts) => parts,
            None => (ANY_HOST, text),
        };
        Ok(Self { host: parse_host(host).map_err(|_| EXPECTED)?, port: port.trim().parse().map_err(|_| EXPECTED)? })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// Splits at the colon that ends the host.
pub(crate) fn split_host(text: &str) -> Option<(&str, &str)> {
    match text.trim().strip_prefix('[') {
        Some(bracketed) => bracketed.split_once("]:"),
        None => text.split_once(':'),
    }
}

pub(crate) fn parse_host(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let host = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'));
    if is_name || host.parse::<Ipv6Addr>().is_ok() { Ok(host.into()) } else { Err("a host name or an IP address") }
}

impl crate::Properties {
    pub(crate) fn host(&mut self, key: &str) -> Result<String, crate::Error> {
        self.take(key).map_or(Ok(ANY_HOST.into()), |entry| entry.parse_with(parse_host))
    }
}
