//! `quorate top`, on the members that `--admin` names.

use quorate_cli::Members;
use quorate_shell::Exit;
use quorate_top::{Options, Source};

#[derive(clap::Args)]
pub struct Top {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    members: Members,
}

impl Top {
    pub async fn run(self) -> anyhow::Result<()> {
        let clients = self.members.clients().await.map_err(|error| Exit::Usage.because(format!("{error:#}")))?;
        self.options.run(clients.into_iter().map(|(address, client)| Source::direct(address, client)).collect()).await
    }
}
