//! `quorate.bridge.*`: the live Apache ensemble that a new ensemble takes over from.

use crate::endpoint::{parse_host, split_host};
use crate::properties::Properties;
use crate::tls::ApacheTls;
use crate::{Endpoint, Error, Secret, TlsSettings, source};

const DEFAULT_QUORUM_PORT: u16 = 2888;
pub(crate) const TLS_PREFIX: &str = "quorate.bridge.ssl";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bridge {
    pub servers: Vec<ApacheServer>,
    /// For an Apache with `sslQuorum=true`.
    pub tls: Option<TlsSettings>,
    /// For quorum SASL: a user and its password.
    pub login: Option<(String, Secret)>,
    pub check_digests: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApacheServer {
    pub client: Endpoint,
    pub quorum_port: u16,
    pub is_voter: bool,
}

impl ApacheServer {
    fn parse(text: &str) -> Option<Self> {
        let (text, is_voter) = text.strip_suffix(":observer").map_or((text, true), |rest| (rest, false));
        let (host, ports) = split_host(text)?;
        let (port, quorum_port) = match ports.split_once(':') {
            Some((port, quorum_port)) => (port, quorum_port.parse().ok()?),
            None => (ports, DEFAULT_QUORUM_PORT),
        };
        Some(Self {
            client: Endpoint { host: parse_host(host).ok()?, port: port.parse().ok()? },
            quorum_port,
            is_voter,
        })
    }
}

impl Bridge {
    pub(crate) fn read(properties: &mut Properties) -> Result<Option<Self>, Error> {
        let stores = ApacheTls::read(properties, TLS_PREFIX)?;
        let has_tls = properties.flag(TLS_PREFIX, false)?;
        let login = (properties.text("quorate.bridge.sasl.user"), properties.path("quorate.bridge.sasl.passwordFile"));
        let check_digests = properties.flag("quorate.bridge.checkDigests", true)?;
        let Some(entry) = properties.take("quorate.bridge.servers") else { return Ok(None) };

        let servers: Option<Vec<_>> = entry.list().map(ApacheServer::parse).collect();
        let servers = servers.filter(|servers| servers.iter().any(|server| server.is_voter));
        let servers = servers
            .ok_or_else(|| entry.invalid("a list of HOST:CLIENT_PORT[:QUORUM_PORT][:observer], with every voter"))?;
        // One stop would count twice.
        let is_repeated =
            |(index, server): &(usize, &ApacheServer)| servers[..*index].iter().any(|it| it.client == server.client);
        if let Some((_, server)) = servers.iter().enumerate().find(is_repeated) {
            return Err(entry.error(format!("lists {} twice; list each of Apache's members once", server.client)));
        }
        let login = match login {
            (Some(user), Some(file)) => {
                let text = source::read_regular(&file).map_err(|cause| {
                    properties.error(format!("quorate.bridge.sasl.passwordFile cannot be read: {cause}"))
                })?;
                Some((user, Secret::new(text.trim_end_matches(['\r', '\n']))))
            }
            (None, None) => None,
            _ => {
                return Err(properties
                    .error("quorate.bridge.sasl.user and quorate.bridge.sasl.passwordFile go together; set both"));
            }
        };
        let tls = has_tls.then(|| stores.require(properties, TLS_PREFIX)).transpose()?;
        Ok(Some(Self { servers, tls, login, check_digests }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quorum_port_and_the_role_are_optional() {
        let parsed = |text| ApacheServer::parse(text).map(|it| (it.client.to_string(), it.quorum_port, it.is_voter));
        assert_eq!(parsed("zk-1:2181"), Some(("zk-1:2181".into(), 2888, true)));
        assert_eq!(parsed("[::1]:2181:2999:observer"), Some(("[::1]:2181".into(), 2999, false)));
        assert_eq!(parsed("zk-1:2181:observer"), Some(("zk-1:2181".into(), 2888, false)));
        assert_eq!(["zk-1", "zk-1:2181/chroot", "zk-1:2888:3888;2181"].map(parsed), [None, None, None]);
    }
}
