use quorate_shell::output;

use crate::cluster::Name;
use crate::forward::Forward;
use crate::kubernetes::Kubernetes;
use crate::members::SUPERUSER;

const HTTP_PORT: u16 = 7000;

#[derive(clap::Args)]
pub struct Console {
    #[command(flatten)]
    cluster: Name,
    /// The id or pod of the member that serves it [default: the leader]
    #[arg(long)]
    member: Option<String>,
    /// The port on this machine's loopback [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
}

impl Console {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<()> {
        let stop = quorate_shell::stop_signal()?;
        let cluster = self.cluster.read(kubernetes).await?;
        let member = match &self.member {
            Some(name) => cluster.member(name)?,
            None => {
                let members = cluster.candidate_members()?;
                members.iter().copied().find(|member| member.state == "Leading").unwrap_or(members[0])
            }
        };
        let destination = cluster.destination(member, HTTP_PORT);
        // A browser could not show why a tunnel fails.
        destination.connect().await?;
        let forward = Forward::open(destination, self.port.unwrap_or(0)).await?;
        output::line(format!("http://{}/console", forward.address))?;
        output::remark(format!(
            "That is the console of {}, until Ctrl-C. Log in as a user or a tenant, or as {SUPERUSER} with the password from:\n  \
             kubectl get secret {} {} --template '{{{{.data.password | base64decode}}}}'",
            member.pod,
            cluster.superuser_secret(),
            kubernetes.flags,
        ));
        stop.await;
        Ok(())
    }
}
