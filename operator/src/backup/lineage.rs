//! Keeps a cluster whose volumes were restored out of the backups of the history that they were taken from.
//!
//! Such a cluster has the same ensemble id, but reuses zxids for other writes. Each claim is annotated with its own UID,
//! which a restored claim does not get back, and with the folder in use, which so outlives the resource.

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::api::requests;
use crate::digest::short_digest;
use crate::error::Error;
use crate::objects::Objects;
use crate::resources::keys;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    /// The UID of the claim that this was written on.
    claim: String,
    /// A digest of the Kubernetes cluster's authority.
    kubernetes: String,
    ensemble: String,
    pub folder: String,
    /// The volumes came from another Kubernetes cluster, where the original may still run under the same name.
    pub on_hold: bool,
}

/// `was_annotated` says that the cluster's claims have had the annotation before.
pub async fn reconcile(
    objects: &Objects<'_>,
    claims: &[&PersistentVolumeClaim],
    ensemble: &str,
    was_annotated: bool,
) -> Result<Lineage, Error> {
    let root = objects.api::<ConfigMap>().get_opt("kube-root-ca.crt").await?;
    let kubernetes = short_digest(&root.and_then(|root| root.data));
    let read =
        |claim: &PersistentVolumeClaim| serde_json::from_str::<Lineage>(claim.annotations().get(keys::LINEAGE)?).ok();
    let found: Vec<_> = claims.iter().filter_map(|claim| Some((claim.uid()?, read(claim)?))).collect();

    let mut lineage = next(&found, ensemble, kubernetes);
    if let Some(folder) = folder_if_restored_unannotated(claims, was_annotated) {
        lineage.folder = folder;
    }
    let resumed = objects.cluster.annotations.get(requests::RESUME_BACKUPS);
    lineage.on_hold &= resumed.map(|value| value.trim()) != Some(&lineage.folder);
    for claim in claims {
        let own = Lineage { claim: claim.uid().unwrap_or_default(), ..lineage.clone() };
        if read(claim).as_ref() != Some(&own) {
            objects
                .merge(*claim, json!({"metadata": {"annotations": {keys::LINEAGE: json!(own).to_string()}}}))
                .await?;
        }
    }
    Ok(lineage)
}

/// Claims that a person makes from snapshots do not bring the annotation along.
fn folder_if_restored_unannotated(claims: &[&PersistentVolumeClaim], was_annotated: bool) -> Option<String> {
    let is_restored = |claim: &&PersistentVolumeClaim| {
        let has_source = claim.spec.as_ref().is_some_and(|spec| spec.data_source_ref.is_some());
        !claim.annotations().contains_key(keys::LINEAGE) && (was_annotated || has_source)
    };
    claims.first().filter(|_| claims.iter().all(is_restored))?.uid().as_ref().map(short_digest)
}

/// `found` has each annotation, with the UID of the claim that bears it now. One claim that was not restored is enough
/// to go on as before.
fn next(found: &[(String, Lineage)], ensemble: &str, kubernetes: String) -> Lineage {
    let of_ensemble = || found.iter().filter(|(_, lineage)| lineage.ensemble == ensemble);
    let (folder, on_hold) = match (of_ensemble().find(|(uid, it)| it.claim == *uid), of_ensemble().next()) {
        (Some((_, own)), _) => (own.folder.clone(), own.on_hold),
        (None, Some((uid, restored))) => (short_digest(uid), restored.on_hold || restored.kubernetes != kubernetes),
        (None, None) => (ensemble.into(), false),
    };
    Lineage { claim: String::new(), kubernetes, ensemble: ensemble.into(), folder, on_hold }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of claims that now have these UIDs, and were annotated when they had "1", "2" and so on.
    fn outcome(uids: &[&str], ensemble: &str, kubernetes: &str) -> (bool, bool) {
        let annotated = |(claim, uid): (u32, &&str)| {
            (uid.to_string(), Lineage { claim: claim.to_string(), ..next(&[], "e1", "home".into()) })
        };
        let lineage = next(&(1..).zip(uids).map(annotated).collect::<Vec<_>>(), ensemble, kubernetes.into());
        (lineage.folder != ensemble, lineage.on_hold)
    }

    #[test]
    fn only_restoring_every_volume_changes_the_folder() {
        assert_eq!(outcome(&["1", "2", "3"], "e1", "home"), (false, false));
        assert_eq!(outcome(&["new", "2", "3"], "e1", "home"), (false, false));
        assert_eq!(outcome(&["1", "2", "3"], "e1", "a renewed authority"), (false, false));
        assert_eq!(outcome(&["x", "y", "z"], "e1", "home"), (true, false));
    }

    #[test]
    fn claims_that_were_restored_without_the_annotation_change_the_folder_too() {
        let claim = |annotations, spec| {
            serde_json::from_value(json!({"metadata": {"uid": "x", "annotations": annotations}, "spec": spec})).unwrap()
        };
        let (bare, own) = (claim(json!({}), json!({})), claim(json!({keys::LINEAGE: "{}"}), json!({})));
        let cloned = claim(json!({}), json!({"dataSourceRef": {"kind": "VolumeSnapshot", "name": "monday"}}));
        let changes = |claims: &[&_], was_annotated| folder_if_restored_unannotated(claims, was_annotated).is_some();

        assert!(changes(&[&bare, &bare], true) && changes(&[&cloned, &cloned], false));
        assert!(!changes(&[&bare, &bare], false) && !changes(&[&cloned, &own], true));
    }

    #[test]
    fn volumes_from_another_kubernetes_cluster_wait_for_a_person_unless_they_became_a_new_ensemble() {
        assert_eq!(outcome(&["x", "y", "z"], "e1", "away"), (true, true));
        assert_eq!(outcome(&["x", "y", "z"], "e2", "away"), (false, false));
    }
}
