//! The Services for clients: the shared one, and with `spec.memberServices` one for each member.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::json;

use super::external::{Exposure, advertised_nodes};
use crate::api::{ExternalType, MemberServices, ServiceType};
use crate::error::{Error, ignore_not_found};
use crate::nodes::Nodes;
use crate::objects::Objects;
use crate::observe::Observed;
use crate::plan::{self, ClusterState};
use crate::pods;
use crate::record::MemberId;
use crate::resources::{self, keys};

/// How many nodes are given out for the shared NodePort.
const SHARED_NODES: usize = 3;

pub struct Services<'a> {
    pub objects: &'a Objects<'a>,
    pub observed: &'a Observed,
    pub state: &'a ClusterState<'a>,
    pub nodes: &'a Nodes,
}

impl Services<'_> {
    /// Returns the outside addresses as they were before this call. A change to them causes another reconcile.
    pub async fn reconcile(&self, is_access_synced: bool) -> Result<Exposure, Error> {
        let (objects, cluster) = (self.objects, self.objects.cluster);
        let mut exposure = Exposure::default();

        // A new ensemble is open to all until its users and ACLs are set, so clients are kept away until then.
        let access = &cluster.spec.access;
        let may_open = is_access_synced || (!access.require_authentication && access.paths.is_empty());
        let shared = objects.get::<Service>(&cluster.name).await?;
        let options = &cluster.spec.service;
        if shared.is_some() || may_open {
            let count = if options.kind == ServiceType::NodePort { SHARED_NODES } else { 0 };
            let nodes = self.choose_nodes(shared.as_ref(), self.state.ids(), count);
            let is_selective = self.label_pods().await?;
            objects.ensure(shared.as_ref(), resources::client_service(cluster, &nodes, is_selective)).await?;
        }
        if options.kind != ServiceType::ClusterIP || options.host.is_some() {
            exposure.add_shared(cluster, self.nodes, shared.as_ref());
        }

        let mut live = self.list_member_services().await?;
        if let Some(options) = &cluster.spec.member_services {
            let count = self.state.desired.voters + self.state.desired.observers;
            let selected = live.iter().filter_map(|(index, service)| Some((*index, selected_member(service)?)));
            let assigned = assign(self.state, selected.collect(), count);
            for index in 1..=count {
                let service = live.remove(&index);
                if let Some(member) = assigned.get(&index).filter(|_| service.is_some() || may_open) {
                    self.ensure_member_service(options, index, *member, service.as_ref()).await?;
                }
                exposure.add_member(cluster, self.nodes, options, index, service.as_ref());
            }
        }
        for surplus in live.values() {
            objects.delete(Some(surplus)).await?;
        }
        Ok(exposure)
    }

    /// Returns whether any pod is to get no new clients. The connections that it has are left alone.
    async fn label_pods(&self) -> Result<bool, Error> {
        // A roll that has stalled may stay so for long, and clients then need every member that is left.
        let deadline_seconds = self.objects.cluster.spec.progress_deadline_seconds;
        let is_stalled = (self.observed.pods.values())
            .filter(|pod| pod.metadata.deletion_timestamp.is_none() && !pods::is_ready(pod))
            .any(|pod| pods::is_failing(pod) || pods::is_older_than(pod, deadline_seconds));
        let mut next = plan::next_to_go(self.state);
        next.retain(|_| !is_stalled);
        // Pods come back before others leave.
        let (leaving, staying): (Vec<_>, Vec<_>) = self.observed.pods.iter().partition(|(id, _)| next.contains(id));
        for (id, pod) in staying.into_iter().chain(leaving) {
            let (label, wanted) = (pod.labels().get(keys::TAKES_CLIENTS), (!next.contains(id)).to_string());
            if label != Some(&wanted) && (label.is_some() || !next.is_empty()) {
                let patch = json!({"metadata": {"labels": {keys::TAKES_CLIENTS: wanted}}});
                ignore_not_found(self.objects.merge(pod, patch).await)?;
            }
        }
        Ok(!next.is_empty())
    }

    async fn list_member_services(&self) -> Result<BTreeMap<usize, Service>, Error> {
        let cluster = self.objects.cluster;
        let selector = ListParams::default().labels(&format!("{},{}", cluster.selector(), keys::EXTERNAL));
        let with_index = |service: Service| {
            let index = service.labels().get(keys::EXTERNAL)?.parse().ok()?;
            (service.name_any() == cluster.child(format!("external-{index}"))).then_some((index, service))
        };
        Ok(self.objects.api::<Service>().list(&selector).await?.into_iter().filter_map(with_index).collect())
    }

    async fn ensure_member_service(
        &self,
        options: &MemberServices,
        index: usize,
        member: MemberId,
        live: Option<&Service>,
    ) -> Result<(), Error> {
        let (objects, cluster) = (self.objects, self.objects.cluster);
        match live {
            Some(live) => cluster.check_owned(live)?,
            // Refuses a Service of this name that lacks our labels.
            None => drop(objects.get::<Service>(&cluster.child(format!("external-{index}"))).await?),
        }
        let nodes = self.choose_nodes(live, [member].into_iter(), usize::from(options.kind == ExternalType::NodePort));
        objects.ensure(live, resources::member_service(cluster, options, index, member, &nodes)).await
    }

    /// A NodePort answers on every node, so a node stays while it exists, wherever the member goes. Connect strings and
    /// certificates that clients already have then stay right.
    fn choose_nodes(
        &self,
        live: Option<&Service>,
        members: impl Iterator<Item = MemberId>,
        count: usize,
    ) -> Vec<String> {
        let before = live.into_iter().flat_map(advertised_nodes).filter(|node| self.nodes.address_of(node).is_some());
        let mut chosen: Vec<String> = Vec::new();
        for node in before.chain(members.filter_map(|id| self.observed.node_of(id))) {
            if chosen.len() < count && !chosen.iter().any(|known| known == node) {
                chosen.push(node.into());
            }
        }
        chosen
    }
}

