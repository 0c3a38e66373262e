//! `recover`. It may lose writes, so it takes two runs: one shows the loss, and the other approves just that.

use quorate_shell::Exit;
use quorate_shell::output::{self, or_dash};

use crate::cluster::{Cluster, Name, list};
use crate::kubernetes::Kubernetes;
use crate::resource::Recovery;
use crate::waiting::Waiting;

const ANNOTATION: &str = "quorate.dev/approve-recovery";

#[derive(clap::Args)]
pub struct Recover {
    #[command(flatten)]
    cluster: Name,
    /// Go ahead with the recovery for which this code was shown. You attest that the lost members are stopped
    #[arg(long, value_name = "CODE")]
    approve: Option<String>,
    #[command(flatten)]
    waiting: Waiting,
}

impl Recover {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let cluster = self.cluster.read(kubernetes).await?;
        let Some(offer) = &cluster.status.recovery else {
            return Err(Exit::Conflict.because(match &cluster.status.next_step {
                Some(step) if !cluster.is("Available") => format!("the operator offers no recovery: {step}"),
                _ => format!("{} has not lost its majority, so there is nothing to recover", cluster.name),
            }));
        };
        let Some(code) = &self.approve else { return show(&cluster, offer) };
        if *code != offer.approval {
            let message = "that code is not for the recovery on offer now; look again, without --approve";
            return Err(Exit::Conflict.because(message));
        }
        cluster.request(ANNOTATION, code, "approve-recovery", false).await?;
        output::remark(format!("Approved the recovery of {} from member {}.", cluster.name, offer.member));
        let outcome = async |now: &Cluster| {
            if now.is("Available") {
                return Ok(Some(if now.status.ensemble == cluster.status.ensemble {
                    "The majority came back first, so nothing was recovered and nothing lost.".to_owned()
                } else {
                    format!("{} serves again. The operator now rebuilds the other members.", now.name)
                }));
            }
            Ok(None)
        };
        self.waiting.for_cluster(&cluster, outcome).await
    }
}

fn show(cluster: &Cluster, offer: &Recovery) -> anyhow::Result<()> {
    let (name, flags) = (&cluster.name, &cluster.kubernetes.flags);
    let Recovery { approval, member, zxid, survivors, lost } = offer;
    output::line(format!("{name} has lost its majority. If the lost members can return, wait: that loses nothing.\n"))?;
    let rows = survivors.iter().map(|it| [it.id.to_string(), or_dash(it.zone.as_ref()), it.zxid.clone()]);
    output::table([["SURVIVOR", "ZONE", "ZXID"].map(String::from)].into_iter().chain(rows))?;
    output::line(format!("\nA recovery keeps the history of member {member}, up to {zxid}."))?;
    output::line("Later writes are lost, and every session ends.")?;
    if !lost.is_empty() {
        output::line(format!("It gives up these members: {}.", list(lost.iter().copied())))?;
        output::line("Make sure that they are stopped: if they are only cut off, they still grant locks.")?;
    }
    output::line(format!("To go ahead:\n\n  kubectl quorate recover {name} {flags} --approve {approval}"))
}
