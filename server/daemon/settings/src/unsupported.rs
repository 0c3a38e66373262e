//! Apache's settings that we do not follow: those that stop the start, and those that cause a warning.

use crate::Error;
use crate::properties::Properties;
use crate::sensitive::is_among;

/// Refuses what asks for a protection that we would not give.
pub(crate) fn refuse_unsafe(properties: &mut Properties) -> Result<(), Error> {
    for key in ["quorum.auth.enableSasl", "quorum.auth.learnerRequireSasl", "quorum.auth.serverRequireSasl"] {
        if let Some(entry) = properties.enabled(key)? {
            return Err(entry.error(
                "asks for SASL between members, which quorate lacks, so anyone could pose as one; \
                 use sslQuorum=true in its place",
            ));
        }
    }

    if let Some(entry) = properties.take("oraclePath") {
        return Err(entry.error("lets an oracle stand in for a quorum, which quorate never does; run three members"));
    }
    if let Some(entry) = properties.take("electionAlg").filter(|entry| entry.value != "3") {
        return Err(entry.invalid("3, the only election there is"));
    }
    if let Some(entry) = properties.take("ssl.authProvider").filter(|entry| entry.value != "x509") {
        return Err(entry.error("names a custom provider whose checks cannot run here; remove it to use x509"));
    }

    let algorithm = properties.take("DigestAuthenticationProvider.digestAlg");
    if let Some(entry) = algorithm.filter(|entry| !matches!(&*entry.value.to_uppercase(), "SHA1" | "SHA-1" | "SHA")) {
        return Err(
            entry.error("asks for digests that quorate does not compute, so no digest ACL would match; use SHA1")
        );
    }
    if let Some(entry) = properties.take("DigestAuthenticationProvider.enabled")
        && !entry.flag()?
    {
        return Err(entry
            .error("turns digest authentication off, which quorate cannot; remove it, and use enforce.auth.schemes"));
    }
    Ok(())
}

/// Keys that we know and ignore, with the reason. One that ends in a dot matches every key with that prefix.
const IGNORED: &[(&str, &[&str])] = &[
    (
        "it is for the JVM",
        &[
            "serverCnxnFactory",
            "clientCnxnSocket",
            "log.",
            "root.logger",
            "jmx.",
            "jvm.",
            "nio.",
            "netty.",
            "fips-mode",
            "jaasLoginRenew",
            "watchManagerName",
            "metricsProvider.exportJvmInfo",
            "metricsProvider.numWorkerThreads",
            "metricsProvider.maxQueueSize",
            "metricsProvider.workerShutdownTimeoutMs",
            "ssl.sslProvider",
            "ssl.quorum.sslProvider",
        ],
    ),
    ("every write is synced before it is acknowledged", &["forceSync", "syncEnabled"]),
    ("changed certificates are always reloaded", &["client.certReload", "sslQuorumReloadCertFiles"]),
    ("members either all use TLS or none does", &["portUnification"]),
    ("a leader always serves clients", &["leaderServes"]),
    ("observers always follow the leader", &["observerMasterPort", "observer.", "observerMaster."]),
    ("a member has one address", &["multiAddress."]),
    ("members always compare digests of their trees", &["digest.enabled"]),
    ("it names Java code; choose a format with quorate.audit", &["audit.impl.class"]),
    ("the AdminServer has no restore command", &["admin.restore.enabled"]),
    ("Apache ignores it too; to require authentication, use enforce.auth.enabled", &["requireClientAuthScheme"]),
    ("it only matters with SASL between members", &["kerberos.canonicalizeHostNames", "quorum.auth."]),
    ("a member never logs in to a KDC", &["kerberos.minReLoginTimeMs"]),
    (
        "it is about Apache's file formats",
        &[
            "preAllocSize",
            "snapshot.",
            "serializeLastProcessedZxid.enabled",
            "txnLogSizeLimitInKb",
            "snapshotSizeFactor",
        ],
    ),
    (
        "it tunes a part of Apache's server that quorate does not have",
        &[
            "cnxTimeout",
            "commitLogCount",
            "commitProcessor.",
            "connectToLearnerMasterLimit",
            "datadir.autocreate",
            "electionPortBindRetry",
            "fastleader.",
            "flushDelay",
            "largeRequestMaxBytes",
            "largeRequestThreshold",
            "leader.",
            "learner.",
            "maxBatchSize",
            "maxGetChildrenResponseCacheSize",
            "maxResponseCacheSize",
            "maxWriteQueuePollTime",
            "pathStats.",
            "quorum.cnxn.threads.size",
            "quorumCnxnTimeoutMs",
            "request_throttle_max_requests",
            "tcpKeepAlive",
        ],
    ),
];

pub(crate) fn why_ignored(key: &str) -> Option<&'static str> {
    IGNORED.iter().find(|(_, patterns)| is_among(key, patterns)).map(|&(reason, _)| reason)
}
