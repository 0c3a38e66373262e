//! ZooKeeper's connect string: `host:port,host:port/chroot`.

use std::fmt;
use std::str::FromStr;

use crate::printable;

const DEFAULT_PORT: u16 = 2181;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectString {
    /// Never empty.
    pub addresses: Vec<Address>,
    /// Empty, or the path that stands for `/`.
    pub chroot: String,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || format!("\"{}\" is no address; write HOST:PORT, or [ADDRESS]:PORT for IPv6", printable(text));
        let (host, port) = match text.strip_prefix('[') {
            Some(rest) => rest.split_once(']').ok_or_else(wrong)?,
            None => text.split_at(text.find(':').unwrap_or(text.len())),
        };
        let port = match port {
            "" => Some(DEFAULT_PORT),
            _ => port.strip_prefix(':').and_then(|digits| digits.parse().ok()).filter(|&port| port != 0),
        };
        let is_host = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:%".contains(c));
        port.filter(|_| is_host).map(|port| Self { host: host.to_owned(), port }).ok_or_else(wrong)
    }
}

impl FromStr for ConnectString {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.contains("://") {
            return Err("a connect string has no scheme; write HOST:PORT, and add --ca for TLS".to_owned());
        }
        let (addresses, chroot) = text.split_at(text.find('/').unwrap_or(text.len()));
        Ok(Self {
            addresses: addresses.split(',').map(|address| address.trim().parse()).collect::<Result<_, _>>()?,
            chroot: chroot.trim_end_matches('/').to_owned(),
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

impl fmt::Display for ConnectString {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(Address::to_string).collect();
        write!(formatter, "{}{}", addresses.join(","), self.chroot)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connect_string_gains_its_default_ports() {
        let parsed: ConnectString = "a, b:2,[::1],[::1]:3/app/x/".parse().unwrap();
        assert_eq!(parsed.to_string(), "a:2181,b:2,[::1]:2181,[::1]:3/app/x");
    }

    #[test]
    fn malformed_connect_strings_are_refused() {
        for text in ["", "a,", "a:", "a:0", "a:65536", "::1", "[::1", "[::1]3", "/app", "tcp://a", "a\x1bb"] {
            assert!(text.parse::<ConnectString>().is_err(), "{text}");
        }
    }
}
