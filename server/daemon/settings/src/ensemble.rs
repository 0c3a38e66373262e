//! Who the members are, and which of them this one is.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::Duration;

use quorate_wire::groups::Groups;

use crate::endpoint::{parse_host, split_host};
use crate::properties::{MAX_INT, Properties};
use crate::source::{self, Entry};
use crate::tls::ApacheTls;
use crate::{Endpoint, Error, Place, Storage, TlsSettings, printable};

/// Clients and tools read a member's id as Java's `long`.
const MAX_ID: u64 = i64::MAX as u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ensemble {
    /// The `server.N` lines. Unless there are none, they include this member's.
    pub servers: BTreeMap<u64, Server>,
    /// Whether this member is alone and opens no port for peers: there are no server lines, or
    /// there is one, `standalone_enabled` holds and founding is not explicit.
    pub standalone: bool,
    pub standalone_enabled: bool,
    pub reconfig_enabled: bool,
    pub founding: Founding,
    /// `db.autocreate`. Without it, empty members found an ensemble only if they have the file `initialize`.
    pub autocreate: bool,
    /// `quorate.maxFeatureLevel`.
    pub max_feature_level: Option<u8>,
    /// `quorate.featureLevelDelayMs`.
    pub feature_level_delay: Duration,
    /// `initLimit` ticks.
    pub init_limit: Duration,
    /// `syncLimit` ticks.
    pub sync_limit: Duration,
    pub failure_timeout: Duration,
    pub preferred_leaders: Vec<u64>,
    /// `quorate.zone`: where this member runs, for the console and for ClickHouse.
    pub zone: Option<String>,
    /// `quorumListenOnAllIPs`.
    pub listen_on_all_addresses: bool,
    /// From `quorate.tls.*` or `sslQuorum`.
    pub tls: Option<TlsSettings>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Founding {
    /// All the listed voters, all empty, found the ensemble.
    Declared,
    /// A majority of them does.
    Majority,
    /// Only a call to the admin API does.
    Explicit,
}

const FOUNDINGS: [(&str, Founding); 3] =
    [("declared", Founding::Declared), ("majority", Founding::Majority), ("explicit", Founding::Explicit)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Participant,
    Observer,
}

const ROLES: [(&str, Role); 2] = [("participant", Role::Participant), ("observer", Role::Observer)];

/// `host:quorumPort:electionPort[:role][;[clientHost:]clientPort]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// A name or an address, without brackets.
    pub host: String,
    pub quorum_port: u16,
    pub election_port: u16,
    pub role: Role,
    pub client: Option<Endpoint>,
}

impl Server {
    fn parse(entry: &Entry, properties: &mut Properties) -> Result<Self, Error> {
        let error = |fault: &str| {
            let hint = entry.comment_hint();
            entry.error(format!("{fault}; write {}=host:2888:3888{hint}", printable(&entry.key)))
        };
        let (peer, client) = entry.value.split_once(';').unwrap_or((&entry.value, ""));
        let peer = match peer.split_once('|') {
            Some((first, _)) => {
                properties.warn(entry, "has several addresses, of which only the first is used");
                // The role may stand on any of the addresses.
                let observes = peer.to_lowercase().contains(":observer") && !first.to_lowercase().contains(":observer");
                format!("{first}{}", if observes { ":observer" } else { "" })
            }
            None => peer.to_owned(),
        };

        let (host, rest) = split_host(&peer).ok_or_else(|| error("has no ports"))?;
        let host = parse_host(host).map_err(|_| error("does not start with a host name or an IP address"))?;
        let mut fields = rest.split(':').map(str::trim);
        let mut port = |name: &str| match fields.next() {
            None | Some("") => Err(error(&format!("has no {name} port"))),
            Some(text) => text.parse().ok().filter(|&port: &u16| port != 0).ok_or_else(|| {
                error(&format!("has \"{}\" for its {name} port, which is not from 1 to 65535", printable(text)))
            }),
        };
        let (quorum_port, election_port) = (port("quorum")?, port("election")?);
        if quorum_port == election_port {
            return Err(error("has the same port for quorum and election"));
        }
        let role = match fields.next() {
            None | Some("") => Role::Participant,
            Some(text) => ROLES
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(text))
                .map(|&(_, role)| role)
                .ok_or_else(|| {
                    error(&format!("has the role \"{}\", which is neither participant nor observer", printable(text)))
                })?,
        };
        if fields.next().is_some() {
            return Err(error("has more fields than a host, two ports and a role"));
        }
        let client =
            (!client.trim().is_empty()).then(|| Endpoint::parse_listener(client)).transpose().map_err(|expected| {
                entry.error(format!("has a bad client address; after the semicolon write {expected}"))
            })?;
        Ok(Self { host, quorum_port, election_port, role, client })
    }
}

