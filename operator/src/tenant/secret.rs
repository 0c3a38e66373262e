//! The Secret that a tenant's clients mount.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use super::Problem;
use super::credentials::{ROTATION_KEY, UserCredentials};
use super::declare::TenantContext;
use super::resource::{self, TenantResource};
use crate::api::{ClientCertificate, ClientTlsMode, TenantSpec};
use crate::error::{Error, ignore_not_found};
use crate::objects::{FIELD_MANAGER, Objects, delete_params_for, secret_key};
use crate::resources::{keys, ports};
use crate::sync::certificates::{Bundle, read_certificates, read_identity};
use crate::sync::pki::{Certificates, Identity};

/// `None` for a key that must be absent. Keys that others add are left alone.
pub type Contents = BTreeMap<&'static str, Option<ByteString>>;

/// How a tenant's clients reach the cluster.
pub struct ConnectionInfo {
    connect_string: String,
    /// With whether it names the TLS port.
    external: Option<(String, bool)>,
    root: String,
    is_secure: bool,
    authorities: Option<Certificates>,
    issuer: Option<Issuer>,
}

struct Issuer {
    bundle: Bundle,
    lifetime_seconds: i64,
}

impl ConnectionInfo {
    pub async fn find(objects: &Objects<'_>, context: &TenantContext, spec: &TenantSpec) -> Result<Self, Error> {
        let (cluster, tls) = (objects.cluster, &objects.cluster.spec.tls);
        let has_certificate = spec.client_certificate != ClientCertificate::Disabled;
        let is_secure = spec.tls || has_certificate || tls.clients.mode == ClientTlsMode::Required;
        if is_secure && tls.clients.mode == ClientTlsMode::Disabled {
            return Err(Error::BadInput("the cluster offers clients no TLS; set its tls.clients.mode".into()));
        }
        let has_tls = tls.clients.mode != ClientTlsMode::Disabled;
        let external = context.external_connect_string.as_ref().map(|hosts| (format!("{hosts}{}", spec.root), has_tls));
        let needs_authorities = is_secure || (has_tls && external.is_some());
        let authorities = match &tls.clients.secret_name {
            _ if !needs_authorities => None,
            // A certificate from a public authority comes without one.
            Some(name) => read_certificates(&objects.referenced_secret(name).await?, "ca.crt").ok(),
            None => Some(context.members.authorities.clone()),
        };
        let issuer = match &tls.clients.ca_secret_name {
            None if has_certificate => {
                let message = "the cluster accepts no client certificates; set its tls.clients.caSecretName";
                return Err(Error::BadInput(message.into()));
            }
            Some(name) if spec.client_certificate == ClientCertificate::Issued => Some(Issuer {
                bundle: Bundle::read(&objects.referenced_secret(name).await?)?,
                lifetime_seconds: tls.certificate_lifetime_seconds.into(),
            }),
            _ => None,
        };
        let port = if is_secure { ports::CLIENT_TLS } else { ports::CLIENT };
        let connect_string = format!("{}:{port}{}", cluster.client_host(), spec.root);
        Ok(Self { connect_string, external, root: spec.root.clone(), is_secure, authorities, issuer })
    }

    pub fn contents(
        &self,
        credentials: &UserCredentials,
        live: Option<&Secret>,
        members: &Bundle,
        now: i64,
    ) -> Result<Contents, Error> {
        let UserCredentials { user, password, .. } = credentials;
        let jaas = format!(
            "Client {{\n  org.apache.zookeeper.server.auth.DigestLoginModule required\n  \
             username=\"{user}\"\n  password=\"{password}\";\n}};\n"
        );
        let identity =
            self.issuer.as_ref().map(|issuer| issuer.certificate_for(credentials, live, members, now)).transpose()?;
        let chain = identity.as_ref().map(|identity| identity.chain.pem());
        let key = identity.map(|identity| String::from_utf8_lossy(&identity.key_pem).into_owned());
        let contents = [
            ("connectString", Some(self.connect_string.clone())),
            ("externalConnectString", self.external.as_ref().map(|(connect_string, _)| connect_string.clone())),
            ("externalSecure", self.external.as_ref().map(|(_, is_secure)| is_secure.to_string())),
            ("root", Some(self.root.clone())),
            ("secure", Some(self.is_secure.to_string())),
            ("username", Some(user.clone())),
            ("password", Some(password.clone())),
            ("jaas.conf", Some(jaas)),
            ("ca.crt", self.authorities.as_ref().map(Certificates::pem)),
            // Java's client wants both in one file.
            ("keystore.pem", key.as_ref().zip(chain.as_ref()).map(|(key, chain)| format!("{key}{chain}"))),
            ("tls.crt", chain),
            ("tls.key", key),
            (ROTATION_KEY, Some(credentials.rotation_text())),
        ];
        Ok(contents.map(|(key, text)| (key, text.map(|text| ByteString(text.into())))).into())
    }
}

impl Issuer {
    fn certificate_for(
        &self,
        credentials: &UserCredentials,
        live: Option<&Secret>,
        members: &Bundle,
        now: i64,
    ) -> Result<Identity, Error> {
        let Bundle { identity: authority, authorities } = &self.bundle;
        let is_of_this_password =
            |live: &&Secret| secret_key(live, "password").ok() == Some(credentials.password.as_bytes());
        let is_valid = |it: &Identity| !it.leaf().is_due_for_renewal(now) && it.verify(authorities, &[], now).is_ok();
        if let Some(held) = live.filter(is_of_this_password).and_then(|it| read_identity(it).ok()).filter(is_valid) {
            return Ok(held);
        }

        let unusable = |cause: String| {
            Error::BadInput(format!("the cluster's tls.clients.caSecretName cannot issue certificates: {cause}"))
        };
        let name = &credentials.common_names(ClientCertificate::Issued)[0];
        let mut issued = (authority.issue(name, &[], now, self.lifetime_seconds))
            .map_err(|cause| unusable(format!("{cause} (tls.key must be in PKCS #8)")))?;
        issued.chain.0.extend(authority.chain.0.iter().filter(|it| !authorities.0.contains(it)).cloned());
        issued.verify(authorities, &[], now).map_err(unusable)?;
        if issued.verify(&members.authorities, &[], now).is_ok() {
            return Err(unusable("members trust it too, so a tenant could use the admin API; use another".into()));
        }
        Ok(issued)
    }
}

