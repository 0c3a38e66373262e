//! `kubectl quorate clone`: a new cluster with the data that another had at some moment.
//!
//! Two ensembles behind one address would grant the same lock twice. So the clone gets nothing by which the original's
//! clients could find it, and is refused if something that already exists would lead them there.

mod manifest;

use anyhow::anyhow;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, PostParams};
use quorate_shell::{Exit, output};
use serde_json::{Value, json};

use self::manifest::{CLUSTER_LABEL, is_service_name_of, would_select};
use crate::cluster::{Cluster, Name};
use crate::kubernetes::{Kubernetes, explain};
use crate::moment::Moment;
use crate::waiting::{Progress, Waiting};

const KIND: &str = "CoordinationCluster";
/// The first failures may only mean that the archiver has yet to reach the moment.
const MAX_RESTORE_FAILURES: i32 = 3;
/// Reasons of `Ready` that waiting does not end.
const REFUSALS: [&str; 4] = ["InvalidSpec", "BadInput", "NameTaken", "NotRestored"];

#[derive(clap::Args)]
pub struct CloneCluster {
    #[command(flatten)]
    original: Name,
    /// The new cluster. Without a moment, it gets all that is archived
    #[arg(value_name = "[NAMESPACE/]NEW", value_parser = parse_target)]
    target: Target,
    #[command(flatten)]
    moment: Moment,
    /// Give it this many voters, and no observers [default: as the original]
    #[arg(long, value_name = "COUNT", value_parser = ["1", "3", "5", "7"])]
    replicas: Option<String>,
    /// Create nothing, and print the manifest
    #[arg(long)]
    print: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    waiting: Waiting,
}

#[derive(Clone)]
struct Target {
    namespace: Option<String>,
    name: String,
}

fn parse_target(text: &str) -> Result<Target, &'static str> {
    let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
    let is_label = |text: &str| {
        let is_plain = text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
        is_plain && !text.is_empty() && !text.starts_with('-') && !text.ends_with('-')
    };
    if !is_label(name) || name.len() > 40 || !name.starts_with(char::is_alphabetic) || !namespace.is_none_or(is_label) {
        return Err("use at most 40 lower-case letters, digits and hyphens, beginning with a letter");
    }
    Ok(Target { namespace: namespace.map(str::to_owned), name: name.to_owned() })
}

impl CloneCluster {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let original = self.original.read(kubernetes).await?;
        if original.spec.backup.is_none() {
            let name = &original.name;
            return Err(Exit::Conflict.because(format!("{name} has no spec.backup, and so no backups to clone from")));
        }
        let home = kubernetes.within(self.target.namespace.as_ref().unwrap_or(&kubernetes.namespace));
        let name = &self.target.name;
        check_names(&home, name).await?;
        check_services(&home, name).await?;
        check_claims(&home, name).await?;

        let manifest = self.manifest(&original, &home).await?;
        if self.print {
            return if self.json { output::json(&manifest) } else { output::line(to_yaml(&manifest)?.trim_end()) };
        }
        let object: DynamicObject = serde_json::from_value(manifest)?;
        home.custom_api(KIND).create(&PostParams::default(), &object).await.map_err(explain)?;
        output::remark(format!("Created {KIND} {name}."));
        let address = self.waiting.for_value(async || progress(&home, name).await).await?;
        match address {
            _ if self.json => output::json(
                &json!({"namespace": home.namespace, "name": name, "ready": address.is_some(), "connectString": address}),
            ),
            Some(address) => output::line(format!("{name} is ready at {address}.")),
            None => Ok(()),
        }
    }

    async fn manifest(&self, original: &Cluster, home: &Kubernetes) -> anyhow::Result<Value> {
        let namespace = &original.kubernetes.namespace;
        let source = original.kubernetes.custom_api(KIND).get(&original.name).await.map_err(explain)?;
        let mut spec = manifest::spec(&format!("{namespace}/{}", original.name), &source.data["spec"], &self.moment);
        if let Some(replicas) = &self.replicas {
            (spec["replicas"], spec["observers"]) = (replicas.parse::<u8>()?.into(), 0.into());
        }
        output::remark(format!("Not copied: {}.", manifest::left_out("", &source.data["spec"]).join(", ")));
        if home.namespace != *namespace {
            output::remark(format!("The Secrets and service accounts that it names must exist in {}.", home.namespace));
        }
        Ok(json!({
            "apiVersion": "quorate.dev/v1alpha1",
            "kind": KIND,
            "metadata": {"name": self.target.name, "namespace": home.namespace},
            "spec": spec,
        }))
    }
}

