//! Judges a survey of Apache against the settings of the ensemble that is to take over.

use std::collections::{BTreeMap, BTreeSet};

use quorate_bridge::{Mode, Probe, voters_in};
use quorate_cli::list;
use quorate_settings::Settings;
use quorate_tree::{Kind, Tree};
use quorate_wire::DEFAULT_MAX_FRAME_BYTES;
use serde::Serialize;

use super::survey::{Copy, Member, Survey};

const MIB: usize = 1 << 20;

#[derive(Default, Serialize)]
pub struct Findings {
    /// What stops the move.
    pub blockers: Vec<String>,
    /// What changes with it, or could not be checked.
    pub warnings: Vec<String>,
}

impl Findings {
    pub fn of(survey: &Survey, settings: &Settings, ceiling_bytes: usize) -> Self {
        let mut findings = Self::default();
        survey.members.iter().for_each(|member| findings.judge_member(member));
        findings.judge_ids(&survey.members);
        findings.judge_limits(&survey.members, settings);
        match &survey.copy {
            None => {
                findings.blockers.push("No member says that it leads, so the bridge has nothing to attach to.".into())
            }
            Some(Err(error)) => findings.blockers.push(format!(
                "The leader's quorum port gave no snapshot: {error:#}. Check the port, and quorate.bridge.ssl and \
                 quorate.bridge.sasl against Apache's sslQuorum and quorum.auth."
            )),
            Some(Ok(copy)) => {
                findings.judge_voters(copy, &survey.members);
                findings.judge_client_addresses(copy, settings);
                findings.judge_size(&copy.tree, ceiling_bytes);
                findings.judge_nodes(&copy.tree, settings);
            }
        }
        findings
    }

    fn judge_member(&mut self, member: &Member) {
        let name = &member.server.client;
        match member.probe {
            Probe::Serving { mode: Mode::Standalone, .. } => {
                self.blockers
                    .push(format!("{name} is standalone, and takes no observer. Stop it, and use `quorate import`."));
            }
            Probe::Serving { mode, .. } if member.server.is_voter == (mode == Mode::Observer) => {
                self.blockers.push(format!("quorate.bridge.servers is wrong about whether {name} is an observer."));
            }
            Probe::Serving { .. } if member.facts.is_empty() => self.warnings.push(format!(
                "{name} allows neither conf nor mntr, so its id, its limits and its local sessions were not checked."
            )),
            Probe::Serving { .. } => {}
            _ => self.blockers.push(format!(
                "{name} does not serve, or does not answer srvr on a plain client port. Correct the address, or start it."
            )),
        }
        if let Some(count) = member.number("zk_local_sessions").filter(|count| *count > 0) {
            self.warnings.push(format!(
                "Local sessions on {name}: {count}. They own no nodes, and expire when their clients move."
            ));
        }
    }

    fn judge_ids(&mut self, members: &[Member]) {
        let mut names = BTreeMap::new();
        for member in members {
            if let Some(other) = member.number("serverId").and_then(|id| names.insert(id, &member.server.client)) {
                self.blockers.push(format!(
                    "{other} and {} are one member. List each by an address of its own.",
                    member.server.client
                ));
            }
        }
    }

    fn judge_limits(&mut self, members: &[Member], settings: &Settings) {
        let clients = &settings.clients;
        let per_address = clients.max_connections_per_address.unwrap_or(0);
        for (key, ours) in [
            ("minSessionTimeout", clients.min_session_timeout.as_millis()),
            ("maxSessionTimeout", clients.max_session_timeout.as_millis()),
            ("maxClientCnxns", per_address.into()),
        ] {
            let theirs: BTreeSet<_> =
                members.iter().filter_map(|it| it.number(key)).filter(|it| u128::from(*it) != ours).collect();
            if !theirs.is_empty() {
                self.warnings.push(format!("{key} is {} on Apache, and {ours} here.", list(theirs)));
            }
        }
        if clients.max_request_bytes > DEFAULT_MAX_FRAME_BYTES {
            self.warnings.push(
                "jute.maxbuffer is raised here. Apache's must be no lower, and cannot be read: a request that Apache's \
                 leader cannot decode may harm it."
                    .into(),
            );
        }
    }

