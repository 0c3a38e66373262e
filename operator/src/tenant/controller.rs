//! Decides when tenants are reconciled. It is separate from the clusters' controller, so that no tenant delays a
//! repair.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Api, ResourceExt};
use tracing::warn;

use super::resource::{self, TenantResource};
use super::{Problem, deletions, reconcile, report};
use crate::api::{CoordinationCluster, CoordinationTenant};
use crate::context::Context;
use crate::error::Error;
use crate::objects::api;

type ClusterTrigger = PartialObjectMeta<CoordinationCluster>;
type TenantTrigger = PartialObjectMeta<CoordinationTenant>;

struct Scope {
    context: Arc<Context>,
    watched: Option<String>,
}

pub async fn run(context: Arc<Context>, watched: Option<&str>) {
    let client = &context.client;
    let scope = Arc::new(Scope { context: context.clone(), watched: watched.map(Into::into) });
    let config = controller::Config::default().concurrency(4).debounce(Duration::from_millis(300));
    let paged = watcher::Config::default().page_size(100);

    let clusters = Controller::new(api(client, watched), paged.clone())
        .with_config(config.clone())
        .watches_with(resource::api(client, watched), resource::kind(), paged.clone(), |tenant| {
            TenantResource(tenant)
                .cluster()
                .map(|it| ObjectRef::new(&it.name).within(&it.namespace.unwrap_or_default()))
        })
        .run(reconcile_cluster_tenants, error_policy, scope.clone())
        .map(Result::err);
    let tenants = Controller::new(api(client, watched), paged)
        .with_config(config)
        .run(reconcile_without_ensemble, error_policy, scope)
        .map(Result::err);

    let mut failures = std::pin::pin!(futures_util::stream::select(clusters, tenants));
    while let Some(failure) = failures.next().await {
        if let Some(controller::Error::QueueError(error)) = failure {
            warn!(%error, "a watch for tenants failed");
        }
    }
}

async fn reconcile_cluster_tenants(cluster: Arc<ClusterTrigger>, scope: Arc<Scope>) -> Result<Action, Error> {
    let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
    Box::pin(reconcile::reconcile_tenants(&scope.context, scope.watched.as_deref(), &namespace, &name))
        .await
        .map(Action::requeue)
}

/// What must not wait for members. If the cluster exists, `reconcile_cluster_tenants` writes the tenant's status.
async fn reconcile_without_ensemble(tenant: Arc<TenantTrigger>, scope: Arc<Scope>) -> Result<Action, Error> {
    let client = &scope.context.client;
    let found = resource::api(client, tenant.namespace().as_deref()).get_opt(&tenant.name_any()).await?;
    let Some(resource) = found.map(TenantResource) else { return Ok(Action::await_change()) };
    if resource.is_deleting() {
        deletions::finalize(client, &resource, scope.watched.as_deref()).await?;
    } else if let Some(message) = why_missing(&scope, &resource).await? {
        report::write(&scope.context, &resource, Err(Problem::new("ClusterNotFound", message))).await?;
    }
    Ok(Action::requeue(Duration::from_secs(60)))
}

async fn why_missing(scope: &Scope, resource: &TenantResource) -> Result<Option<String>, Error> {
    let Some(ObjectRef { name, namespace: Some(namespace), .. }) = resource.cluster() else {
        return Ok(Some("spec.cluster names no cluster".into()));
    };
    if scope.watched.as_ref().is_some_and(|watched| *watched != namespace) {
        return Ok(Some(format!("This operator does not manage the namespace {namespace}")));
    }
    let clusters = Api::<CoordinationCluster>::namespaced(scope.context.client.clone(), &namespace);
    let is_missing = clusters.get_metadata_opt(&name).await?.is_none();
    Ok(is_missing.then(|| format!("There is no CoordinationCluster {name} in the namespace {namespace}")))
}

fn error_policy<K: ResourceExt>(object: Arc<K>, error: &Error, scope: Arc<Scope>) -> Action {
    warn!(namespace = object.namespace(), name = object.name_any(), %error, "cannot reconcile tenants");
    scope.context.metrics.count_error(error);
    Action::requeue(Duration::from_secs(5))
}
