//! `quorate history`: who changed a path, from the members' log or from the archive.

use quorate_admin::{Error, HistoryQuery};
use quorate_backup::commands::{Archive, search_archive};
use quorate_cli::Members;
use quorate_history::{Options, ask, longest};
use quorate_shell::Exit;
use tokio::runtime::Handle;

// In the plugin, which shares these options, -n is the namespace.
#[derive(clap::Args)]
#[command(mut_arg("limit", |limit| limit.short('n')))]
pub struct History {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    archive: Archive,
    #[command(flatten)]
    members: Members,
}

impl History {
    /// It blocks, and must be run within a multi-threaded runtime's context.
    pub fn run(self) -> anyhow::Result<()> {
        let query = self.options.query()?;
        match self.archive.open()? {
            Some((repository, selection)) => {
                self.options.report(&search_archive(&repository, &selection, &query, None)?, "archive")
            }
            None => self.options.report(&Handle::current().block_on(self.ask_members(&query))?, "retained log"),
        }
    }

    async fn ask_members(&self, query: &HistoryQuery) -> anyhow::Result<quorate_admin::History> {
        if self.members.is_empty() {
            let message = "name the members with --admin HOST:PORT,... or QUORATE_ADMIN, or an archive with --from";
            return Err(Exit::Usage.because(message));
        }
        let explain = |error: Error| match error {
            Error::NoAnswer { .. } => Exit::Unreachable.because(error.to_string()),
            Error::Refused { .. } => error.into(),
        };
        let answers = self.members.statuses_most_advanced_first().await?.into_iter().map(|report| async move {
            let (client, _) = report.map_err(|error| match error.downcast::<Error>() {
                Ok(error) => explain(error),
                Err(error) => Exit::Unreachable.because(format!("{error:#}")),
            })?;
            ask(&client, query, explain).await
        });
        longest(query, answers).await
    }
}
