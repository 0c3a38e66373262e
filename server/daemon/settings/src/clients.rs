//! The client ports, and the limits on connections, sessions and requests.

use std::time::Duration;

use crate::properties::{MAX_INT, Properties};
use crate::tls::ApacheTls;
use crate::{Endpoint, Error, Server, TlsSettings};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clients {
    /// `clientPort`, or the client address on this member's server line.
    pub plain: Option<Endpoint>,
    /// `secureClientPort`.
    pub secure: Option<Endpoint>,
    /// `client.portUnification`: the plain port takes TLS too.
    pub port_unification: bool,
    /// Present when `secure` or `port_unification` is.
    pub tls: Option<TlsSettings>,
    pub listen_backlog: Option<u32>,
    /// `maxClientCnxns`.
    pub max_connections_per_address: Option<u32>,
    /// `maxCnxns`.
    pub max_connections: Option<u32>,
    pub min_session_timeout: Duration,
    pub max_session_timeout: Duration,
    /// `jute.maxbuffer`.
    pub max_request_bytes: usize,
    /// `globalOutstandingLimit`.
    pub max_outstanding_requests: usize,
    /// `quorate.bulkRequestsPerSecond`; `None` if that is 0.
    pub bulk_requests_per_second: Option<u64>,
    pub read_only_mode: bool,
    pub local_sessions: bool,
    pub local_sessions_upgrading: bool,
}

impl Clients {
    pub(crate) fn read(properties: &mut Properties, tick: Duration, own_line: Option<&Server>) -> Result<Self, Error> {
        let plain = match (listener(properties, "clientPort")?, own_line.and_then(|server| server.client.clone())) {
            (Some(from_key), Some(listed))
                if from_key.port != listed.port || !(from_key.is_wildcard() || from_key == listed) =>
            {
                return Err(properties.error(format!(
                    "clientPort gives {from_key} but this member's server line gives {listed}; keep one of them"
                )));
            }
            (from_key, listed) => listed.or(from_key),
        };
        let secure = listener(properties, "secureClientPort")?;
        if plain.is_none() && secure.is_none() {
            return Err(properties.missing("clientPort", "no port is set for clients; write clientPort=2181"));
        }

        let port_unification = properties.flag("client.portUnification", false)?;
        let stores = ApacheTls::read(properties, "ssl")?;
        let tls = match (&secure, port_unification) {
            (Some(_), _) => Some(stores.require(properties, "secureClientPort")?),
            (None, true) => Some(stores.require(properties, "client.portUnification")?),
            (None, false) => None,
        };

        let mut timeout = |key, ticks: u32| {
            let millis = properties.positive(key)?.map_or(tick * ticks, |millis| Duration::from_millis(millis.into()));
            Ok::<_, Error>(millis.min(Duration::from_millis(MAX_INT.into())))
        };
        let min_session_timeout = timeout("minSessionTimeout", 2)?;
        let max_session_timeout = timeout("maxSessionTimeout", 20)?;
        if min_session_timeout > max_session_timeout {
            return Err(properties.error(format!(
                "minSessionTimeout ({} ms) is above maxSessionTimeout ({} ms); lower the one or raise the other",
                min_session_timeout.as_millis(),
                max_session_timeout.as_millis(),
            )));
        }

        let per_address = properties.number("maxClientCnxns", i32::MIN..=i32::MAX)?.unwrap_or(60);
        let bulk_rate = properties.number("quorate.bulkRequestsPerSecond", 0..=u64::from(u32::MAX))?.unwrap_or(3_000);
        Ok(Self {
            plain,
            secure,
            port_unification,
            tls,
            listen_backlog: properties.positive("clientPortListenBacklog")?,
            max_connections_per_address: (per_address > 0).then_some(per_address.unsigned_abs()),
            max_connections: properties.positive("maxCnxns")?,
            min_session_timeout,
            max_session_timeout,
            max_request_bytes: properties.number("jute.maxbuffer", 1..=MAX_INT as usize)?.unwrap_or(0xf_ffff),
            max_outstanding_requests: properties
                .number("globalOutstandingLimit", 1..=MAX_INT as usize)?
                .unwrap_or(1000),
            bulk_requests_per_second: (bulk_rate > 0).then_some(bulk_rate),
            read_only_mode: properties.flag("readonlymode.enabled", false)?,
            local_sessions: properties.flag("localSessionsEnabled", false)?,
            local_sessions_upgrading: properties.flag("localSessionsUpgradingEnabled", false)?,
        })
    }
}

/// As in Apache, port 0 is no port.
fn listener(properties: &mut Properties, port_key: &str) -> Result<Option<Endpoint>, Error> {
    let host = properties.host(&format!("{port_key}Address"))?;
    Ok(properties.number(port_key, 0..=u16::MAX)?.filter(|&port| port != 0).map(|port| Endpoint { host, port }))
}
