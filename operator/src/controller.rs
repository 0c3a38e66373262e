//! Decides when each cluster is reconciled. Watches carry only metadata, so memory does not grow with what is watched.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher;
use kube::{Client, ResourceExt};
use tracing::warn;

use crate::api::CoordinationCluster;
use crate::context::Context;
use crate::error::Error;
use crate::objects::{Object, api};
use crate::reconcile::reconcile_resource;
use crate::resources::keys;

type Trigger = PartialObjectMeta<CoordinationCluster>;

pub async fn run(context: Arc<Context>, namespace: Option<&str>) {
    let client = &context.client;
    let config = controller::Config::default().concurrency(8).debounce(Duration::from_millis(100));
    let controller = Controller::new(api(client, namespace), watcher::Config::default()).with_config(config);
    let controller = also_watch::<Pod>(controller, client, namespace);
    let controller = also_watch::<StatefulSet>(controller, client, namespace);
    let controller = also_watch::<PersistentVolumeClaim>(controller, client, namespace);
    let controller = also_watch::<Job>(controller, client, namespace);
    let controller = also_watch::<Service>(controller, client, namespace);

    let mut outcomes = std::pin::pin!(controller.run(reconcile, error_policy, context.clone()));
    while let Some(outcome) = outcomes.next().await {
        match outcome {
            Err(controller::Error::ObjectNotFound(gone)) => {
                context.metrics.forget(gone.namespace.as_deref().unwrap_or_default(), &gone.name);
            }
            Err(controller::Error::QueueError(error)) => warn!(%error, "a watch failed"),
            _ => {}
        }
    }
}

fn also_watch<K: Object + Send + 'static>(
    controller: Controller<Trigger>,
    client: &Client,
    namespace: Option<&str>,
) -> Controller<Trigger> {
    let config = watcher::Config::default().labels(keys::CLUSTER).page_size(100);
    controller.watches(api::<PartialObjectMeta<K>>(client, namespace), config, |object| {
        Some(ObjectRef::new(object.labels().get(keys::CLUSTER)?).within(&object.namespace()?))
    })
}

async fn reconcile(trigger: Arc<Trigger>, context: Arc<Context>) -> Result<Action, Error> {
    let _timer = context.metrics.reconcile_seconds.start_timer();
    // Boxed, since the future is large and the controller would otherwise copy it about its stack.
    Box::pin(reconcile_resource(&context, &trigger.namespace().unwrap_or_default(), &trigger.name_any()))
        .await
        .map(Action::requeue)
}

/// Only for a failure to read the resource or to write its status. Any other failure is reported in status, and retried
/// after `requeue_delay`.
fn error_policy(trigger: Arc<Trigger>, error: &Error, context: Arc<Context>) -> Action {
    warn!(cluster = %ObjectRef::from_obj(&*trigger), %error, "cannot read the resource or write its status");
    context.metrics.count_error(error);
    Action::requeue(Duration::from_secs(5))
}
