//! The requests to Kubernetes and to a member that a restart in place is made of. `plan::in_place` orders them.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use quorate_admin::{Code, Restart};
use serde_json::{Value, json};

use crate::error::Error;
use crate::objects::Objects;
use crate::observe::Observed;
use crate::pods::{self, RestartMark};
use crate::record::{MemberId, Record};
use crate::resources::{self, keys};
use crate::summary::covered_voters;

/// Whether the API server would refuse to evict this voter's pod. One that the budget already counts as disrupted
/// costs nothing more.
pub fn is_held_by(budget: &PodDisruptionBudget, pod: &str) -> bool {
    let status = budget.status.as_ref().filter(|status| status.observed_generation >= budget.metadata.generation);
    !status.is_some_and(|status| status.disruptions_allowed > 0 || is_disrupted(budget, pod))
}

fn is_disrupted(budget: &PodDisruptionBudget, pod: &str) -> bool {
    budget.status.as_ref().and_then(|status| status.disrupted_pods.as_ref()).is_some_and(|pods| pods.contains_key(pod))
}

/// One healthy member, as it was observed.
pub struct InPlace<'a> {
    objects: &'a Objects<'a>,
    observed: &'a Observed,
    record: &'a Record,
    id: MemberId,
    pod: &'a Pod,
}

impl<'a> InPlace<'a> {
    pub fn of(objects: &'a Objects<'a>, observed: &'a Observed, id: MemberId) -> Self {
        let record = observed.record.as_ref().expect("the first step makes the record");
        Self { objects, observed, record, id, pod: &observed.pods[&id] }
    }

    /// A refusal is noted on the pod, which is then replaced as if there were no keepers.
    pub async fn start_keeper(&self) -> Result<(), Error> {
        let name = pods::next_keeper(self.pod);
        let keeper = resources::keeper(&name, pods::image(self.pod));
        let patch = json!({"metadata": {"uid": self.pod.uid()}, "spec": {"ephemeralContainers": [keeper]}});
        let (api, pod) = (self.objects.api::<Pod>(), self.pod.name_any());
        let outcome = api.patch_ephemeral_containers(&pod, &PatchParams::default(), &Patch::Strategic(patch)).await;
        if matches!(&outcome, Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422)) {
            self.objects.merge(self.pod, json!({"metadata": {"annotations": {keys::KEEPER_REFUSED: name}}})).await?;
        }
        Ok(outcome.map(drop)?)
    }

    pub async fn update_pod(&self, with_image: bool) -> Result<(), Error> {
        let (cluster, default_image) = (self.objects.cluster, &self.record.default_image);
        let has_revision =
            self.pod.annotations().get(keys::REVISION) == Some(&resources::revision(cluster, default_image));
        if has_revision && !with_image && RestartMark::read(self.pod).is_some() {
            return Ok(());
        }
        let member = (self.id, &self.record.roster[&self.id]);
        let mut patch = resources::pod_update(cluster, member, default_image, &RestartMark::new(self.pod), with_image);
        patch["metadata"]["uid"] = json!(self.pod.uid());
        self.objects
            .api::<Pod>()
            .patch(&self.pod.name_any(), &PatchParams::default(), &Patch::Strategic(patch))
            .await?;
        Ok(())
    }

    pub async fn unmark_pod(&self) -> Result<(), Error> {
        self.objects.merge(self.pod, json!({"metadata": {"annotations": {keys::RESTARTING: null}}})).await
    }

    pub async fn restart_process(&self) -> Result<(), Error> {
        let zone = self.record.roster[&self.id].actual_zone().as_deref();
        let revision = Some(resources::settings_revision(self.objects.cluster, self.id, zone));
        let status = self.observed.statuses.get(&self.id).and_then(|status| status.as_ref().ok());
        // It has these settings already if the spec was reverted before it had restarted.
        let Some(process) = status.and_then(|it| it.process.as_ref()).filter(|it| it.revision != revision) else {
            return Ok(());
        };
        match self.observed.admin(self.id)?.restart(&Restart { process: Some(process.id.clone()), revision }).await {
            Err(quorate_admin::Error::Refused { refusal, .. }) => match refusal.code {
                // The kubelet has yet to refresh its zoo.cfg, or an earlier request took effect.
                Code::Unavailable | Code::Conflict => Ok(()),
                Code::Invalid => {
                    self.release_budget().await?;
                    Err(Error::SettingsRefused(self.id, refusal.message))
                }
                _ => Err(Error::Member(self.id, refusal.message)),
            },
            outcome => outcome.map_err(|error| Error::Member(self.id, error.to_string())),
        }
    }

    /// Makes the write that the API server makes for an eviction, over the version that was observed, so that of a drain
    /// and a restart only one gets the budget. Kubernetes forgets the entry after two minutes, so an operator that dies
    /// holds up no drain for longer.
    pub async fn reserve_budget(&self) -> Result<(), Error> {
        let Some(budget) = self.budget() else { return Ok(()) };
        let status = json!({"disruptionsAllowed": 0, "disruptedPods": {self.pod.name_any(): Time(Timestamp::now())}});
        self.write_budget(json!({"metadata": {"resourceVersion": budget.resource_version()}, "status": status})).await
    }

    /// Kubernetes then works out again how many disruptions are allowed.
    pub async fn release_budget(&self) -> Result<(), Error> {
        self.write_budget(json!({"status": {"disruptedPods": {self.pod.name_any(): null}}})).await
    }

    /// None covers an observer.
    fn budget(&self) -> Option<&PodDisruptionBudget> {
        self.observed.budget.as_ref().filter(|it| covered_voters(it).is_some_and(|voters| voters.contains(&self.id)))
    }

    async fn write_budget(&self, patch: Value) -> Result<(), Error> {
        let Some(budget) = self.budget() else { return Ok(()) };
        let api = self.objects.api::<PodDisruptionBudget>();
        Ok(api.patch_status(&budget.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::typed;

    #[test]
    fn a_budget_holds_a_pod_back_whenever_it_would_refuse_an_eviction() {
        let holds = |observed_generation, allowed, disrupted: &str| {
            let status = json!({
                "observedGeneration": observed_generation,
                "disruptionsAllowed": allowed,
                "disruptedPods": {disrupted: "2030-01-01T00:00:00Z"},
            });
            is_held_by(&typed(json!({"metadata": {"generation": 2}, "status": status})), "ours")
        };
        assert!(!holds(2, 1, "other"));
        assert!(holds(2, 0, "other"));
        assert!(holds(1, 1, "other"));
        assert!(!holds(2, 0, "ours"));
    }
}
