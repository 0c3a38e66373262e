use std::collections::BTreeSet;
use std::time::SystemTime;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use quorate_shell::output;

use crate::cluster::{Cluster, Name};
use crate::kubernetes::{Kubernetes, explain};
use crate::waiting::Waiting;

const ANNOTATION: &str = "quorate.dev/restart";

#[derive(clap::Args)]
pub struct Restart {
    #[command(flatten)]
    cluster: Name,
    #[command(flatten)]
    waiting: Waiting,
}

impl Restart {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let cluster = self.cluster.read(kubernetes).await?;
        let before = pods(&cluster).await?;
        let now = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        cluster.request(ANNOTATION, &now, "restart", false).await?;
        output::remark(format!("Asked the operator to restart {}.", cluster.name));
        // An annotation makes no new generation, so Ready alone could still be the old one.
        let outcome = async |now: &Cluster| {
            let is_done =
                pods(now).await?.is_disjoint(&before) && Cluster::read(kubernetes, &now.name).await?.is("Ready");
            Ok(is_done.then(|| "Every member has restarted.".to_owned()))
        };
        self.waiting.for_cluster(&cluster, outcome).await
    }
}

/// The UIDs of the members' pods.
async fn pods(cluster: &Cluster) -> anyhow::Result<BTreeSet<String>> {
    let selector = ListParams::default().labels(&format!("quorate.dev/cluster={}", cluster.name));
    let pods = cluster.kubernetes.api::<Pod>().list_metadata(&selector).await.map_err(explain)?;
    let is_member = |name: String| cluster.status.members.iter().any(|member| member.pod == name);
    Ok(pods.into_iter().filter(|pod| is_member(pod.name_any())).filter_map(|pod| pod.uid()).collect())
}