/// One of a tenant's Secrets, as it was read.
pub struct TenantSecret {
    api: Api<Secret>,
    owner: OwnerReference,
    pub name: String,
    pub live: Option<Secret>,
}

impl TenantSecret {
    pub async fn read(client: &Client, resource: &TenantResource, suffix: &str) -> Result<Self, Error> {
        let (api, name) = (Api::namespaced(client.clone(), resource.namespace()), resource.0.name_any() + suffix);
        let owner =
            OwnerReference { controller: Some(true), ..resource.0.owner_ref(&resource::kind()).unwrap_or_default() };
        Ok(Self { live: api.get_opt(&name).await?, api, owner, name })
    }

    /// A labelled Secret without an owner is adopted, since tools that restore a namespace drop the owners.
    pub fn check_owned(&self) -> Result<(), Problem> {
        let (Some(live), name) = (&self.live, &self.name) else { return Ok(()) };
        if live.labels().get(keys::TENANT) != Some(&self.owner.name) {
            let message = format!("Secret {name} exists and is not this tenant's; delete it, or rename the tenant");
            return Err(Problem::new("NameTaken", message));
        }
        if live.owner_references().iter().any(|owner| owner.kind == self.owner.kind && owner.uid != self.owner.uid) {
            let message = format!("Waiting for Secret {name}, of an earlier tenant of this name, to be deleted");
            return Err(Problem::new("AwaitingDeletion", message));
        }
        Ok(())
    }

    /// Only over the version that was read, or a password that clients already hold could be lost.
    pub async fn write(&self, contents: &Contents, dry_run: bool) -> Result<(), Error> {
        let Some(live) = &self.live else {
            let mut secret = Secret::default();
            secret.metadata.name = Some(self.name.clone());
            secret.owner_references_mut().push(self.owner.clone());
            let labels = [(keys::TENANT, self.owner.name.as_str()), ("app.kubernetes.io/managed-by", FIELD_MANAGER)];
            secret.labels_mut().extend(labels.map(|(key, value)| (key.into(), value.into())));
            secret.data =
                contents.iter().filter_map(|(key, it)| Some(((*key).into(), it.clone()?))).map(Some).collect();
            self.api.create(&PostParams { dry_run, ..PostParams::default() }, &secret).await?;
            return Ok(());
        };
        let holds = |key: &str| live.data.as_ref().and_then(|data| data.get(key));
        let others = live.owner_references().iter().filter(|owner| owner.uid != self.owner.uid);
        let owners: Vec<_> = others.chain([&self.owner]).collect();
        if owners.len() != live.owner_references().len() || contents.iter().any(|(key, it)| holds(key) != it.as_ref()) {
            let metadata = json!({"resourceVersion": live.resource_version(), "ownerReferences": owners});
            let patch = Patch::Merge(json!({"metadata": metadata, "data": contents}));
            self.api.patch(&self.name, &PatchParams { dry_run, ..PatchParams::default() }, &patch).await?;
        }
        Ok(())
    }

    pub async fn delete_if_owned(&self) -> Result<(), Error> {
        let Some(live) = self.live.as_ref().filter(|_| self.check_owned().is_ok()) else { return Ok(()) };
        ignore_not_found(self.api.delete(&self.name, &delete_params_for(live)).await)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000;

    fn authority() -> Bundle {
        let identity = Identity::new_authority("clients", NOW, 6000).unwrap();
        Bundle { authorities: identity.chain.clone(), identity }
    }

    fn connection(bundle: Bundle) -> ConnectionInfo {
        let issuer = Some(Issuer { bundle, lifetime_seconds: 600 });
        ConnectionInfo {
            connect_string: "h:2281/a".into(),
            external: None,
            root: "/a".into(),
            is_secure: true,
            authorities: None,
            issuer,
        }
    }

    #[test]
    fn a_certificate_is_kept_until_it_is_due_or_the_password_or_the_authority_changes() {
        let (members, ours, credentials) = (authority(), connection(authority()), UserCredentials::new("a.b", None));
        let first = ours.contents(&credentials, None, &members, NOW).unwrap();
        let data: BTreeMap<_, _> = first.iter().filter(|(_, value)| value.is_some()).collect();
        let live: Secret = serde_json::from_value(json!({"data": data})).unwrap();
        let is_kept = |connection: &ConnectionInfo, credentials: &UserCredentials, now| {
            connection.contents(credentials, Some(&live), &members, now).unwrap()["tls.crt"] == first["tls.crt"]
        };

        assert!(is_kept(&ours, &credentials, NOW + 399));
        assert!(!is_kept(&ours, &credentials, NOW + 400));
        assert!(!is_kept(&ours, &credentials.clone().rotate_if_requested(Some("1"), NOW, 60), NOW));
        assert!(!is_kept(&connection(authority()), &credentials, NOW));
    }

    #[test]
    fn no_tenant_is_given_a_certificate_that_members_would_accept_from_a_peer() {
        let members = authority();
        let outcome = connection(members.clone()).contents(&UserCredentials::new("a.b", None), None, &members, NOW);
        assert!(outcome.is_err_and(|error| error.to_string().contains("admin API")));
    }
}
