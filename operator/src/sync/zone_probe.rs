//! Asks an autoscaler for a node in another zone.
//!
//! Autoscalers make nodes only for pods that cannot be scheduled, so a zone may be possible although it has no node. If
//! one appears, the planner moves a voter there.

use std::collections::BTreeSet;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use serde_json::json;

use crate::digest::short_digest;
use crate::error::Error;
use crate::objects::Objects;
use crate::plan::ClusterState;
use crate::resources::{self, keys, typed};

/// With this many, no zone need hold a quorum.
const ENOUGH_ZONES: usize = 3;

/// The Job stays when it is over, so that each set of zones is probed once.
pub async fn reconcile(objects: &Objects<'_>, state: &ClusterState<'_>) -> Result<(), Error> {
    let cluster = objects.cluster;
    let in_use = state.roster().filter_map(|(_, entry)| entry.actual_zone().clone());
    let known: BTreeSet<_> = in_use.chain(state.observation.zones.iter().cloned()).collect();
    let is_wanted =
        state.desired.zones.is_empty() && state.desired.voters > 1 && (1..ENOUGH_ZONES).contains(&known.len());
    let digest = short_digest(&(&known, &state.desired.revision));

    match objects.get_if_ours::<Job>(&cluster.child("zone-probe")).await? {
        Some(job) if !is_wanted || job.annotations().get(keys::APPLIED) != Some(&digest) || !cluster.owns(&job) => {
            objects.delete(Some(&job)).await
        }
        Some(job) => {
            let age_seconds = job.creation_timestamp().map_or(0, |it| Timestamp::now().as_second() - it.0.as_second());
            let is_active = job.status.as_ref().and_then(|status| status.active) > Some(0);
            // A deadline would fail the Job, and failed Jobs raise alerts.
            if is_active && age_seconds > cluster.spec.progress_deadline_seconds.into() {
                objects.merge(&job, json!({"spec": {"suspend": true}})).await?;
            }
            Ok(())
        }
        None if is_wanted
            && state.leader.is_some()
            && state.ids().all(|id| state.is_healthy(id) && state.is_up_to_date(id)) =>
        {
            let mut job =
                resources::zone_probe(cluster, resources::image(cluster, &state.record.default_image), &known);
            job["metadata"]["annotations"] = json!({keys::APPLIED: digest});
            Ok(objects.api::<Job>().create(&PostParams::default(), &typed(job)).await.map(drop)?)
        }
        None => Ok(()),
    }
}
