//! `doctor`: from outside for someone who can log in, and otherwise by asking each member to examine itself.

use std::process::ExitCode;

use quorate_shell::Exit;

use crate::cluster::Cluster;
use crate::kubernetes::Kubernetes;
use crate::members::{self, SessionOptions};

#[derive(clap::Args)]
pub struct Doctor {
    #[command(flatten)]
    session: SessionOptions,
    #[command(flatten)]
    options: quorate_doctor::Options,
}

impl Doctor {
    pub async fn run(self, kubernetes: &Kubernetes) -> anyhow::Result<ExitCode> {
        let Self { session, options } = self;
        let cluster = session.cluster.read(kubernetes).await?;
        if session.secret.is_some() || can_log_in(&cluster).await? {
            return session.run(kubernetes, async |target| options.run(target).await).await;
        }
        let admins = cluster.admins().await?;
        let (mut answering, mut silent, mut first_error) = (Vec::new(), Vec::new(), None);
        for ((member, admin), answer) in
            cluster.status.members.iter().zip(&admins).zip(members::statuses(&admins).await)
        {
            match answer {
                Ok(status) => answering.push((admin.client.clone(), status)),
                Err(error) => {
                    silent.push((member.id, format!("{error:#}")));
                    first_error.get_or_insert(error);
                }
            }
        }
        match first_error {
            Some(error) if answering.is_empty() => Err(error.context("no member answers")),
            _ => options.run_inside(&answering, &silent).await,
        }
    }
}

async fn can_log_in(cluster: &Cluster) -> anyhow::Result<bool> {
    if !cluster.kubernetes.may_forward_to(&cluster.candidate_members()?[0].pod).await? {
        return Ok(false);
    }
    let secret = cluster.kubernetes.secret(&cluster.superuser_secret(), []).await;
    Ok(secret.err().as_ref().and_then(Exit::of) != Some(Exit::Denied))
}