fn selected_member(service: &Service) -> Option<MemberId> {
    service.spec.as_ref()?.selector.as_ref()?.get(keys::MEMBER)?.parse().ok()
}

fn assign(state: &ClusterState, before: BTreeMap<usize, MemberId>, count: usize) -> BTreeMap<usize, MemberId> {
    let kept: Vec<_> = state.ids().filter(|id| state.is_kept(*id)).collect();
    assign_members(before, count, &kept, |id| state.is_healthy(id))
}

/// The member behind each Service. One that is being removed keeps its Service until a successor can serve.
fn assign_members(
    mut assigned: BTreeMap<usize, MemberId>,
    count: usize,
    kept: &[MemberId],
    is_healthy: impl Fn(MemberId) -> bool,
) -> BTreeMap<usize, MemberId> {
    assigned.retain(|index, _| *index <= count);
    for index in 1..=count {
        let current = assigned.get(&index).copied();
        let free = kept.iter().copied().filter(|id| !assigned.values().any(|taken| taken == id));
        let Some(next) = free.min_by_key(|id| !is_healthy(*id)) else { break };
        if current.is_none_or(|id| !kept.contains(&id) && (is_healthy(next) || !is_healthy(id))) {
            assigned.insert(index, next);
        }
    }
    assigned
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assigned(before: &[MemberId], kept: &[MemberId], healthy: &[MemberId]) -> Vec<MemberId> {
        let before = (1..).zip(before.iter().copied()).collect();
        assign_members(before, kept.len(), kept, |id| healthy.contains(&id)).into_values().collect()
    }

    #[test]
    fn the_first_addresses_survive_scaling_whichever_members_do() {
        assert_eq!(assigned(&[1, 2, 3], &[1, 2, 3, 4, 5], &[1, 2, 3]), [1, 2, 3, 4, 5]);
        assert_eq!(assigned(&[1, 2, 3, 4, 5], &[1, 3, 5], &[1, 2, 3, 4, 5]), [1, 5, 3]);
    }

    #[test]
    fn an_address_passes_to_a_replacement_once_that_serves() {
        assert_eq!(assigned(&[1, 2, 3], &[1, 3, 4], &[1, 2, 3]), [1, 2, 3]);
        assert_eq!(assigned(&[1, 2, 3], &[1, 3, 4], &[1, 2, 3, 4]), [1, 4, 3]);
    }
}
