//! Executes a step's calls to Kubernetes and to the members. Each call is safe to repeat.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference, PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::{EvictParams, PostParams};
use kube::runtime::events::EventType;
use quorate_admin::{ChangeMembers, Found, HandOver, Member, RaiseLevel, Recover, Reset, Role};
use serde_json::json;
use tracing::info;

use crate::context::Context;
use crate::error::{Error, ignore_not_found};
use crate::events::publish;
use crate::in_place::InPlace;
use crate::objects::{Object, Objects, delete_params_for};
use crate::observe::{Observed, RECORD_KEY};
use crate::plan::{Call, Step};
use crate::record::{MemberId, Record};
use crate::resources::{self, keys, typed};

/// Makes the calls in order, and stops at the first that fails. The next reconcile plans afresh.
pub async fn execute(
    context: &Context,
    objects: &Objects<'_>,
    observed: &Observed,
    reference: &ObjectReference,
    step: &Step,
) -> Result<(), Error> {
    if step.calls().is_empty() {
        return Ok(());
    }
    for call in step.calls() {
        execute_call(objects, observed, call).await?;
    }
    context.metrics.count_step(step.reason());
    if !matches!(
        step,
        Step::UpdateRecord(_) | Step::ApplyDisruptionBudget(_) | Step::DeleteImageCheck | Step::FinishRestart(_)
    ) {
        info!("{step}");
        publish(context, reference, EventType::Normal, step.reason(), step.to_string()).await;
    }
    Ok(())
}

async fn execute_call(objects: &Objects<'_>, observed: &Observed, call: Call<'_>) -> Result<(), Error> {
    let cluster = objects.cluster;
    let record = || observed.record.as_ref().expect("the first step makes the record");
    let members = |roles: &BTreeMap<MemberId, Role>| -> Vec<Member> {
        roles.iter().map(|(&id, &role)| Member { id, address: resources::peer_address(cluster, id), role }).collect()
    };
    let member_error = |id| move |error: quorate_admin::Error| Error::Member(id, error.to_string());
    let in_place = |id| InPlace::of(objects, observed, id);

    match call {
        Call::SaveRecord(record) => save_record(objects, observed, record).await,
        Call::CreateClaim(id) => {
            let claim: PersistentVolumeClaim =
                typed(resources::claim(cluster, id, &record().roster[&id], observed.has_current_defaults()));
            Ok(objects.api().create(&PostParams::default(), &claim).await.map(drop)?)
        }
        Call::AbandonClaim(id) => set_label(objects, observed.claims.get(&id), keys::ABANDONED, Some("true")).await,
        Call::DeleteClaim(id) => objects.delete(observed.claims.get(&id)).await,
        Call::ApplyStatefulSet(id) => {
            // A StatefulSet of this name may exist without our label. `get` refuses it, so that we do not take it over.
            objects.get::<StatefulSet>(&cluster.child(id)).await?;
            let set = resources::stateful_set(cluster, id, &record().roster[&id], &record().default_image);
            objects.apply::<StatefulSet>(&set).await.map(drop)
        }
        Call::DeleteStatefulSet(id) => objects.delete(observed.sets.get(&id)).await,
        Call::EvictPod(id) => evict(objects, observed.pods.get(&id)).await,
        Call::DeletePod(id) => objects.delete(observed.pods.get(&id)).await,
        Call::CreateImageCheck(id) => {
            // Refuses a Job of this name that lacks our label.
            objects.get::<Job>(&cluster.child("image")).await?;
            let node = observed.node_of(id).expect("a healthy member has a node");
            let job: Job = typed(resources::image_check(cluster, &record().default_image, id, node));
            Ok(objects.api().create(&PostParams::default(), &job).await.map(drop)?)
        }
        Call::DeleteImageCheck => objects.delete(observed.image_check.as_ref().map(|check| &check.job)).await,
        Call::StartKeeper(id) => in_place(id).start_keeper().await,
        Call::ReserveBudget(id) => in_place(id).reserve_budget().await,
        Call::ReleaseBudget(id) => in_place(id).release_budget().await,
        Call::UpdatePod { member, with_image } => in_place(member).update_pod(with_image).await,
        Call::RestartProcess(id) => in_place(id).restart_process().await,
        Call::UnmarkPod(id) => in_place(id).unmark_pod().await,
        Call::UnlabelPod(id) => set_label(objects, observed.pods.get(&id), keys::CLUSTER, None).await,
        Call::ApplyDisruptionBudget(voters) => {
            objects.apply::<PodDisruptionBudget>(&resources::disruption_budget(cluster, voters)).await.map(drop)
        }
        Call::CreateRestoreJob(id) => {
            let from = cluster.spec.restore_from.as_ref().expect("only a spec that asks for it is restored");
            from.backup
                .iter()
                .try_for_each(|it| it.store.check("spec.restoreFrom.backup.store"))
                .map_err(Error::BadInput)?;
            let (image, zone) =
                (resources::image(cluster, &record().default_image), record().roster[&id].actual_zone().as_deref());
            let job: Job =
                typed(resources::restore_job(cluster, from, image, id, zone, &observed.restore_digest(cluster)));
            Ok(objects.api().create(&PostParams::default(), &job).await.map(drop)?)
        }
        Call::StopRestoreJob => {
            let job = &observed.restore.as_ref().expect("only a Job that was seen is stopped").job;
            objects
                .merge(job, json!({"metadata": {"annotations": {keys::FINISHED: "true"}}, "spec": {"suspend": true}}))
                .await
        }
        Call::DeleteRestoreJob => objects.delete(observed.restore.as_ref().map(|restore| &restore.job)).await,
        Call::Found { founder, disk, members: roles, preferred } => {
            let request = Found { disk: disk.into(), members: members(roles), preferred: preferred.into() };
            observed.admin(founder)?.found(&request).await.map_err(member_error(founder))
        }
        Call::ChangeMembers { leader, from_version, members: roles, preferred } => {
            let request = ChangeMembers { from_version, members: members(roles), preferred: preferred.into() };
            observed.admin(leader)?.change_members(&request).await.map_err(member_error(leader))
        }
        Call::HandOver { from: leader, to } => {
            observed.admin(leader)?.hand_over(&HandOver { to: Some(to) }).await.map_err(member_error(leader))
        }
        Call::RaiseLevel { leader, level } => {
            observed.admin(leader)?.raise_level(&RaiseLevel { level }).await.map_err(member_error(leader))
        }
        Call::Recover { survivor, ensemble, zxid } => {
            let request = Recover { ensemble: ensemble.into(), last_zxid: zxid };
            observed.admin(survivor)?.recover(&request).await.map_err(member_error(survivor))
        }
        Call::Reset { member, disk } => {
            observed.admin(member)?.reset(&Reset { disk: disk.into() }).await.map_err(member_error(member))
        }
    }
}

