//! Reconciles all of one cluster's tenants.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use quorate_admin::{self as admin, State, TenantReport};
use tracing::{info, warn};

use super::declare::{TenantContext, check_name_is_free, check_retained_data, declare, revocation};
use super::deletions::{self, Deletions};
use super::ownership::{Ownership, Removal, removal};
use super::resource::{self, TenantResource};
use super::{Problem, policy, report};
use crate::cluster::{self, Cluster};
use crate::context::Context;
use crate::error::Error;
use crate::finalizer;
use crate::objects::{FIELD_MANAGER, Objects};
use crate::observe::{Observed, observe};
use crate::record::MemberId;
use crate::sync::access;
use crate::sync::certificates::Bundle;

/// Secrets and usage are polled, and a rotation's overlap ends only at a reconcile. This bounds the delay of each.
const IDLE_INTERVAL: Duration = Duration::from_secs(15);
const NO_TENANTS_INTERVAL: Duration = Duration::from_secs(60);
const BUSY_INTERVAL: Duration = Duration::from_secs(3);
const USAGE_TIMEOUT: Duration = Duration::from_secs(3);

type TenantsByName = BTreeMap<String, TenantReport>;

/// An ensemble that has answered.
struct Ensemble {
    leader: admin::Client,
    leader_id: MemberId,
    observed: Observed,
    context: TenantContext,
    tenants: TenantsByName,
    /// For watches and connections, which each member counts by itself.
    from_other_members: Vec<TenantsByName>,
}

/// Returns how long to wait before the next reconcile.
pub async fn reconcile_tenants(
    context: &Context,
    watched: Option<&str>,
    namespace: &str,
    name: &str,
) -> Result<Duration, Error> {
    let Some(object) = cluster::read(&context.client, namespace, name).await? else {
        return Ok(NO_TENANTS_INTERVAL);
    };
    let cluster =
        cluster::parse(&object).map_err(|_| Problem::new("ClusterInvalid", "The cluster's own spec is invalid"));
    let external = object.data["status"]["externalConnectString"].as_str().map(String::from);
    let ensemble = match &cluster {
        Ok(cluster) => connect(&Objects { client: &context.client, cluster }, external).await.map(|it| (cluster, it)),
        Err(problem) => Err(problem.clone()),
    };
    let is_known = |resource: &TenantResource| {
        ensemble.as_ref().is_ok_and(|(_, it)| it.tenants.contains_key(&resource.username()))
    };
    let is_relevant = |resource: &TenantResource| resource.targets(namespace, name) || is_known(resource);
    let resources = resource::list(&resource::api(&context.client, watched), is_relevant).await?;

    let (mut is_unfinished, mut deletions) = (false, Deletions::new());
    if let Ok((cluster, ensemble)) = &ensemble {
        let objects = &Objects { client: &context.client, cluster };
        // Read after the list, since a decision is written before its resource goes.
        deletions = deletions::read(objects).await?;
        is_unfinished = ensemble.remove_obsolete(objects, &resources, &deletions, watched).await?;
    }
    let mut ensemble = ensemble.as_ref().map_err(Problem::clone);
    for resource in resources.iter().filter(|resource| resource.targets(namespace, name) && !resource.is_deleting()) {
        let api = resource::api(&context.client, Some(resource.namespace()));
        let has_finalizer = finalizer::set(&api, &resource.0, resource.deletes_data()).await;
        let outcome = match (&cluster, &ensemble) {
            _ if matches!(has_finalizer, Ok(false)) => continue,
            _ if let Err(error) = has_finalizer => Err(error.into()),
            (Ok(cluster), _) if !resource.is_allowed_by(cluster) => Err(not_allowed(resource)),
            (_, Ok((cluster, ensemble))) => {
                ensemble.reconcile_tenant(&Objects { client: &context.client, cluster }, resource, &deletions).await
            }
            (_, Err(problem)) => Err(problem.clone()),
        };
        if let Some(problem) = outcome.as_ref().err().filter(|problem| problem.is_transient()) {
            is_unfinished = true;
            // A leader that hangs would otherwise cost a timeout for each tenant.
            if problem.reason == "ClusterUnavailable" {
                ensemble = Err(problem.clone());
            }
        }
        if let Err(error) = report::write(context, resource, outcome).await {
            warn!(tenant = resource.username(), %error, "cannot write status");
            context.metrics.count_error(&error);
        }
    }
    Ok(match (is_unfinished, resources.is_empty()) {
        (true, _) => BUSY_INTERVAL,
        (false, false) => IDLE_INTERVAL,
        (false, true) => NO_TENANTS_INTERVAL,
    })
}

fn not_allowed(resource: &TenantResource) -> Problem {
    let message = format!("The cluster's tenants.namespaces does not name {}; ask its owner", resource.namespace());
    Problem::new("NamespaceNotAllowed", message)
}

