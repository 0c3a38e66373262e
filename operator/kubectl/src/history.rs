//! `history`: who changed a path.

use std::cmp::Reverse;

use quorate_admin::{HistoryQuery, TokenRole};
use quorate_history::{Options, ask, longest};

use crate::cluster::{Cluster, Name};
use crate::kubernetes::Kubernetes;
use crate::{archive, members};

#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    cluster: Name,
    #[command(flatten)]
    options: Options,
    /// Search the archived log, which reaches further back than the members' own
    #[arg(long)]
    archive: bool,
}

impl History {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let query = self.options.query()?;
        let cluster = self.cluster.read(kubernetes).await?;
        let role = if query.values { TokenRole::Repairer } else { TokenRole::Viewer };
        if self.archive {
            return self.options.report(&archive::history(&cluster, &query, role).await?, "archive");
        }
        self.options.report(&ask_members(&cluster, &query, role).await?, "retained log")
    }
}

async fn ask_members(
    cluster: &Cluster,
    query: &HistoryQuery,
    role: TokenRole,
) -> anyhow::Result<quorate_admin::History> {
    let admins = cluster.admins_for(role).await?;
    let mut reports: Vec<_> = admins.iter().zip(members::statuses(&admins).await).collect();
    reports.sort_by_key(|(_, status)| Reverse(status.as_ref().ok().map(|status| status.applied_zxid)));
    let answers = reports.into_iter().map(|(admin, status)| async move {
        status?;
        ask(&admin.client, query, |error| admin.explain(error)).await
    });
    longest(query, answers).await
}