fn to_yaml(manifest: &Value) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(manifest)?)
}

/// Also for a manifest that is only printed, since applying that would overwrite the cluster of its name.
async fn check_names(home: &Kubernetes, name: &str) -> anyhow::Result<()> {
    for Cluster { name: other, .. } in Cluster::all(home).await? {
        if other == name {
            return Err(Exit::Conflict.because(format!("the cluster {name} exists; give the clone another name")));
        }
        if is_service_name_of(name, &other) || is_service_name_of(&other, name) {
            let message = format!("{name} and the cluster {other} would share a Service's name; choose another");
            return Err(Exit::Conflict.because(message));
        }
    }
    Ok(())
}

async fn check_services(home: &Kubernetes, name: &str) -> anyhow::Result<()> {
    for service in home.api::<Service>().list(&ListParams::default()).await.map_err(explain)? {
        let found = service.name_any();
        if is_service_name_of(&found, name) {
            let message = format!("the Service {found} exists, and may have clients; give the clone another name");
            return Err(Exit::Conflict.because(message));
        }
        if would_select(&service, name) {
            return Err(Exit::Conflict.because(format!(
                "the Service {found} would send its clients to {name} too; set {CLUSTER_LABEL} in its selector to the \
                 cluster that it is for, or clone into another namespace"
            )));
        }
    }
    Ok(())
}

/// A cluster that finds volumes starts from them, and ignores `restoreFrom`.
async fn check_claims(home: &Kubernetes, name: &str) -> anyhow::Result<()> {
    let selector = ListParams::default().labels(&format!("{CLUSTER_LABEL}={name}"));
    match home.api::<PersistentVolumeClaim>().list(&selector).await.map_err(explain)?.items.first() {
        Some(claim) => Err(Exit::Conflict.because(format!(
            "the claim {} is left from an earlier {name}, whose data the clone would get; delete those claims, or give \
             the clone another name",
            claim.name_any()
        ))),
        None => Ok(()),
    }
}

/// Done with the connect string.
async fn progress(home: &Kubernetes, name: &str) -> anyhow::Result<Progress> {
    let clone = Cluster::read(home, name).await?;
    let Some(ready) = clone.condition("Ready") else { return Ok(Progress::Pending(None)) };
    if clone.is("Ready") {
        return Ok(Progress::Done(clone.status.connect_string.unwrap_or_default()));
    }
    if REFUSALS.contains(&ready.reason.as_str()) || (ready.reason == "Restoring" && keeps_failing(home, name).await?) {
        return Err(anyhow!("{name} was created, but cannot start until you correct it: {}", ready.message));
    }
    Ok(Progress::Pending(clone.status.next_step))
}

async fn keeps_failing(home: &Kubernetes, name: &str) -> anyhow::Result<bool> {
    let selector = ListParams::default().labels(&format!("quorate.dev/restore-of={name}"));
    let pods = home.api::<Pod>().list(&selector).await.map_err(explain)?;
    let mut containers = pods.into_iter().filter_map(|pod| pod.status?.container_statuses).flatten();
    Ok(containers.any(|container| {
        let has_failed = container.state.and_then(|state| state.terminated).is_some_and(|exit| exit.exit_code != 0);
        container.name == "quorate" && container.restart_count + i32::from(has_failed) >= MAX_RESTORE_FAILURES
    }))
}
