//! Maintains the TLS Secret that members mount, from the operator's own authority or from a user's Secret.
//!
//! A change of authority has three stages: trust the new one too; present a certificate from it; trust only it. The
//! stage is read from the Secret itself, and each begins only once the members report that they have loaded the last.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use quorate_admin::Tls;
use serde_json::{Value, json};

use super::pki::{Certificates, Identity};
use super::{Outcome, Progress};
use crate::api::{ClientTlsMode, requests};
use crate::cluster::Cluster;
use crate::digest::short_digest;
use crate::error::{Error, ignore_not_found};
use crate::objects::{Objects, secret_key};
use crate::observe::Observed;
use crate::resources::{self, keys};

/// What a member presents, and whom it trusts.
#[derive(Clone, PartialEq, Eq)]
pub struct Bundle {
    pub identity: Identity,
    pub authorities: Certificates,
}

impl Bundle {
    pub fn read(secret: &Secret) -> Result<Self, Error> {
        Ok(Self { identity: read_identity(secret)?, authorities: read_certificates(secret, "ca.crt")? })
    }

    /// Whether it was made for a cluster in another namespace, whose members would accept it.
    pub fn is_copied_into(&self, cluster: &Cluster) -> bool {
        !self.identity.has_name(&cluster.host(1))
    }

    fn is_loaded_in(&self, report: Option<&Tls>) -> bool {
        let authorities = self.authorities.fingerprints();
        report.is_some_and(|report| {
            report.certificate == self.identity.leaf().fingerprint()
                && report.authorities.iter().all(|it| authorities.contains(it))
                && authorities.iter().all(|it| report.authorities.contains(it))
        })
    }

    /// The next stage on the way to `wanted`.
    fn next_stage(&self, wanted: &Bundle, may_advance: bool) -> Bundle {
        let mut next = self.clone();
        next.authorities.0.extend(wanted.authorities.0.iter().filter(|it| !self.authorities.0.contains(it)).cloned());
        if next == *self && may_advance {
            if self.identity == wanted.identity {
                next.authorities = wanted.authorities.clone();
            }
            next.identity = wanted.identity.clone();
        }
        next
    }
}

pub fn read_certificates(secret: &Secret, key: &str) -> Result<Certificates, Error> {
    Certificates::parse(secret_key(secret, key)?)
        .map_err(|cause| Error::BadInput(format!("cannot read {key} of Secret {}: {cause}", secret.name_any())))
}

pub fn read_identity(secret: &Secret) -> Result<Identity, Error> {
    Ok(Identity { chain: read_certificates(secret, "tls.crt")?, key_pem: secret_key(secret, "tls.key")?.to_vec() })
}

fn request<'a>(cluster: &'a Cluster, key: &str) -> Option<&'a str> {
    cluster.annotations.get(key).map(String::as_str)
}

/// The Secret's own annotation holds the last request that was handled.
fn is_requested(cluster: &Cluster, key: &str, secret: Option<&Secret>) -> bool {
    request(cluster, key).is_some_and(|request| handled_request(secret, key) != Some(request))
}

fn handled_request<'a>(secret: Option<&'a Secret>, key: &str) -> Option<&'a str> {
    secret?.annotations().get(key).map(String::as_str)
}

fn secret(cluster: &Cluster, suffix: &str, bundle: &Bundle, key: &str, handled: Option<&str>) -> Value {
    let mut metadata = cluster.retainable_metadata(&cluster.child(suffix));
    if let Some(handled) = handled {
        metadata["annotations"][key] = json!(handled);
    }
    let (chain, authorities) = (bundle.identity.chain.pem(), bundle.authorities.pem());
    let data =
        [("tls.crt", chain.as_bytes()), ("tls.key", &bundle.identity.key_pem), ("ca.crt", authorities.as_bytes())];
    resources::secret(metadata, &data)
}

