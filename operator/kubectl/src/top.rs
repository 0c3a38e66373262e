//! `top`, on every member of a cluster.

use quorate_top::{Options, Source};

use crate::cluster::Name;
use crate::kubernetes::Kubernetes;

#[derive(clap::Args)]
pub struct Top {
    #[command(flatten)]
    cluster: Name,
    #[command(flatten)]
    options: Options,
}

impl Top {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let cluster = self.cluster.read(kubernetes).await?;
        let admins = cluster.admins().await?;
        let sources = cluster.status.members.iter().zip(&admins).map(|(member, admin)| Source {
            name: member.pod.clone(),
            id: Some(member.id),
            client: Ok(admin.client.clone()),
            explain: Box::new(|error| admin.explain(error)),
        });
        self.options.run(sources.collect()).await
    }
}
