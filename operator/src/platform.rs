//! What the platform demands of a cluster's pods.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};

use crate::api::SecurityContext;
use crate::cluster::Cluster;
use crate::error::Error;

/// OpenShift refuses a pod whose ids lie outside its namespace's ranges, as the default ones do.
pub async fn assign_ids(client: &Client, cluster: &mut Cluster) -> Result<(), Error> {
    if cluster.security_context == SecurityContext::NONROOT {
        let namespace = Api::<Namespace>::all(client.clone()).get_metadata(&cluster.namespace).await?;
        cluster.security_context = first_ids(namespace.annotations()).unwrap_or(SecurityContext::NONROOT);
    }
    Ok(())
}

/// A range is written `START/LENGTH` or `START-END`, and the groups are a list of such.
fn first_ids(annotations: &BTreeMap<String, String>) -> Option<SecurityContext> {
    let start = |key: &str| annotations.get(key)?.split(['/', '-']).next()?.trim().parse().ok();
    let user = start("openshift.io/sa.scc.uid-range")?;
    let group = start("openshift.io/sa.scc.supplemental-groups").or(Some(user));
    Some(SecurityContext { run_as_user: Some(user), run_as_group: group, fs_group: group })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ids_are_the_first_of_the_namespaces_ranges() {
        let ids = |pairs: &[(&str, &str)]| {
            let annotations = pairs.iter().map(|(key, it)| (format!("openshift.io/sa.scc.{key}"), it.to_string()));
            first_ids(&annotations.collect()).map(|ids| (ids.run_as_user.unwrap(), ids.fs_group.unwrap()))
        };
        assert_eq!(ids(&[]), None);
        assert_eq!(ids(&[("uid-range", "1000680000/10000")]), Some((1_000_680_000, 1_000_680_000)));
        assert_eq!(ids(&[("uid-range", "5000-5999"), ("supplemental-groups", "70/1,90-99")]), Some((5000, 70)));
    }
}
