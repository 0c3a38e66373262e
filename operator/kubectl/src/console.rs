use std::time::Duration;

use quorate_shell::output;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::cluster::Name;
use crate::forward::{Destination, Forward};
use crate::kubernetes::Kubernetes;
use crate::members::SUPERUSER;

const HTTP_PORT: u16 = 7000;
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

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
        let mut destination = cluster.destinations_as_client(&[member], HTTP_PORT).await?.remove(0);
        // A browser could not show why a tunnel fails.
        if let Err(error) = destination.connect().await {
            // A member that has yet to be restarted may have no TLS here. The tunnel is still encrypted as far as its pod.
            if destination.tls.take().is_none() || !serves_console(&destination).await {
                return Err(error);
            }
        }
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

/// A member that requires TLS refuses this, so a bad certificate is still reported as such.
async fn serves_console(destination: &Destination) -> bool {
    let probe = async {
        let (mut stream, mut status) = (destination.connect().await?, [0; "HTTP/1.0 200".len()]);
        stream.write_all(b"GET /console/ HTTP/1.0\r\n\r\n").await?;
        stream.read_exact(&mut status).await?;
        anyhow::Ok(status.ends_with(b" 200"))
    };
    matches!(tokio::time::timeout(PROBE_TIMEOUT, probe).await, Ok(Ok(true)))
}
