use std::time::SystemTime;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, PartialObjectMeta};
use quorate_shell::output;

use crate::cluster::{Cluster, Name};
use crate::kubernetes::{Kubernetes, explain};
use crate::waiting::Waiting;

/// On a pod. It changes with every restart that the operator makes.
const REVISION: &str = "quorate.dev/revision";
/// On a pod, until a restart in place is over.
const RESTARTING: &str = "quorate.dev/restarting";

#[derive(clap::Args)]
pub struct Restart {
    #[command(flatten)]
    cluster: Name,
    /// Replace the pods too, which costs each client a reconnection
    #[arg(long)]
    new_pods: bool,
    #[command(flatten)]
    waiting: Waiting,
}

impl Restart {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let cluster = self.cluster.read(kubernetes).await?;
        let before = pods(&cluster).await?;
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let request = if self.new_pods { "new-pods" } else { "restart" };
        cluster.request(&format!("quorate.dev/{request}"), &now, request, false).await?;
        output::remark(format!("Asked the operator to restart {}.", cluster.name));
        // An annotation makes no new generation, so Ready alone could still be the old one.
        let outcome = async |now: &Cluster| {
            let has_restarted = |pod: &PartialObjectMeta<Pod>| {
                !pod.annotations().contains_key(RESTARTING) && before.iter().all(|old| revision(old) != revision(pod))
            };
            let is_done =
                pods(now).await?.iter().all(has_restarted) && Cluster::read(kubernetes, &now.name).await?.is("Ready");
            Ok(is_done.then(|| "Every member has restarted.".to_owned()))
        };
        self.waiting.for_cluster(&cluster, outcome).await
    }
}

fn revision(pod: &PartialObjectMeta<Pod>) -> (Option<String>, Option<&String>) {
    (pod.uid(), pod.annotations().get(REVISION))
}

async fn pods(cluster: &Cluster) -> anyhow::Result<Vec<PartialObjectMeta<Pod>>> {
    let selector = ListParams::default().labels(&format!("quorate.dev/cluster={}", cluster.name));
    let pods = cluster.kubernetes.api::<Pod>().list_metadata(&selector).await.map_err(explain)?;
    let is_member = |name: String| cluster.status.members.iter().any(|member| member.pod == name);
    Ok(pods.into_iter().filter(|pod| is_member(pod.name_any())).collect())
}
