//! A configuration as clients read it.

use std::fmt::Write;

use quorate_zab::{Address, Configuration, QuorumServer, Role, is_standalone};

/// The data of `/zookeeper/config`. It is part of the replicated tree, so it depends on nothing but the log.
pub fn configuration_text(configuration: &Configuration) -> String {
    let mut text = String::new();
    if is_standalone(&configuration.members) {
        return text;
    }
    for (id, QuorumServer { address, role, .. }) in &configuration.members {
        let Address { host, quorum_port, election_port, client } = address;
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        let role = if *role == Role::Voter { "participant" } else { "observer" };
        let client = client.as_ref().map(|client| format!(";{client}")).unwrap_or_default();
        writeln!(text, "server.{id}={host}:{quorum_port}:{election_port}:{role}{client}").expect("a String takes all");
    }
    text + &format!("version={:x}", configuration.version.0)
}
