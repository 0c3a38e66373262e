//! The finalizer of a resource whose data is to be deleted with it.
//!
//! It keeps the resource readable until the operator has seen the spec that it was deleted with. A resource that goes
//! unseen keeps its data, since `whenDeleted` may have been changed in the meantime.

use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use crate::error::{Error, ignore_not_found};

const NAME: &str = "quorate.dev/delete-data";

pub fn is_on(object: &DynamicObject) -> bool {
    object.finalizers().iter().any(|name| name == NAME)
}

/// Returns false, and does nothing, if the resource has changed since it was read. That change causes another reconcile.
pub async fn set(api: &Api<DynamicObject>, object: &DynamicObject, is_wanted: bool) -> Result<bool, Error> {
    if is_on(object) == is_wanted {
        return Ok(true);
    }
    let others = object.finalizers().iter().map(String::as_str).filter(|name| *name != NAME);
    let finalizers: Vec<_> = others.chain(is_wanted.then_some(NAME)).collect();
    let patch = json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}});
    match api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await {
        Err(kube::Error::Api(status)) if status.is_conflict() => Ok(false),
        outcome => ignore_not_found(outcome).map(|()| true),
    }
}
