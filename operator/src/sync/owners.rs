//! Owner references, of the objects that are not applied at every reconcile.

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
