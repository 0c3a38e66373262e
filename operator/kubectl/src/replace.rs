use quorate_shell::{Exit, output};

use crate::cluster::{Cluster, Name, list};
use crate::kubernetes::Kubernetes;
use crate::waiting::Waiting;

const ANNOTATION: &str = "quorate.dev/replace";
/// The operator's writes of status conflict with ours too.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct Replace {
    #[command(flatten)]
    cluster: Name,
    /// The member's id or pod. Its replacement gets a new id
    member: String,
    #[command(flatten)]
    waiting: Waiting,
}

impl Replace {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let mut outcome = self.request(kubernetes).await;
        for _ in 1..ATTEMPTS {
            if outcome.as_ref().err().and_then(Exit::of) == Some(Exit::Conflict) {
                outcome = self.request(kubernetes).await;
            }
        }
        let (cluster, id) = outcome?;
        output::remark(format!("Asked the operator to replace member {id} of {}.", cluster.name));
        let outcome = async |now: &Cluster| {
            let ids: Vec<_> = now.status.members.iter().map(|member| member.id).collect();
            let is_done = now.is("Ready") && !ids.contains(&id);
            Ok(is_done.then(|| format!("Member {id} has been replaced. The members are {}.", list(ids))))
        };
        self.waiting.for_cluster(&cluster, outcome).await
    }

    async fn request(&self, kubernetes: &Kubernetes) -> anyhow::Result<(Cluster, u64)> {
        let cluster = self.cluster.read(kubernetes).await?;
        let id = cluster.member(&self.member)?.id;
        // Earlier requests stay in the annotation until their members have gone.
        let earlier = cluster.annotation(ANNOTATION).unwrap_or_default().split(',');
        let pending = earlier.filter_map(|name| Some(cluster.member(name.trim()).ok()?.id));
        let ids: Vec<_> = pending.filter(|other| *other != id).chain([id]).map(|id| id.to_string()).collect();
        cluster.request(ANNOTATION, &ids.join(","), &format!("replace-{id}"), true).await?;
        Ok((cluster, id))
    }
}