/// Fails if the record is no longer the one that was read.
async fn save_record(objects: &Objects<'_>, observed: &Observed, record: &Record) -> Result<(), Error> {
    let name = objects.cluster.child("record");
    let mut map: ConfigMap =
        typed(resources::config_map(objects.cluster.metadata(&name), RECORD_KEY, &record.encode()));
    match &observed.record_map {
        Some(read) => {
            map.metadata.resource_version = read.resource_version();
            objects.api().replace(&name, &PostParams::default(), &map).await?
        }
        None => objects.api().create(&PostParams::default(), &map).await?,
    };
    Ok(())
}

async fn evict(objects: &Objects<'_>, pod: Option<&Pod>) -> Result<(), Error> {
    let Some(pod) = pod else { return Ok(()) };
    ignore_not_found(objects.api::<Pod>().evict(&pod.name_any(), &eviction_of(pod)).await)
}

fn eviction_of(pod: &Pod) -> EvictParams {
    EvictParams { delete_options: Some(delete_params_for(pod)), ..EvictParams::default() }
}

async fn set_label<K: Object>(
    objects: &Objects<'_>,
    object: Option<&K>,
    key: &str,
    value: Option<&str>,
) -> Result<(), Error> {
    let Some(object) = object else { return Ok(()) };
    ignore_not_found(objects.merge(object, json!({"metadata": {"labels": {key: value}}})).await)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The API server ignores a precondition under any other key, and would then evict the pod's successor.
    #[test]
    fn an_eviction_names_the_pods_uid_where_kubernetes_reads_it() {
        let pod: Pod = typed(json!({"metadata": {"name": "orders-1-0", "uid": "7"}}));
        let request = kube::core::Request::new("/pods").evict("orders-1-0", &eviction_of(&pod)).unwrap();
        let body: serde_json::Value = serde_json::from_slice(request.body()).unwrap();
        assert_eq!(body["deleteOptions"]["preconditions"]["uid"], "7");
    }
}
