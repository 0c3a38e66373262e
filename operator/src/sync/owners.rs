//! Owner references, of the objects that are not applied at every reconcile.

use kube::ResourceExt;
use serde_json::json;

use crate::error::Error;
use crate::objects::Objects;
use crate::observe::Observed;

/// Returns whether there was anything to adopt, in which case `observed` is out of date.
pub async fn adopt(objects: &Objects<'_>, observed: &Observed) -> Result<bool, Error> {
    let mut has_adopted = false;
    for set in observed.sets.values() {
        has_adopted |= objects.adopt(set).await?;
    }
    if let Some(budget) = &observed.budget {
        has_adopted |= objects.adopt(budget).await?;
    }
    if let Some(restore) = &observed.restore {
        has_adopted |= objects.adopt(&restore.job).await?;
    }
    if let Some(record) = &observed.record_map {
        has_adopted |= objects.adopt(record).await?;
    }
    Ok(has_adopted)
}

/// The first release had claims garbage-collected, which deletes them by the last `whenDeleted` that it saw.
pub async fn disown_claims(objects: &Objects<'_>, observed: &Observed) -> Result<(), Error> {
    for claim in observed.claims.values().filter(|claim| objects.cluster.owns(*claim)) {
        let others: Vec<_> = claim.owner_references().iter().filter(|it| it.uid != objects.cluster.uid()).collect();
        objects.merge(claim, json!({"metadata": {"ownerReferences": others}})).await?;
    }
    Ok(())
}
