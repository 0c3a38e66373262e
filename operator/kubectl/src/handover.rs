//! `handover`. It changes no pod, so the request goes straight to the leader.

use std::time::{Duration, Instant};

use quorate_admin::{HandOver, Status, TokenRole};
use quorate_shell::{Exit, output};

use crate::cluster::{Name, list};
use crate::kubernetes::Kubernetes;
use crate::members::{self, Admin};

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Handover {
    #[command(flatten)]
    cluster: Name,
    /// The new leader's id or pod. The leader chooses one if this is left out
    #[arg(long, value_name = "MEMBER")]
    to: Option<String>,
}

impl Handover {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let cluster = self.cluster.read(kubernetes).await?;
        let to = self.to.map(|name| cluster.member(&name).map(|member| member.id)).transpose()?;
        let admins = cluster.admins_for(TokenRole::Repairer).await?;
        let answers = members::statuses(&admins).await;
        let Some(leader) = members::leader(&answers).cloned() else {
            let failures: Vec<_> = answers.into_iter().filter_map(Result::err).collect();
            let denied = failures.into_iter().find(|error| Exit::of(error) == Some(Exit::Denied));
            return Err(denied.unwrap_or_else(|| Exit::Unreachable.because("no leader answers; see `status`")));
        };
        if to == Some(leader.id) {
            return output::line(format!("Member {} leads already.", leader.id));
        }
        let preferred = leader.configuration.as_ref().map_or(&[][..], |configuration| &configuration.preferred);
        if let Some(to) = to.filter(|to| !preferred.is_empty() && !preferred.contains(to)) {
            let preferred = list(preferred.iter().copied());
            let message = format!(
                "member {to} would hand leadership back, since the larger zone is preferred; choose one of {preferred}"
            );
            return Err(Exit::Conflict.because(message));
        }

        let is_leader = |answer: &anyhow::Result<Status>| answer.as_ref().is_ok_and(|status| *status == leader);
        let admin = &admins[answers.iter().position(is_leader).expect("the leader is among the answers")];
        admin.client.hand_over(&HandOver { to }).await.map_err(|error| admin.explain(error))?;
        output::line(format!("Member {} leads.", await_new_leader(admin, &leader).await?))
    }
}

async fn await_new_leader(admin: &Admin, before: &Status) -> anyhow::Result<u64> {
    let started = Instant::now();
    while started.elapsed() < TIMEOUT {
        match admin.status().await {
            Ok(Status { serving: true, leader: Some(leader), epoch, .. }) if epoch > before.epoch => return Ok(leader),
            _ => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
    Err(Exit::Unknown.because("the leader agreed, but no new leader has been seen; see `status`"))
}