impl Ensemble {
    /// Yields this member's id too, which the server lines constrain.
    pub(crate) fn read(
        properties: &mut Properties,
        storage: &Storage,
        tick: Duration,
        own_tls: Option<&TlsSettings>,
        quorum_stores: &ApacheTls,
    ) -> Result<(u64, Self), Error> {
        let servers = read_servers(properties)?;
        let founding = properties.choice("quorate.founding", &FOUNDINGS)?.unwrap_or(Founding::Declared);
        if founding == Founding::Explicit && servers.is_empty() {
            return Err(properties
                .error("quorate.founding=explicit needs this member's own address; write server.N=host:2888:3888"));
        }
        let has_voter = servers.values().any(|server| server.role == Role::Participant);
        if founding != Founding::Explicit && !servers.is_empty() && !has_voter {
            return Err(properties.error("every server line is an observer's; list the participants too"));
        }
        let standalone_enabled = properties.flag("standaloneEnabled", true)?;
        let standalone =
            servers.is_empty() || (servers.len() == 1 && standalone_enabled && founding != Founding::Explicit);
        let id = read_id(properties, storage, &servers, standalone)?;
        check_groups(properties, &servers, id)?;

        if let Some(entry) = properties.take("peerType") {
            let (_, role) = ROLES
                .into_iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(&entry.value))
                .ok_or_else(|| entry.invalid("participant or observer"))?;
            if servers.get(&id).is_some_and(|server| server.role != role) {
                properties.warn(&entry, format!("is ignored: it contradicts server.{id}, which decides"));
            }
        }

        let mut preferred_leaders = Vec::new();
        if let Some(entry) = properties.take("quorate.preferredLeaders") {
            for text in entry.list() {
                let leader =
                    parse_id(text).ok_or_else(|| entry.invalid("member ids with commas between, such as 1,2"))?;
                if servers.get(&leader).is_none_or(|server| server.role != Role::Participant) {
                    return Err(
                        entry.error(format!("names {leader}, which is no participant; use ids of server lines"))
                    );
                }
                preferred_leaders.push(leader);
            }
        }

        // Every heartbeat carries it. The limit is that of a Kubernetes label.
        let short = |zone: &str| (zone.len() <= 63).then(|| zone.to_owned()).ok_or("a name of at most 63 bytes");
        let zone = properties.take("quorate.zone").map(|entry| entry.parse_with(short)).transpose()?;

        let tls = match (properties.enabled("sslQuorum")?, own_tls) {
            (Some(entry), Some(_)) => {
                return Err(entry.error("and quorate.tls.* both set TLS between members; keep one"));
            }
            (Some(_), None) => Some(quorum_stores.require(properties, "sslQuorum")?),
            (None, own) => own.cloned(),
        };

        let ensemble = Self {
            servers,
            standalone,
            standalone_enabled,
            reconfig_enabled: properties.flag("reconfigEnabled", false)?,
            founding,
            autocreate: properties.flag("db.autocreate", true)?,
            max_feature_level: properties.number("quorate.maxFeatureLevel", 1..=u8::MAX)?,
            feature_level_delay: properties
                .millis("quorate.featureLevelDelayMs", 0)?
                .unwrap_or(Duration::from_hours(24)),
            init_limit: tick * properties.number("initLimit", 1..=MAX_INT)?.unwrap_or(10),
            sync_limit: tick * properties.number("syncLimit", 1..=MAX_INT)?.unwrap_or(5),
            failure_timeout: properties.millis("quorate.failureTimeoutMs", 50)?.unwrap_or(Duration::from_secs(1)),
            preferred_leaders,
            zone,
            listen_on_all_addresses: properties.flag("quorumListenOnAllIPs", false)?,
            tls,
        };
        Ok((id, ensemble))
    }
}

/// Adds the entries of `dynamicConfigFile`, which takes the place of any server lines.
pub(crate) fn add_dynamic_file(properties: &mut Properties) -> Result<(), Error> {
    let Some(path) = properties.path("dynamicConfigFile") else { return Ok(()) };
    if let Some((_, entry)) = properties.take_prefixed("server.").first() {
        return Err(entry.error("cannot stand beside dynamicConfigFile; move it to that file"));
    }
    let mut has_server = false;
    for entry in source::read_properties(&path)? {
        has_server |= entry.key.starts_with("server.");
        if ["server.", "group.", "weight."].iter().any(|prefix| entry.key.starts_with(prefix)) {
            properties.add(entry);
        } else if entry.key != "version" {
            return Err(
                entry.error("does not belong in the dynamic file, which holds server lines; move it to zoo.cfg")
            );
        }
    }
    // A member that accepted an emptied file would serve alone, beside its ensemble.
    if !has_server {
        return Err(Place::File(path).error("has no server lines; add them, or remove dynamicConfigFile to run alone"));
    }
    Ok(())
}

