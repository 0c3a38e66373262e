//! A Role and a token for each kind of person on call. Members derive the tokens themselves, so none is told anything.

use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::api::rbac::v1::Role;
use kube::ResourceExt;
use kube::api::ListParams;
use quorate_admin::TokenRole;

use super::certificates::Bundle;
use crate::error::Error;
use crate::objects::{Objects, secret_key};
use crate::observe::Observed;
use crate::resources::{self, PodNames, keys};

const TOKEN_KEY: &str = "token";
/// Members are at most one renewal apart, unless one cannot load its certificate at all.
const MAX_TOKENS: usize = 3;

/// `bundle` is what the members' Secret holds.
pub async fn reconcile(objects: &Objects<'_>, observed: &Observed, bundle: Option<&Bundle>) -> Result<(), Error> {
    let cluster = objects.cluster;
    // A copy's token would open the original.
    let Some(Bundle { identity, .. }) = bundle.filter(|bundle| !bundle.is_copied_into(cluster)) else { return Ok(()) };
    let fingerprint = identity.leaf().fingerprint();
    let is_loaded = (observed.statuses.values())
        .all(|status| status.iter().flat_map(|it| &it.peer_tls).any(|tls| tls.certificate == fingerprint));
    let pods = pod_names(objects, observed).await?;

    for role in TokenRole::ALL {
        let Some(token) = identity.token(role) else { continue };
        // The Secret comes first, so that no Role opens someone else's Secret of that name.
        let name = resources::token_secret_name(cluster, role);
        let live = objects.get::<Secret>(&name).await?;
        let former = live.as_ref().filter(|_| !is_loaded).and_then(|live| secret_key(live, TOKEN_KEY).ok());
        let tokens = with_former(&token, &String::from_utf8_lossy(former.unwrap_or_default()));
        let secret = resources::secret(cluster.metadata(&name), &[(TOKEN_KEY, tokens.as_bytes())]);
        objects.ensure(live.as_ref(), secret).await?;

        let live = objects.get::<Role>(&cluster.child(role.name())).await?;
        objects.ensure(live.as_ref(), resources::role(cluster, role, &pods)).await?;
    }
    Ok(())
}

/// Members load a new certificate one by one, and each accepts only the token of the one that it has.
fn with_former(current: &str, former: &str) -> String {
    let former = former.split(',').filter(|token| !token.is_empty() && *token != current);
    [current].into_iter().chain(former).take(MAX_TOKENS).collect::<Vec<_>>().join(",")
}

async fn pod_names(objects: &Objects<'_>, observed: &Observed) -> Result<PodNames, Error> {
    let cluster = objects.cluster;
    let mut names = PodNames {
        members: observed.sets.keys().map(|id| cluster.pod_name(*id)).collect(),
        jobs: observed
            .restore
            .iter()
            .chain(&observed.image_check)
            .flat_map(|it| &it.pod)
            .map(ResourceExt::name_any)
            .collect(),
        ..PodNames::default()
    };
    if cluster.spec.backup.is_some() {
        for (label, names) in [(keys::ARCHIVER, &mut names.archivers), (keys::BACKUP_OF, &mut names.jobs)] {
            let selector = ListParams::default().labels(&format!("{label}={}", cluster.name));
            names.extend(objects.api::<Pod>().list_metadata(&selector).await?.iter().map(ResourceExt::name_any));
        }
    }
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::with_former;

    #[test]
    fn former_tokens_follow_the_current_one_and_do_not_pile_up() {
        assert_eq!(with_former("b", ""), "b");
        assert_eq!(with_former("b", "a"), "b,a");
        assert_eq!(with_former("b", "b,a"), "b,a");
        assert_eq!(with_former("d", "c,b,a"), "d,c,b");
    }
}
