//! `spec.migrateFrom` and `status.migration`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::password_key;

const HOST_PATTERN: &str = r"^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?|\[[0-9A-Fa-f:.]+\])$";

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.statefulSet) != has(self.servers)", "message": "give either statefulSet or servers"},
]))]
pub struct MigrateFrom {
    /// `Bridge` follows Apache and serves clients beside it. `Abort` sends clients back to Apache, and `Bridge` undoes
    /// that. `CutOver` takes over as soon as Apache has no clients. It is the point of no return: from then on, the only
    /// way back is an export, which needs a stop. Changing this field restarts no member.
    pub phase: DesiredPhase,
    /// The StatefulSet that runs Apache, in this namespace. The operator stops its pods at the cut-over, and then keeps
    /// it scaled to 0 for as long as it is named here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stateful_set: Option<ApacheStatefulSet>,
    /// Every Apache server, where they are not one StatefulSet. The condition `Migrated` says which to stop, and when.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub servers: Option<Vec<ListedServer>>,
    /// Apache's plain client port.
    #[schemars(range(min = 1, max = 65_535))]
    pub client_port: i32,
    /// The port on which Apache's leader accepts followers.
    #[schemars(range(min = 1, max = 65_535))]
    pub quorum_port: i32,
    /// What keeps Apache from committing after the cut-over. `Stop` stops a majority of its voters. `Reconfig` has
    /// Apache reconfigure itself out of its own quorum, which needs 3.5 or later with `reconfigEnabled`.
    pub fence: FenceKind,
    /// Whether to cut over although Apache still has clients.
    pub allow_clients: bool,
    /// How long writes may wait before a cut-over is given up, in seconds. Clients whose writes wait for two thirds of
    /// their session timeout reconnect.
    #[schemars(range(min = 1, max = 300))]
    pub hold_seconds: i32,
    /// Whether the copy of the tree is checked against Apache's digests.
    pub check_digests: bool,
    /// For an Apache ensemble with `sslQuorum`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<QuorumTls>,
    /// For an Apache ensemble that requires DIGEST-MD5 of its learners.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sasl: Option<QuorumSasl>,
}

impl Default for MigrateFrom {
    fn default() -> Self {
        Self {
            phase: DesiredPhase::Bridge,
            stateful_set: None,
            servers: None,
            client_port: 2181,
            quorum_port: 2888,
            fence: FenceKind::Stop,
            allow_clients: false,
            hold_seconds: 10,
            check_digests: true,
            tls: None,
            sasl: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum DesiredPhase {
    Bridge,
    CutOver,
    Abort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum FenceKind {
    Stop,
    Reconfig,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct ApacheStatefulSet {
    /// Its name. Its pods must be the whole ensemble, and have DNS names under its `serviceName`.
    #[schemars(length(max = 63), regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// The ordinals of the pods that are observers.
    #[serde(default)]
    #[schemars(length(max = 64), inner(range(min = 0)))]
    pub observers: Vec<i32>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedServer {
    /// A name or an address that reaches this server and no other. An IPv6 address goes in brackets.
    #[schemars(length(max = 253), regex(pattern = HOST_PATTERN))]
    pub host: String,
    /// Its client port, if that is not `migrateFrom.clientPort`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65_535))]
    pub client_port: Option<i32>,
    /// Its quorum port, if that is not `migrateFrom.quorumPort`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65_535))]
    pub quorum_port: Option<i32>,
    /// Whether it has no vote.
    #[serde(default)]
    pub observer: bool,
    /// Your word that it is stopped and cannot start, for a server whose host does not answer at all. If it does run,
    /// a cut-over may leave two leaders. Changing this field restarts no member.
    #[serde(default)]
    pub stopped: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QuorumTls {
    /// A Secret with a `tls.crt` and `tls.key` that Apache accepts from a peer, and the `ca.crt` that signs Apache's own.
    #[schemars(length(min = 1))]
    pub secret_name: String,
    /// Whether Apache's certificates must name the hosts that are dialled.
    #[serde(default = "yes")]
    pub hostname_verification: bool,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QuorumSasl {
    /// A user in the `QuorumServer` section of Apache's JAAS file.
    #[schemars(length(max = 128), regex(pattern = r"^[A-Za-z0-9][-A-Za-z0-9_.@]*$"))]
    pub user: String,
    /// The Secret that holds the password.
    #[schemars(length(min = 1))]
    pub secret_name: String,
    /// The password's key in that Secret.
    #[serde(default = "password_key")]
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MigrationStatus {
    /// `Loading` until the tree is copied, then `Following`, `Detached` while there is no link to Apache's leader,
    /// `Aborted`, or `Leading` once the cut-over is committed.
    pub phase: String,
    /// How far the members may be behind Apache, in whole seconds. 0 means less than one.
    pub lag_seconds: Option<i64>,
    /// Apache's servers, as the leader sees them.
    #[serde(default)]
    pub servers: Vec<ApacheServerStatus>,
    /// Sessions whose password can be guessed, as Apache's can. Those that begin after the cut-over get strong ones.
    /// From 20 on, the count is rounded down to its first digit.
    pub guessable_sessions: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApacheServerStatus {
    /// Its host and client port.
    pub address: String,
    /// `Leader`, `Follower`, `Observer`, `Standalone`, `NotServing`, `Stopped`, or `Unreachable`, which proves nothing.
    pub state: String,
    /// Its clients, rounded as `guessableSessions` is.
    pub clients: Option<i64>,
    /// Up to ten of their hosts, if Apache allows the four-letter word `cons`.
    #[serde(default)]
    pub client_hosts: Vec<String>,
}
