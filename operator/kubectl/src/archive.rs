//! Asks a cluster's archiver for a path's history. It has the store's credentials, and takes the members' tokens.

use std::time::Duration;

use anyhow::anyhow;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use quorate_admin::{Code, Error, History, HistoryQuery, TokenRole};
use quorate_shell::{Exit, output};

use crate::cluster::Cluster;
use crate::kubernetes::explain;
use crate::resource::Member;

/// It may read weeks of the log, and first wait for another search.
const TIMEOUT: Duration = Duration::from_secs(60 * 60);
const PATIENCE: Duration = Duration::from_secs(3);

pub async fn history(cluster: &Cluster, query: &HistoryQuery, role: TokenRole) -> anyhow::Result<History> {
    let archiver = find_archiver(cluster).await?;
    let admin = cluster.admins_of(&[archiver], role).await?.pop().expect("there is one for each pod");
    let client = admin.client.clone().with_timeout(TIMEOUT);
    let mut searching = std::pin::pin!(client.history(query));
    let answer = match tokio::time::timeout(PATIENCE, &mut searching).await {
        Ok(answer) => answer,
        Err(_) => {
            output::remark("Searching the archive. A range of time, with --since and --until, makes that faster.");
            searching.await
        }
    };
    answer.map_err(|error| match error {
        Error::Refused { refusal, .. } => match refusal.code {
            Code::Forbidden => Exit::Denied.because(refusal.message),
            Code::NotFound => Exit::NotFound.because(refusal.message),
            Code::Unavailable => Exit::Unreachable.because(refusal.message),
            // The query has passed the same check here, so it is only too wide.
            Code::Invalid => Exit::Limit.because(refusal.message),
            _ => anyhow!(refusal.message),
        },
        Error::NoAnswer { .. } if cluster.status.members.iter().any(|it| it.highest_feature_level == Some(1)) => {
            admin.explain(error).context("the first release's archiver cannot search; check spec.image")
        }
        Error::NoAnswer { .. } => admin.explain(error).context("cannot ask the archiver"),
    })
}

/// As a member that takes tokens: it has the members' certificate, and an archiver that takes none cannot search.
async fn find_archiver(cluster: &Cluster) -> anyhow::Result<Member> {
    let name = &cluster.name;
    if cluster.spec.backup.is_none() {
        return Err(Exit::NotFound.because(format!("{name} has no spec.backup, and so no archive")));
    }
    let selector = ListParams::default().labels(&format!("quorate.dev/archiver={name}")).fields("status.phase=Running");
    let pods = cluster.kubernetes.api::<Pod>().list(&selector).await.map_err(explain)?;
    let Some(pod) = pods.iter().find(|pod| pod.metadata.deletion_timestamp.is_none()) else {
        let why = cluster.condition("BackedUp").map(|it| it.message.as_str()).filter(|why| !why.is_empty());
        let why = why.map(|why| format!(": {why}")).unwrap_or_default();
        return Err(Exit::Unreachable.because(format!("the archiver of {name} is not running{why}")));
    };
    Ok(Member { pod: pod.name_any(), highest_feature_level: Some(2), ..Member::default() })
}