/// `live` is the members' Secret, as it was when they were asked. `outside` are the hosts of the Services.
pub async fn reconcile(
    objects: &Objects<'_>,
    observed: &Observed,
    live: Option<&Secret>,
    outside: &BTreeSet<String>,
    now: i64,
) -> Outcome {
    let cluster = objects.cluster;
    let mut current = live.and_then(|live| Bundle::read(live).ok());
    // A copy gets its own authority at once. In stages, it would go on trusting the original, and be trusted by it.
    let is_copy = current.take_if(|current| current.is_copied_into(cluster)).is_some();
    let renew = is_requested(cluster, requests::ROTATE_CERTIFICATE, live);
    let (wanted, usable_at) = match &cluster.spec.tls.secret_name {
        Some(name) => (provided_bundle(objects, name, now).await?, now),
        None => issued_bundle(objects, current.as_ref().filter(|_| !renew), is_copy, outside, now).await?,
    };
    let clients = clients_authorities(objects).await;
    // Only a change of authorities is blocked by this check. A mistake in the clients' authority must not let the
    // members' own certificate expire.
    if current.as_ref().is_none_or(|current| current.authorities != wanted.authorities)
        && let Ok(clients) = &clients
    {
        check_separate_authorities(clients, &wanted)?;
    }

    let report = |id| observed.statuses.get(id)?.as_ref().ok()?.peer_tls.as_ref();
    let behind: Vec<_> = (observed.statuses.keys())
        .filter(|id| current.as_ref().is_some_and(|current| !current.is_loaded_in(report(id))))
        .collect();
    let next = current.as_ref().map_or_else(
        || wanted.clone(),
        |current| {
            // A member that never answers must not make the certificate of all the others expire.
            let is_urgent = current.identity.leaf().is_near_expiry(now);
            let is_only_renewal = current.authorities == wanted.authorities;
            current.next_stage(&wanted, is_only_renewal || is_urgent || (behind.is_empty() && now >= usable_at))
        },
    );

    let key = requests::ROTATE_CERTIFICATE;
    let handled = request(cluster, key).filter(|_| next.identity == wanted.identity).or(handled_request(live, key));
    objects.ensure(live, secret(cluster, "tls", &next, key, handled)).await?;
    let name = cluster.child("ca");
    let published = resources::config_map(cluster.retainable_metadata(&name), "ca.crt", &next.authorities.pem());
    objects.ensure(objects.get::<ConfigMap>(&name).await?.as_ref(), published).await?;

    check_separate_authorities(&clients?, &wanted)?;
    if current.as_ref().is_some_and(|current| *current != next) {
        return Ok(Progress::Waiting("Members have been given new certificates".into()));
    }
    // A kubelet refreshes a Secret about once a minute, or at once when the pod changes.
    let version = short_digest(&(next.identity.chain.fingerprints(), next.authorities.fingerprints()));
    for pod in behind.iter().filter(|id| report(id).is_some()).map(|id| &observed.pods[id]) {
        if pod.annotations().get(keys::CERTIFICATES) != Some(&version) {
            ignore_not_found(
                objects.merge(pod, json!({"metadata": {"annotations": {keys::CERTIFICATES: version}}})).await,
            )?;
        }
    }
    Ok(match behind.first() {
        Some(id) => Progress::Waiting(format!("Member {id} has not reported loading the current certificates")),
        None if next != wanted => Progress::Waiting("Clients are being given time to trust the new authority".into()),
        None => Progress::Done,
    })
}

async fn clients_authorities(objects: &Objects<'_>) -> Result<Certificates, Error> {
    match &objects.cluster.spec.tls.clients.ca_secret_name {
        Some(name) => read_certificates(&objects.referenced_secret(name).await?, "ca.crt"),
        None => Ok(Certificates(Vec::new())),
    }
}

/// Members admit to their peer and admin ports whoever holds a certificate from one of their authorities.
fn check_separate_authorities(clients: &Certificates, members: &Bundle) -> Result<(), Error> {
    if clients.0.iter().any(|authority| members.authorities.0.contains(authority)) {
        return Err(Error::BadInput(
            "spec.tls.clients.caSecretName holds an authority that members trust too, so any client could use the \
             admin API; use another"
                .into(),
        ));
    }
    Ok(())
}

async fn provided_bundle(objects: &Objects<'_>, name: &str, now: i64) -> Result<Bundle, Error> {
    let bundle = Bundle::read(&objects.referenced_secret(name).await?)?;
    let peers = format!("*.{}", objects.cluster.peer_domain());
    bundle.identity.verify(&bundle.authorities, std::slice::from_ref(&peers), now).map_err(|cause| {
        Error::BadInput(format!(
            "Secret {name} cannot serve as {peers} for both server and client authentication: {cause}"
        ))
    })?;
    Ok(bundle)
}

