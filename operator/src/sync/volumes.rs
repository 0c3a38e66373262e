use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube_quantity::ParsedQuantity;
use serde_json::json;

use super::{Outcome, Progress};
use crate::cluster::Cluster;
use crate::error::Error;
use crate::objects::Objects;
use crate::observe::{Observed, is_bound};

/// Whether deleting the resource now would do to the claims what `spec.storage.whenDeleted` says.
pub fn have_desired_owners(cluster: &Cluster, observed: &Observed) -> bool {
    observed.claims.values().all(|claim| cluster.retainable_owners(&claim.metadata) == claim.owner_references())
}

/// Gives claims the owner and the size that the spec asks for.
pub async fn reconcile(objects: &Objects<'_>, observed: &Observed) -> Outcome {
    let cluster = objects.cluster;
    for claim in observed.claims.values() {
        let owners = cluster.retainable_owners(&claim.metadata);
        if owners != claim.owner_references() {
            objects.merge(claim, json!({"metadata": {"ownerReferences": owners}})).await?;
        }
    }

    let size = &cluster.spec.storage.size;
    let wanted = ParsedQuantity::try_from(size.as_str())
        .map_err(|cause| Error::InvalidSpec(format!("spec.storage.size {size:?}: {cause}")))?;
    let is_short = |amounts: Option<&BTreeMap<String, Quantity>>| {
        let amount = amounts.and_then(|amounts| ParsedQuantity::try_from(amounts.get("storage")?).ok());
        amount.is_some_and(|amount| amount < wanted)
    };
    let is_in_roster = |id| observed.record.as_ref().is_some_and(|record| record.roster.contains_key(id));

    let mut progress = Progress::Done;
    for (_, claim) in observed.claims.iter().filter(|(id, claim)| is_in_roster(id) && is_bound(claim)) {
        if !is_short(claim.status.as_ref().and_then(|status| status.capacity.as_ref())) {
            continue;
        }
        if is_short(claim.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref())) {
            objects.merge(claim, json!({"spec": {"resources": {"requests": {"storage": size}}}})).await?;
        }
        progress = Progress::Waiting(format!("Claim {} is growing to {size}", claim.name_any()));
    }
    Ok(progress)
}
