//! Waiting for the operator to do what it was asked.

use std::time::Duration;

use quorate_shell::{Exit, output};

use crate::cluster::Cluster;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Waiting {
    /// Return once the request is made
    #[arg(long)]
    no_wait: bool,
    /// Stop waiting after this long. The operator carries on
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = humantime::parse_duration)]
    timeout: Duration,
}

pub enum Progress<T = String> {
    /// With what is happening, if that is known.
    Pending(Option<String>),
    Done(T),
}

impl Waiting {
    /// Reports each new step of the operator's, until `outcome` has a last line to print.
    pub async fn for_cluster(
        &self,
        cluster: &Cluster,
        outcome: impl AsyncFn(&Cluster) -> anyhow::Result<Option<String>>,
    ) -> anyhow::Result<()> {
        self.until(async || {
            let now = Cluster::read(&cluster.kubernetes, &cluster.name).await?;
            Ok(outcome(&now).await?.map_or(Progress::Pending(now.status.next_step), Progress::Done))
        })
        .await
    }

    pub async fn until(&self, poll: impl AsyncFn() -> anyhow::Result<Progress>) -> anyhow::Result<()> {
        self.for_value(poll).await?.map_or(Ok(()), output::line)
    }

    /// `None` with `--no-wait`.
    pub async fn for_value<T>(&self, poll: impl AsyncFn() -> anyhow::Result<Progress<T>>) -> anyhow::Result<Option<T>> {
        if self.no_wait {
            return Ok(None);
        }
        let polling = async {
            let mut shown = None;
            loop {
                let step = match poll().await {
                    Ok(Progress::Done(value)) => return Ok(Some(value)),
                    Ok(Progress::Pending(step)) => step,
                    // An API server that restarts does not stop the operator's work.
                    Err(error) if Exit::of(&error) == Some(Exit::Unreachable) => Some(error.to_string()),
                    Err(error) => return Err(error),
                };
                if let Some(step) = step.filter(|step| Some(step) != shown.as_ref()) {
                    output::remark(format!("  {step}"));
                    shown = Some(step);
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        tokio::time::timeout(self.timeout, polling).await.map_err(|_| {
            let waited = humantime::format_duration(self.timeout);
            Exit::Unknown.because(format!("not done after {waited}; the request stands, and the operator carries on"))
        })?
    }
}
