//! `quorate history`: who changed a path.

use anyhow::bail;
use quorate_cli::{Members, say, table};
use quorate_shell::output::or_dash;

#[derive(clap::Args)]
pub struct History {
    /// The node's full path, with any chroot
    path: String,
    /// Include everything below it
    #[arg(long, short)]
    recursive: bool,
    /// Show the last so many changes
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 100)]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    members: Members,
}

impl History {
    pub async fn run(self) -> anyhow::Result<()> {
        let history = self.longest().await?;
        if self.json {
            return Ok(say!("{}", serde_json::to_string_pretty(&history)?)?);
        }
        if history.omitted > 0 {
            eprintln!("{} earlier changes are left out; raise --limit to see them.", history.omitted);
        } else if history.after.0 > 0 {
            eprintln!("The retained log begins after {}.", history.after);
        }
        if history.changes.is_empty() {
            return Ok(say!("The retained log holds no change to {}.", self.path.escape_debug())?);
        }
        let rows = history.changes.into_iter().map(|change| {
            let (identity, address, session) =
                (or_dash(change.identity), or_dash(change.address), or_dash(change.session));
            [change.time, change.zxid.to_string(), change.operation, change.path, identity, address, session]
        });
        Ok(table(["TIME", "ZXID", "OPERATION", "PATH", "IDENTITY", "ADDRESS", "SESSION"], rows)?)
    }

    /// Members purge at different times, and one that was replaced has no old log at all.
    async fn longest(&self) -> anyhow::Result<quorate_admin::History> {
        let (mut best, mut failures) = (None::<quorate_admin::History>, Vec::new());
        // The most advanced member has the latest changes, so it wins a tie.
        for report in self.members.statuses_most_advanced_first().await? {
            let found = async { anyhow::Ok(report?.0.history(&self.path, self.recursive, self.limit).await?) };
            match found.await {
                // No other member could add to this.
                Ok(history) if history.after.0 == 0 || history.omitted > 0 => return Ok(history),
                Ok(history) if best.as_ref().is_none_or(|best| history.after < best.after) => best = Some(history),
                Ok(_) => {}
                Err(error) => failures.push(error.to_string()),
            }
        }
        match best {
            Some(history) => Ok(history),
            None => bail!("{}", failures.join("; ")),
        }
    }
}