    fn judge_voters(&mut self, copy: &Copy, members: &[Member]) {
        let listed = members.iter().filter(|member| member.server.is_voter).count();
        let followers = members.iter().find_map(|member| member.number("zk_synced_followers"));
        match copy.configuration.as_deref().map(voters_in) {
            Some(0) => self.warnings.push("Apache's quorum is no plain majority, so only --fence reconfig can cut over.".into()),
            Some(voters) if voters as usize != listed => {
                self.blockers.push(format!("Apache has {voters} voters, and quorate.bridge.servers lists {listed}."));
            }
            None if followers.is_some_and(|followers| followers as usize >= listed) => {
                self.blockers.push(format!("Apache has more voters than the {listed} that quorate.bridge.servers lists."));
            }
            None => self.warnings.push(
                "ZooKeeper 3.4 does not say who votes. The cut-over is safe only if quorate.bridge.servers lists every \
                 voter, and they have no groups."
                    .into(),
            ),
            Some(_) => {}
        }
    }

    /// Curator replaces its connect string with the client addresses in `/zookeeper/config`, if there are any.
    fn judge_client_addresses(&mut self, copy: &Copy, settings: &Settings) {
        if copy.configuration.as_ref().is_some_and(|text| text.contains(';')) {
            self.warnings.push(
                "Apache's server lines have client addresses, which Curator follows in place of its connect string. \
                 Such clients move only if those names do, or if they are restarted."
                    .into(),
            );
        }
        if settings.ensemble.servers.values().any(|server| server.client.is_some()) {
            self.warnings.push(
                "These server lines have client addresses, which Curator follows. Such clients would not find their \
                 way back to Apache; use clientPort until the cut-over."
                    .into(),
            );
        }
    }

    fn judge_size(&mut self, tree: &Tree, ceiling_bytes: usize) {
        let sizes = format!(
            "The tree takes {} MiB, and a member has room for {} MiB",
            tree.footprint() / MIB,
            ceiling_bytes / MIB
        );
        if tree.footprint() > ceiling_bytes {
            self.blockers.push(format!("{sizes}. Give the members more memory."));
        } else if tree.footprint() > ceiling_bytes / 5 * 4 {
            self.warnings
                .push(format!("{sizes}. Apache does not refuse growth, and the bridge detaches at that limit."));
        }
    }

    fn judge_nodes(&mut self, tree: &Tree, settings: &Settings) {
        let snapshot = tree.snapshot();
        let (mut by_scheme, mut with_ttl, mut too_large) = (BTreeMap::<&str, usize>::new(), 0, 0);
        for node in snapshot.nodes() {
            for scheme in node.acl.iter().map(|entry| entry.scheme.as_str()).collect::<BTreeSet<_>>() {
                *by_scheme.entry(scheme).or_default() += 1;
            }
            with_ttl += usize::from(matches!(node.kind, Kind::Ttl { .. }));
            too_large += usize::from(node.data.unwrap_or_default().len() > settings.clients.max_request_bytes);
        }
        for (scheme, count) in by_scheme {
            let remedy = match scheme {
                "world" | "digest" | "ip" => continue,
                "sasl" if settings.security.sasl_users.is_some() || settings.security.kerberos.is_some() => continue,
                "x509" if settings.clients.tls.is_some() => continue,
                "sasl" => "Give the members Apache's JAAS file, and for Kerberos its keytab and krb5.conf",
                "x509" => "Set up TLS for clients",
                _ => "quorate has no custom providers",
            };
            self.blockers.push(format!(
                "Nodes whose ACL has the scheme {scheme:?}, which nobody could log in with: {count}. {remedy}."
            ));
        }
        if with_ttl > 0 && !settings.tree.extended_types {
            self.blockers
                .push(format!("TTL nodes: {with_ttl}. Set extendedTypesEnabled=true, or no more can be created."));
        }
        if too_large > 0 {
            self.blockers.push(format!("Nodes larger than jute.maxbuffer: {too_large}. Raise it to Apache's."));
        }
        if tree.node("/clickhouse").is_some() {
            self.warnings.push("ClickHouse never resumes a session, so it opens a new one when it moves.".into());
        }
    }
}
