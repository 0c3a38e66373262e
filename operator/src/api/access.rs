use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Access {
    /// A Secret whose key `password` is the password of `super`, who passes every ACL. Without it, the operator
    /// generates the Secret `NAME-superuser`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub superuser_secret_name: Option<String>,
    /// Whether clients that have not authenticated are refused.
    pub require_authentication: bool,
    /// How long a password is still accepted after its Secret has changed, in seconds.
    #[schemars(range(min = 0))]
    pub rotation_overlap_seconds: i32,
    /// Users, who authenticate by digest or by SASL DIGEST-MD5.
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub users: Vec<User>,
    /// Znodes that are created if missing, and whose ACLs are put back if changed.
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    pub paths: Vec<Path>,
    /// Lets clients log in with Kerberos. Changing this restarts the members; changing the keytab does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kerberos: Option<Kerberos>,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            superuser_secret_name: None,
            require_authentication: false,
            rotation_overlap_seconds: 3600,
            users: Vec::new(),
            paths: Vec::new(),
            kerberos: None,
        }
    }
}

impl Access {
    pub const SUPERUSER: &str = "super";
    pub const PASSWORD_KEY: &str = "password";
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct User {
    /// The name that the user logs in with.
    #[schemars(
        length(max = 128),
        regex(pattern = r"^[A-Za-z0-9][-A-Za-z0-9_.]*$"),
        extend("x-kubernetes-validations" = [
            {"rule": "self != 'super'", "message": "super is the superuser; give its password in superuserSecretName"},
        ])
    )]
    pub name: String,
    /// The Secret that holds the password. A line ending after the password is not part of it.
    #[schemars(length(min = 1))]
    pub secret_name: String,
    /// The password's key in that Secret.
    #[serde(default = "password_key")]
    pub key: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Kerberos {
    /// The Secret that holds the keytab. A ticket for any principal in it is accepted.
    #[schemars(length(min = 1))]
    pub secret_name: String,
    /// The keytab's key in that Secret.
    #[serde(default = "keytab_key")]
    pub key: String,
    /// The default realm, whose principals the rule `DEFAULT` applies to.
    #[schemars(length(max = 255), regex(pattern = r"^[-A-Za-z0-9_.]+$"))]
    pub realm: String,
    /// The rules of `auth_to_local`, in order. Without any, the one rule is `DEFAULT`.
    #[serde(default)]
    #[schemars(length(max = 64), inner(length(max = 1024), regex(pattern = RULE_PATTERN)))]
    pub auth_to_local: Vec<String>,
    /// Whether `sasl` ACLs name `hbase/HOST@REALM` without its host.
    #[serde(default)]
    pub remove_host_from_principal: bool,
    /// Whether they name it without its realm.
    #[serde(default)]
    pub remove_realm_from_principal: bool,
    /// Whether a client is refused unless it has a ticket, or is a user or a tenant. Unlike `requireAuthentication`,
    /// this admits every principal.
    #[serde(default)]
    pub required: bool,
}

const RULE_PATTERN: &str = r"^(DEFAULT|RULE:\[[0-9]+:[^\]]*\](\([^)]*\))?(s/[^/]*/[^/]*/g?)?)$";

fn keytab_key() -> String {
    "keytab".into()
}

pub(super) fn password_key() -> String {
    Access::PASSWORD_KEY.into()
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Path {
    /// The znode's absolute path. Missing ancestors are created with the same ACL.
    #[schemars(length(max = 1024), regex(pattern = r"^(/|(/[^/]+)+)$"))]
    pub path: String,
    /// Its whole ACL. As in ZooKeeper, children do not inherit it.
    #[schemars(length(min = 1, max = 32))]
    pub acl: Vec<AclEntry>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct AclEntry {
    /// How `id` is read.
    pub scheme: Scheme,
    /// For `digest`, the name of one of `users`; for `sasl`, a user name; for `x509`, a certificate's subject; for
    /// `ip`, an address or a CIDR range; for `world`, `anyone`.
    #[schemars(length(min = 1, max = 1024))]
    pub id: String,
    /// What it may do.
    #[schemars(length(min = 1, max = 5))]
    pub permissions: Vec<Permission>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Digest,
    Sasl,
    X509,
    Ip,
    World,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Permission {
    Read,
    Write,
    Create,
    Delete,
    Admin,
}
