//! Users and ACLs: from Secrets and the spec to the ensemble, which sees only hashes.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use k8s_openapi::api::core::v1::Secret;
use quorate_admin::{self as admin, Credential};
use ring::rand::{SystemRandom, generate};
use serde::{Deserialize, Serialize};

use super::{Outcome, Progress, without_bom};
use crate::api::{Access, AclEntry, Permission, Scheme};
use crate::error::Error;
use crate::objects::{Objects, secret_key};
use crate::observe::Observed;
use crate::record::MemberId;
use crate::{resources, tenant};

const HISTORY_KEY: &str = "credentials.v1.json";

/// The passwords that are accepted for each user. It is stored, since a Secret forgets its former value.
type PasswordHistory = BTreeMap<String, Passwords>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Passwords {
    current: Credential,
    former: Vec<FormerPassword>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FormerPassword {
    credential: Credential,
    /// In seconds since 1970.
    replaced_at: i64,
}

pub async fn reconcile(objects: &Objects<'_>, observed: &Observed, leader: Option<MemberId>, now: i64) -> Outcome {
    let access = &objects.cluster.spec.access;
    let (history, unreadable) = update_history(objects, now).await?;
    let Some(leader) = leader else {
        return unreadable.map_or(Ok(Progress::Waiting("Users and ACLs wait for a leader".into())), Err);
    };
    if observed.follows_apache(leader) {
        let why = "Users and ACLs, the superuser too, wait for the cut-over, since Apache cannot enforce them";
        return unreadable.map_or(Ok(Progress::Waiting(why.into())), Err);
    }

    let users = history.iter().map(|(name, passwords)| admin::User {
        name: name.clone(),
        superuser: name == Access::SUPERUSER,
        credentials: [&passwords.current]
            .into_iter()
            .chain(passwords.former.iter().map(|it| &it.credential))
            .cloned()
            .collect(),
    });
    let client = observed.admin(leader)?;
    let refused = |error: admin::Error| Error::Member(leader, error.to_string());
    // A tenant could otherwise escape its limits by not logging in.
    let is_closed_for_tenants = async || {
        let allows_anonymous = tenant::policy(objects.cluster, observed).allow_anonymous;
        Ok::<_, Error>(!allows_anonymous && !client.tenants().await.map_err(refused)?.tenants.is_empty())
    };
    let require_authentication = access.require_authentication || is_closed_for_tenants().await?;
    let users = admin::Access { users: users.collect(), require_authentication };
    let paths = access.paths.iter().map(|path| admin::PathAcl {
        path: path.path.clone(),
        acl: path.acl.iter().map(|entry| resolve_acl_entry(entry, &history)).collect(),
    });
    let acls = admin::Acls { paths: paths.collect() };

    client.set_access(&users).await.map_err(refused)?;
    // The first tenant may have been declared in between, and the call above has then reopened the cluster.
    if !require_authentication && is_closed_for_tenants().await? {
        client.set_access(&admin::Access { require_authentication: true, ..users }).await.map_err(refused)?;
    }
    if !acls.paths.is_empty() {
        client.set_acls(&acls).await.map_err(refused)?;
    }
    unreadable.map_or(Ok(Progress::Done), Err)
}

/// A Secret that cannot be read is reported, and its user keeps the password that was last seen.
async fn update_history(objects: &Objects<'_>, now: i64) -> Result<(PasswordHistory, Option<Error>), Error> {
    let (cluster, access) = (objects.cluster, &objects.cluster.spec.access);
    let name = cluster.child("credentials");
    let live = objects.get::<Secret>(&name).await?;
    let mut stored: PasswordHistory = match &live {
        Some(live) => serde_json::from_slice(secret_key(live, HISTORY_KEY)?)
            .map_err(|_| Error::BadInput(format!("Secret {name} is damaged; delete it, and it will be rebuilt")))?,
        None => PasswordHistory::new(),
    };

    let mut read = vec![(Access::SUPERUSER, superuser(objects).await)];
    for user in &access.users {
        let secret = objects.referenced_secret(&user.secret_name).await;
        read.push((&user.name, secret.and_then(|secret| credential(&user.name, &secret, &user.key))));
    }

    let (mut history, mut unreadable) = (PasswordHistory::new(), None);
    for (user, credential) in read {
        let credential = credential.map_err(|error| unreadable = Some(error)).ok();
        let passwords = rotate(stored.remove(user), credential, now, access.rotation_overlap_seconds.into());
        history.extend(passwords.map(|passwords| (user.to_owned(), passwords)));
    }
    let text = serde_json::to_vec(&history).expect("a password history is plain data");
    objects
        .ensure(live.as_ref(), resources::secret(cluster.retainable_metadata(&name), &[(HISTORY_KEY, &text)]))
        .await?;
    Ok((history, unreadable))
}

async fn superuser(objects: &Objects<'_>) -> Result<Credential, Error> {
    let cluster = objects.cluster;
    if let Some(name) = &cluster.spec.access.superuser_secret_name {
        return credential(Access::SUPERUSER, &objects.referenced_secret(name).await?, Access::PASSWORD_KEY);
    }
    let name = cluster.child("superuser");
    let live = objects.get::<Secret>(&name).await?;
    let password = match &live {
        Some(live) => secret_key(live, Access::PASSWORD_KEY)?.to_vec(),
        None => URL_SAFE_NO_PAD.encode(random::<24>()).into_bytes(),
    };
    let data = [("username", Access::SUPERUSER.as_bytes()), (Access::PASSWORD_KEY, &password)];
    objects.ensure(live.as_ref(), resources::secret(cluster.retainable_metadata(&name), &data)).await?;
    hash(Access::SUPERUSER, &password).ok_or_else(|| Error::BadInput(format!("Secret {name} has an empty password")))
}

pub fn random<const BYTES: usize>() -> [u8; BYTES]
where
    [u8; BYTES]: ring::rand::RandomlyConstructable,
{
    generate(&SystemRandom::new()).expect("the system has randomness").expose()
}

fn credential(user: &str, secret: &Secret, key: &str) -> Result<Credential, Error> {
    let name = secret.metadata.name.as_deref().unwrap_or_default();
    hash(user, secret_key(secret, key)?).ok_or_else(|| Error::BadInput(format!("key {key} of Secret {name} is empty")))
}

pub fn hash(user: &str, file: &[u8]) -> Option<Credential> {
    // Editors and `echo` add these, and nobody types them when logging in.
    let password = without_bom(file);
    let password = &password[..=password.iter().rposition(|byte| !b"\r\n".contains(byte))?];
    Some(Credential::new(user, password))
}

fn rotate(known: Option<Passwords>, read: Option<Credential>, now: i64, overlap_seconds: i64) -> Option<Passwords> {
    let Some(Passwords { current: previous, mut former }) = known else {
        return read.map(|current| Passwords { current, former: Vec::new() });
    };
    let current = read.unwrap_or_else(|| previous.clone());
    former.push(FormerPassword { credential: previous, replaced_at: now });
    former.retain(|former| former.credential != current && now < former.replaced_at + overlap_seconds);
    Some(Passwords { current, former })
}

fn resolve_acl_entry(entry: &AclEntry, history: &PasswordHistory) -> admin::AclEntry {
    let id = entry.id.clone();
    let (scheme, id) = match (entry.scheme, history.get(&id)) {
        (Scheme::Digest, Some(passwords)) => ("digest", format!("{id}:{}", passwords.current.digest)),
        // Until its password is known there is no digest. A SASL entry for the same user keeps the path closed to
        // everyone else.
        (Scheme::Digest | Scheme::Sasl, _) => ("sasl", id),
        (Scheme::X509, _) => ("x509", id),
        (Scheme::Ip, _) => ("ip", id),
        (Scheme::World, _) => ("world", id),
    };
    let permissions = entry.permissions.iter().map(|permission| match permission {
        Permission::Read => admin::Permission::Read,
        Permission::Write => admin::Permission::Write,
        Permission::Create => admin::Permission::Create,
        Permission::Delete => admin::Permission::Delete,
        Permission::Admin => admin::Permission::Admin,
    });
    admin::AclEntry { scheme: scheme.into(), id, permissions: permissions.collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_digest_is_zookeepers_however_the_file_was_saved() {
        for file in ["test", "test\n", "\u{feff}test\r\n"] {
            assert_eq!(hash("super", file.as_bytes()).unwrap().digest, "D/InIHSb7yEEbrWz8b9l71RjZJU=");
        }
        assert_eq!(hash("super", b"\n"), None);
    }

    #[test]
    fn a_replaced_password_is_accepted_for_the_overlap_and_no_longer() {
        let (old, new) = (hash("app", b"old"), hash("app", b"new"));
        let rotated = rotate(rotate(None, old.clone(), 0, 60), new.clone(), 100, 60);

        let during = rotate(rotated.clone(), new.clone(), 159, 60);
        assert_eq!(during, rotated);
        assert_eq!(Some(during.unwrap().former.remove(0).credential), old);
        assert_eq!(
            rotate(rotated, new.clone(), 160, 60),
            Some(Passwords { current: new.unwrap(), former: Vec::new() })
        );
    }

    #[test]
    fn a_secret_that_goes_missing_locks_nobody_out() {
        let known = rotate(None, hash("app", b"old"), 0, 60);
        assert_eq!(rotate(known.clone(), None, 1000, 60), known);
    }
}