fn parse_id(text: &str) -> Option<u64> {
    text.parse().ok().filter(|&id| id <= MAX_ID)
}

fn read_servers(properties: &mut Properties) -> Result<BTreeMap<u64, Server>, Error> {
    let mut servers = BTreeMap::new();
    let mut owners = BTreeMap::new();
    for (id, entry) in properties.take_prefixed("server.") {
        let id = parse_id(&id).ok_or_else(|| entry.error("has no number for an id; write server.1=host:2888:3888"))?;
        let server = Server::parse(&entry, properties)?;
        for port in [server.quorum_port, server.election_port] {
            let endpoint = Endpoint { host: server.host.to_lowercase(), port };
            if let Some(owner) = owners.insert(endpoint.to_string(), id) {
                return Err(
                    entry.error(format!("uses {endpoint}, as server.{owner} does; give each member its own ports"))
                );
            }
        }
        if servers.insert(id, server).is_some() {
            return Err(entry.error(format!("is a second line for member {id}; remove one")));
        }
    }
    // Members that all ignored their misspelt lines would each serve alone.
    if let Some((entry, meant)) = properties.misspelt_server().filter(|_| servers.is_empty()) {
        return Err(entry.error(format!("is not a known setting, and without it this member is alone; write {meant}")));
    }
    Ok(servers)
}

/// Refuses group and weight lines, unless they change no quorum.
fn check_groups(properties: &mut Properties, servers: &BTreeMap<u64, Server>, own_id: u64) -> Result<(), Error> {
    let (mut groups, mut first) = (Groups::default(), None);
    for prefix in ["weight.", "group."] {
        for (number, entry) in properties.take_prefixed(prefix) {
            groups.add(&format!("{prefix}{number}"), &entry.value).map_err(|expected| entry.invalid(expected))?;
            first.get_or_insert(entry);
        }
    }
    let participants = servers.iter().filter(|(_, server)| server.role == Role::Participant).map(|(id, _)| *id);
    let voters = participants.chain(servers.is_empty().then_some(own_id)).collect();
    match first.filter(|_| !groups.is_majority_of(&voters)) {
        Some(entry) => Err(entry.error(
            "and the lines that go with it ask for a weighted quorum, but quorate counts a plain majority of the \
             participants, which survives other failures; remove the group and weight lines, and make members of \
             weight 0 observers",
        )),
        None => Ok(()),
    }
}

fn read_id(
    properties: &mut Properties,
    Storage { data_dir, log_dir, .. }: &Storage,
    servers: &BTreeMap<u64, Server>,
    standalone: bool,
) -> Result<u64, Error> {
    let path = data_dir.join("myid");
    let file = Place::File(path.clone());
    let from_myid = match source::read_text(&path) {
        Ok(text) => {
            let line = text.lines().map(source::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
            let line = line.ok_or_else(|| file.error("is empty; write this member's id in it, such as 1"))?;
            let not_a_number =
                || file.error(format!("holds \"{}\"; write only this member's id, such as 1", printable(line)));
            Some(parse_id(line).ok_or_else(not_a_number)?)
        }
        // Storage reports a missing or unusable data directory.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => None,
        Err(error) => return Err(file.error(format!("cannot be read: {error}"))),
    };

    let (id, place) = match (properties.take("quorate.id"), from_myid) {
        (Some(entry), from_myid) => {
            let id = crate::properties::number(&entry, 0..=MAX_ID)?;
            if let Some(from_myid) = from_myid.filter(|&from_myid| from_myid != id) {
                return Err(entry.error(format!("is {id} but {file} holds {from_myid}; remove the one that is wrong")));
            }
            (id, entry.place)
        }
        (None, Some(id)) => (id, file),
        (None, None) if standalone => return Ok(servers.keys().next().copied().unwrap_or(1)),
        (None, None) if log_dir.join("quorate").exists() && !data_dir.join("quorate").exists() => {
            let (data, log) = (data_dir.display(), log_dir.display());
            return Err(file.error(format!(
                "is missing, and dataDir {data} has no data though dataLogDir {log} has; check that dataDir is mounted"
            )));
        }
        (None, None) => return Err(file.error("is missing; write this member's id in it: the N of its server.N line")),
    };
    if !servers.is_empty() && !servers.contains_key(&id) {
        return Err(
            place.error(format!("this member's id is {id}, but there is no server.{id}; add it or correct the id"))
        );
    }
    Ok(id)
}
