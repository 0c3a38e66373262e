use super::{peer_address, ports};
use crate::api::{ClientTlsMode, Kerberos, LogFormat, requests};
use crate::cluster::Cluster;
use crate::digest::short_digest;
use crate::record::MemberId;

pub const DATA: &str = "/data";
pub const CONFIG: &str = "/etc/quorate/config";
pub const TLS: &str = "/etc/quorate/tls";
pub const CLIENT_TLS: &str = "/etc/quorate/client-tls";
pub const CLIENT_CA: &str = "/etc/quorate/client-ca";
pub const KERBEROS: &str = "/etc/quorate/kerberos";
pub const METRICS: &str = "/etc/quorate/metrics";
pub const APACHE_TLS: &str = "/etc/quorate/apache-tls";
pub const APACHE_SASL: &str = "/etc/quorate/apache-sasl";

const REVISION_KEY: &str = "quorate.revision=";

pub fn render(cluster: &Cluster, member: MemberId, zone: Option<&str>) -> String {
    format!("{}{REVISION_KEY}{}\n", settings(cluster, member, zone), revision(cluster, member, zone))
}

/// A member reports the one that it started with. It leaves the image out, so that a new image does not have to wait for
/// the kubelet to refresh the file.
pub fn revision(cluster: &Cluster, member: MemberId, zone: Option<&str>) -> String {
    short_digest(&(settings(cluster, member, zone), cluster.annotations.get(requests::RESTART)))
}

pub fn revision_in(zoo_cfg: &str) -> Option<&str> {
    zoo_cfg.lines().find_map(|line| line.strip_prefix(REVISION_KEY))
}

/// It lists no other member, so that scaling restarts nobody. It gives no client address, since Curator would use that
/// and bypass the Service.
fn settings(cluster: &Cluster, member: MemberId, zone: Option<&str>) -> String {
    let (settings, autopurge) = (&cluster.spec.settings, &cluster.spec.autopurge);
    let log_format = match settings.log_format {
        LogFormat::Text => "text",
        LogFormat::Json => "json",
    };
    let mut lines = vec![
        format!("quorate.id={member}"),
        format!("server.{member}={}", peer_address(cluster, member)),
        "quorate.founding=explicit".into(),
        "quorumListenOnAllIPs=true".into(),
        format!("dataDir={DATA}"),
        format!("tickTime={}", settings.tick_time),
        format!("initLimit={}", settings.init_limit),
        format!("syncLimit={}", settings.sync_limit),
        format!("maxClientCnxns={}", settings.max_client_cnxns),
        format!("quorate.failureTimeoutMs={}", settings.failure_timeout_ms),
        format!("4lw.commands.whitelist={}", settings.four_letter_words.join(",")),
        format!("quorate.log.format={log_format}"),
        format!("autopurge.snapRetainCount={}", autopurge.snap_retain_count),
        format!("autopurge.purgeInterval={}", if autopurge.enabled { autopurge.purge_interval_hours } else { 0 }),
        "extendedTypesEnabled=true".into(),
        "authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider".into(),
        "authProvider.2=org.apache.zookeeper.server.auth.X509AuthenticationProvider".into(),
        "admin.enableServer=false".into(),
        format!("quorate.http.address={}", ports::HTTP),
        format!("quorate.admin.address={}", ports::ADMIN),
        format!("quorate.tls.certificate={TLS}/tls.crt"),
        format!("quorate.tls.key={TLS}/tls.key"),
        format!("quorate.tls.ca={TLS}/ca.crt"),
    ];
    lines.extend(settings.audit.then(|| "quorate.audit=json".into()));
    // The members hold the level themselves, so it stays down while the operator is away.
    lines.extend(cluster.spec.feature_level.map(|level| format!("quorate.maxFeatureLevel={level}")));
    lines.extend(
        cluster.spec.monitoring.token_secret_name.iter().map(|_| format!("quorate.metrics.tokenFile={METRICS}/token")),
    );
    lines.extend(zone.map(|zone| format!("quorate.zone={zone}")));
    lines.extend(settings.min_session_timeout.map(|timeout| format!("minSessionTimeout={timeout}")));
    lines.extend(settings.max_session_timeout.map(|timeout| format!("maxSessionTimeout={timeout}")));

    let clients = &cluster.spec.tls.clients;
    if clients.mode != ClientTlsMode::Required {
        lines.push(format!("clientPort={}", ports::CLIENT));
    }
    if clients.mode != ClientTlsMode::Disabled {
        let directory = if clients.secret_name.is_some() { CLIENT_TLS } else { TLS };
        lines.push(format!("secureClientPort={}", ports::CLIENT_TLS));
        lines.push(format!("ssl.keyStore.location={directory}/tls.crt"));
        lines.push(format!("ssl.keyStore.keyLocation={directory}/tls.key"));
        if clients.ca_secret_name.is_some() {
            lines.extend([format!("ssl.trustStore.location={CLIENT_CA}/ca.crt"), "ssl.clientAuth=want".into()]);
        } else {
            lines.push("ssl.clientAuth=none".into());
        }
    }
    lines.extend(cluster.spec.access.kerberos.iter().flat_map(kerberos));
    lines.extend(bridge(cluster));
    lines.join("\n") + "\n"
}

fn kerberos(spec: &Kerberos) -> Vec<String> {
    // A backslash is an escape in zoo.cfg, and regular expressions are full of them.
    let escaped = |text: &str| text.replace('\\', r"\\");
    let mut lines = vec![
        format!("quorate.kerberos.keytab={KERBEROS}/keytab"),
        format!("java.security.krb5.realm={}", escaped(&spec.realm)),
        format!("kerberos.removeHostFromPrincipal={}", spec.remove_host_from_principal),
        format!("kerberos.removeRealmFromPrincipal={}", spec.remove_realm_from_principal),
        format!("sessionRequireClientSASLAuth={}", spec.required),
    ];
    if !spec.auth_to_local.is_empty() {
        lines.push(format!("security.auth_to_local={}", escaped(&spec.auth_to_local.join(" "))));
    }
    lines
}

/// The settings for `spec.migrateFrom`. None depends on its phase.
pub fn bridge(cluster: &Cluster) -> Vec<String> {
    let Some(from) = &cluster.spec.migrate_from else { return Vec::new() };
    let servers = cluster.apache_servers.iter().map(|server| {
        format!("{}:{}{}", server.address, server.quorum_port, if server.is_voter { "" } else { ":observer" })
    });
    let mut settings = vec![format!("servers={}", servers.collect::<Vec<_>>().join(","))];
    settings.extend((!from.check_digests).then(|| "checkDigests=false".into()));
    if let Some(tls) = &from.tls {
        settings.extend([
            "ssl=true".into(),
            format!("ssl.keyStore.location={APACHE_TLS}/tls.crt"),
            format!("ssl.keyStore.keyLocation={APACHE_TLS}/tls.key"),
            "ssl.keyStore.type=PEM".into(),
            format!("ssl.trustStore.location={APACHE_TLS}/ca.crt"),
            "ssl.trustStore.type=PEM".into(),
            format!("ssl.hostnameVerification={}", tls.hostname_verification),
        ]);
    }
    if let Some(sasl) = &from.sasl {
        settings.extend([format!("sasl.user={}", sasl.user), format!("sasl.passwordFile={APACHE_SASL}/password")]);
    }
    settings.iter().map(|setting| format!("quorate.bridge.{setting}")).collect()
}