async fn connect(objects: &Objects<'_>, external_connect_string: Option<String>) -> Result<Ensemble, Problem> {
    if objects.cluster.spec.paused {
        return Err(Problem::new("ClusterPaused", "The cluster is paused, so its tenants stay as they were"));
    }
    let no_leader = || Problem::new("ClusterUnavailable", "The cluster has no leader that answers");
    let secret = objects.get::<Secret>(&objects.cluster.child("tls")).await?.ok_or_else(no_leader)?;
    let bundle = Bundle::read(&secret)?;
    let observed = observe(objects, bundle.identity.client_config(&bundle.authorities).ok()).await?;

    // Members of an ensemble that a recovery gave up may still answer.
    let recorded = observed.record.as_ref().and_then(|record| record.ensemble.as_ref()).ok_or_else(no_leader)?;
    let statuses = observed.statuses.values().flatten();
    if statuses.clone().any(|it| it.state == State::Leading && observed.follows_apache(it.id)) {
        let message = "Tenants wait for the cluster's cut-over, since Apache cannot enforce them while it leads";
        return Err(Problem::new("ClusterMigrating", message));
    }
    if objects.cluster.spec.migrate_from.is_some() && objects.cluster.spec.tenants.allow_anonymous.is_none() {
        let message = "A first tenant would shut out the clients that came from Apache. The cluster's owner must set \
                       tenants.allowAnonymous, to true or to false";
        return Err(Problem::new("ClusterMigrating", message));
    }
    let serving = statuses.filter(|it| it.serving && it.ensemble.as_ref() == Some(recorded));
    let leader = serving.clone().find(|it| it.state == State::Leading).ok_or_else(no_leader)?.id;
    let others = serving.filter(|it| it.id != leader).filter_map(|it| observed.admin(it.id).ok());
    let from_other_members =
        join_all(others.map(async |member| fetch_tenants(&member.with_timeout(USAGE_TIMEOUT)).await)).await;

    let (leader_id, leader) = (leader, observed.admin(leader)?);
    let tenants = fetch_tenants(&leader).await?;
    let context =
        TenantContext { members: bundle, policy: policy(objects.cluster, &observed), external_connect_string };
    let from_other_members = from_other_members.into_iter().flatten().collect();
    Ok(Ensemble { leader, leader_id, observed, context, tenants, from_other_members })
}

async fn fetch_tenants(member: &admin::Client) -> Result<TenantsByName, admin::Error> {
    Ok(member.tenants().await?.tenants.into_iter().map(|report| (report.tenant.name.clone(), report)).collect())
}

impl Ensemble {
    async fn reconcile_tenant(
        &self,
        objects: &Objects<'_>,
        resource: &TenantResource,
        deletions: &Deletions,
    ) -> Result<report::Reconciled, Problem> {
        let name = resource.username();
        let known = self.tenants.get(&name);
        match known {
            Some(known) => check_name_is_free(resource, known, deletions)?,
            None => check_retained_data(resource, self.tenants.values(), &self.context.policy)?,
        }
        let now = Timestamp::now().as_second();
        let declared = declare(objects, &self.leader, &self.context, resource, now).await?;
        if self.tenants.is_empty() && !self.context.policy.allow_anonymous {
            // Closes the cluster before its first tenant is ready. The cluster's own reconcile reports any failure.
            let _ = access::reconcile(objects, &self.observed, Some(self.leader_id), now).await;
        }
        let reports = known.into_iter().chain(self.from_other_members.iter().filter_map(|tenants| tenants.get(&name)));
        Ok(report::Reconciled { declared, reports: reports.cloned().collect() })
    }

    async fn revoke_principals(&self, cluster: &Cluster, report: &TenantReport) {
        let Some(declaration) = revocation(cluster, report) else { return };
        let (namespace, name, tenant) = (&cluster.namespace, &cluster.name, &report.tenant.name);
        match self.leader.declare_tenant(&declaration).await {
            Ok(_) => info!(namespace, cluster = name, tenant, "unbound principals from a tenant"),
            Err(error) => warn!(namespace, cluster = name, tenant, %error, "cannot unbind principals from a tenant"),
        }
    }

    /// Returns whether there was anything to remove.
    async fn remove_obsolete(
        &self,
        objects: &Objects<'_>,
        resources: &[TenantResource],
        deletions: &Deletions,
        watched: Option<&str>,
    ) -> Result<bool, Error> {
        let cluster = objects.cluster;
        let mut settled: Deletions =
            deletions.iter().filter(|uid| resources.iter().all(|resource| resource.uid() != *uid)).cloned().collect();
        let mut was_due = false;
        for report in self.tenants.values() {
            let Some(removal) = removal(report, cluster, resources, deletions, watched) else {
                self.revoke_principals(cluster, report).await;
                continue;
            };
            was_due = true;
            if let Some(ownership) = Ownership::of(report).filter(|_| removal == Removal::DeleteData) {
                settled.remove(&ownership.uid);
            }
            let (namespace, name, tenant) = (&cluster.namespace, &cluster.name, &report.tenant.name);
            match self.leader.remove_tenant(tenant, FIELD_MANAGER, removal == Removal::DeleteData).await {
                Ok(()) => info!(namespace, cluster = name, tenant, ?removal, "removed a tenant"),
                Err(error) => warn!(namespace, cluster = name, tenant, %error, "cannot remove a tenant"),
            }
        }
        for uid in &settled {
            deletions::set(objects, uid, false).await?;
        }
        Ok(was_due || !settled.is_empty())
    }
}