/// Also returns the time from which it may be presented to clients.
async fn issued_bundle(
    objects: &Objects<'_>,
    current: Option<&Bundle>,
    is_copy: bool,
    outside: &BTreeSet<String>,
    now: i64,
) -> Result<(Bundle, i64), Error> {
    let (cluster, tls) = (objects.cluster, &objects.cluster.spec.tls);
    let is_fresh = |identity: &Identity, lifetime_seconds: i32| {
        let leaf = identity.leaf();
        !leaf.is_due_for_renewal(now) && leaf.expires_at - leaf.issued_at() <= lifetime_seconds.into()
    };

    let key = requests::ROTATE_CA;
    let live = objects.get::<Secret>(&cluster.child("ca")).await?;
    let authority = match live.as_ref().filter(|_| !is_copy).map(read_identity).transpose()? {
        Some(it) if is_fresh(&it, tls.ca_lifetime_seconds) && !is_requested(cluster, key, live.as_ref()) => it,
        _ => Identity::new_authority(&cluster.name, now, tls.ca_lifetime_seconds.into())?,
    };
    let authority = Bundle { authorities: authority.chain.clone(), identity: authority };
    let handled = request(cluster, key).or(handled_request(live.as_ref(), key));
    objects.ensure(live.as_ref(), secret(cluster, "ca", &authority, key, handled)).await?;

    let (peers, service) = (format!("*.{}", cluster.peer_domain()), format!("{}.{}", cluster.name, cluster.namespace));
    let mut names = vec![
        format!("{peers}.{}", cluster.spec.cluster_domain),
        peers,
        cluster.client_host(),
        format!("{service}.svc"),
        service,
        cluster.name.clone(),
    ];
    names.extend(tls.extra_names.iter().cloned());
    if tls.clients.mode != ClientTlsMode::Disabled && tls.clients.secret_name.is_none() {
        names.extend(outside.iter().cloned());
    }
    let is_valid = |identity: &&Identity| {
        is_fresh(identity, tls.certificate_lifetime_seconds)
            && identity.verify(&authority.authorities, &names, now).is_ok()
    };
    let identity = match current.map(|current| &current.identity).filter(is_valid) {
        Some(identity) => identity.clone(),
        None => authority.identity.issue(&cluster.name, &names, now, tls.certificate_lifetime_seconds.into())?,
    };
    let delay = if tls.clients.mode == ClientTlsMode::Disabled { 0 } else { tls.clients.trust_delay_seconds };
    let usable_at = authority.identity.leaf().issued_at() + i64::from(delay);
    Ok((Bundle { identity, authorities: authority.authorities }, usable_at))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000;

    fn names() -> [String; 1] {
        ["*.orders-peers.shop.svc".into()]
    }

    fn bundle() -> Bundle {
        let authority = Identity::new_authority("orders", NOW, 6000).unwrap();
        Bundle { identity: authority.issue("orders", &names(), NOW, 600).unwrap(), authorities: authority.chain }
    }

    #[test]
    fn members_one_stage_apart_trust_each_other_throughout_a_change_of_authority() {
        let (mut stage, wanted) = (bundle(), bundle());
        for _ in 0..3 {
            let next = stage.next_stage(&wanted, true);
            assert!(next != stage);
            assert_eq!(stage.identity.verify(&next.authorities, &names(), NOW), Ok(()));
            assert_eq!(next.identity.verify(&stage.authorities, &names(), NOW), Ok(()));
            stage = next;
        }
        assert!(stage == wanted);
    }

    #[test]
    fn no_certificate_is_presented_until_every_member_trusts_its_authority() {
        let (old, wanted) = (bundle(), bundle());
        let held = old.next_stage(&wanted, false).next_stage(&wanted, false);
        assert!(held.identity == old.identity && held.authorities.0.len() == 2);
    }

    #[test]
    fn a_certificate_that_members_could_not_use_is_refused() {
        let (ours, other) = (bundle(), bundle());
        let mismatched = Identity { key_pem: other.identity.key_pem, ..ours.identity.clone() };
        assert!(mismatched.verify(&ours.authorities, &names(), NOW).is_err());
        assert!(ours.identity.verify(&other.authorities, &names(), NOW).is_err());
        assert!(ours.identity.verify(&ours.authorities, &["*.other-peers.shop.svc".into()], NOW).is_err());
        assert!(ours.identity.verify(&ours.authorities, &names(), NOW + 601).is_err());
    }

    #[test]
    fn renewal_falls_due_after_two_thirds_of_the_life() {
        let bundle = bundle();
        assert!(!bundle.identity.leaf().is_due_for_renewal(NOW + 399));
        assert!(bundle.identity.leaf().is_due_for_renewal(NOW + 400));
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let authorities = bundle().authorities;
        let file = format!("\u{feff}{}", authorities.pem().replace('\n', "\r\n"));
        assert_eq!(Certificates::parse(file.as_bytes()), Ok(authorities));
    }
}
