//! The size and the zone of the members' volumes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube_quantity::ParsedQuantity;
use serde_json::json;

use super::{Outcome, Progress};
use crate::error::Error;
use crate::objects::Objects;
use crate::observe::{Observed, volume_name};
use crate::plan::ClusterState;

/// Kubernetes lets a request be lowered only to a size above the present one.
const LEAST_GROWTH_BYTES: i64 = 1 << 20;

/// What one claim needs.
#[derive(Debug, PartialEq, Eq)]
enum Resize {
    None,
    Request { bytes: i64 },
    UnderWay,
    Failed(String),
}

/// A claim that cannot grow does not keep the others from growing.
pub async fn reconcile(objects: &Objects<'_>, observed: &Observed, state: &ClusterState<'_>) -> Outcome {
    let size = &objects.cluster.spec.storage.size;
    let wanted = bytes(size).ok_or_else(|| Error::InvalidSpec(format!("spec.storage.size {size:?} is not a size")))?;

    let (mut progress, mut failure) = (check_zones(state), None);
    let claims: Vec<_> =
        state.ids().filter_map(|id| observed.claims.get(&id)).filter(|claim| volume_name(claim).is_some()).collect();
    for claim in claims {
        let name = claim.name_any();
        let cause = match resize(claim, wanted) {
            Resize::None => continue,
            Resize::UnderWay => None,
            Resize::Failed(cause) => Some(cause),
            Resize::Request { bytes } => {
                let request = if bytes == wanted { size.clone() } else { bytes.to_string() };
                match objects.merge(claim, json!({"spec": {"resources": {"requests": {"storage": request}}}})).await {
                    Err(Error::Kubernetes(kube::Error::Api(status))) if [403, 422].contains(&status.code) => {
                        Some(status.message)
                    }
                    outcome => outcome.map(|()| None)?,
                }
            }
        };
        let detail = condition(claim, "FileSystemResizePending").map_or("", |_| ", which may need its pod to restart");
        progress = Progress::Waiting(format!("Claim {name} is growing to {size}{detail}"));
        failure = failure.or(cause.map(|cause| {
            Error::Resizing(format!(
                "Claim {name} cannot grow: {cause}. Lower spec.storage.size, or replace the members, which gives them \
                 new volumes of that size"
            ))
        }));
    }
    failure.map_or(Ok(progress), Err)
}

fn bytes(quantity: &str) -> Option<i64> {
    ParsedQuantity::try_from(quantity).ok()?.to_bytes_i64()
}

fn storage(amounts: Option<&BTreeMap<String, Quantity>>) -> Option<i64> {
    bytes(&amounts?.get("storage")?.0)
}

/// Its message, if it holds.
fn condition(claim: &PersistentVolumeClaim, kind: &str) -> Option<String> {
    let mut conditions = claim.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|it| it.type_ == kind && it.status == "True").map(|it| it.message.clone().unwrap_or(kind.into()))
}

fn resize(claim: &PersistentVolumeClaim, wanted: i64) -> Resize {
    let status = claim.status.as_ref();
    let capacity = storage(status.and_then(|status| status.capacity.as_ref()));
    let requested = storage(claim.spec.as_ref().and_then(|spec| spec.resources.as_ref()?.requests.as_ref()));
    let Some((capacity, requested)) = capacity.zip(requested) else { return Resize::None };

    let stages = status.and_then(|status| status.allocated_resource_statuses.as_ref());
    let stage = stages.and_then(|stages| stages.get("storage"));
    let failure = (condition(claim, "ControllerResizeError").or_else(|| condition(claim, "NodeResizeError")))
        .or_else(|| stage.filter(|stage| stage.ends_with("Infeasible") || stage.ends_with("Failed")).cloned());
    // A request above the spec's may be another tool's, and is left alone unless it fails or the spec asks for growth.
    let target = match &failure {
        _ if wanted > capacity => wanted,
        Some(_) if requested > capacity => requested.min(capacity + LEAST_GROWTH_BYTES),
        _ => return Resize::None,
    };
    match failure {
        _ if requested != target => Resize::Request { bytes: target },
        _ if wanted <= capacity => Resize::None,
        Some(cause) => Resize::Failed(cause),
        None => Resize::UnderWay,
    }
}

/// Volumes that merely swapped the listed zones among themselves do no harm.
fn check_zones(state: &ClusterState) -> Progress {
    let mut meant: Vec<_> = state.roster().map(|(_, entry)| &entry.zone).collect();
    let mut actual: Vec<_> = state.roster().map(|(_, entry)| entry.actual_zone()).collect();
    meant.sort();
    actual.sort();
    let stray = state.roster().find_map(|(id, entry)| Some((id, entry.volume_zone.as_ref()?, entry.zone.as_ref()?)));
    match stray.filter(|_| !state.desired.zones.is_empty() && meant != actual) {
        Some((id, actual, meant)) => Progress::Waiting(format!(
            "Member {id} runs in {actual} and not in {meant}, because its volume is there. Set spec.storage.className \
             to a class with volumeBindingMode: WaitForFirstConsumer, and replace the member"
        )),
        None => Progress::Done,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GI: i64 = 1 << 30;

    /// Of a volume of 10Gi.
    fn decide(requested: &str, is_failing: bool, wanted_gi: i64) -> Resize {
        let failure = json!({"type": "ControllerResizeError", "status": "True", "message": "too large"});
        let claim = json!({
            "spec": {"resources": {"requests": {"storage": requested}}},
            "status": {"capacity": {"storage": "10Gi"}, "conditions": Vec::from_iter(is_failing.then_some(failure))},
        });
        resize(&serde_json::from_value(claim).unwrap(), wanted_gi * GI)
    }

    #[test]
    fn a_volume_grows_and_never_shrinks() {
        assert_eq!(decide("10Gi", false, 20), Resize::Request { bytes: 20 * GI });
        assert_eq!(decide("20Gi", false, 20), Resize::UnderWay);
        assert_eq!(decide("10Gi", false, 5), Resize::None);
        assert_eq!(decide("15Gi", false, 10), Resize::None);
    }

    #[test]
    fn a_mistyped_size_is_reported_and_can_be_corrected_or_taken_back() {
        assert_eq!(decide("2000Gi", true, 2000), Resize::Failed("too large".into()));
        assert_eq!(decide("2000Gi", true, 20), Resize::Request { bytes: 20 * GI });
        assert_eq!(decide("2000Gi", true, 10), Resize::Request { bytes: 10 * GI + LEAST_GROWTH_BYTES });
        assert_eq!(decide("10241Mi", true, 10), Resize::None);
    }
}
