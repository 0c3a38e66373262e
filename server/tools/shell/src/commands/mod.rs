//! The commands that work on znodes, each in a session of its own.

mod acl;
mod path;
mod read;
mod refusal;
mod remove;
mod stat;
mod tree;
mod walk;
mod watch;
mod write;

use clap::{Args, Subcommand};
use zookeeper_client::Client;

use crate::Target;

/// `Place` is the arguments that say which ensemble is meant.
#[derive(Subcommand)]
pub enum Command<Place: Args> {
    /// List a znode's children
    Ls(At<Place, read::Ls>),
    /// Show a znode and all below it
    Tree(At<Place, tree::Tree>),
    /// Print a znode's value: escaped on a terminal, and the exact bytes anywhere else
    Get(At<Place, read::Get>),
    /// Replace a znode's value
    Set(At<Place, write::Set>),
    /// Create a znode, and print its path
    Create(At<Place, write::Create>),
    /// Delete a znode, or a whole subtree
    Rm(At<Place, remove::Rm>),
    /// Show a znode's versions, times, size and owner
    Stat(At<Place, stat::Show>),
    /// Show or replace a znode's access control list
    Acl(At<Place, acl::Access>),
    /// Print changes as they happen
    Watch(At<Place, watch::Watch>),
}

#[derive(Args)]
pub struct At<Place: Args, Own: Args> {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    own: Own,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl<Place: Args> Command<Place> {
    pub fn place(&self) -> &Place {
        match self {
            Self::Ls(At { place, .. })
            | Self::Tree(At { place, .. })
            | Self::Get(At { place, .. })
            | Self::Set(At { place, .. })
            | Self::Create(At { place, .. })
            | Self::Rm(At { place, .. })
            | Self::Stat(At { place, .. })
            | Self::Acl(At { place, .. })
            | Self::Watch(At { place, .. }) => place,
        }
    }

    pub async fn run(self, target: &Target) -> anyhow::Result<()> {
        let user = target.login.as_ref().map(|login| login.user.clone());
        let session = Session { client: target.connect().await?, user };
        let outcome = self.run_in(&session).await;
        crate::close(session.client).await;
        outcome
    }

    async fn run_in(self, session: &Session) -> anyhow::Result<()> {
        match self {
            Self::Ls(at) => at.own.run(session, at.json).await,
            Self::Tree(at) => at.own.run(session, at.json).await,
            Self::Get(at) => at.own.run(session, at.json).await,
            Self::Set(at) => at.own.run(session, at.json).await,
            Self::Create(at) => at.own.run(session, at.json).await,
            Self::Rm(at) => at.own.run(session, at.json).await,
            Self::Stat(at) => at.own.run(session, at.json).await,
            Self::Acl(at) => at.own.run(session, at.json).await,
            Self::Watch(at) => at.own.run(session, at.json).await,
        }
    }
}

struct Session {
    client: Client,
    user: Option<String>,
}

impl Session {
    /// The previous command may have written through another server, and a script expects to read what it wrote.
    async fn catch_up(&self, path: &str) -> anyhow::Result<()> {
        self.client.sync(path).await.map_err(|error| self.explain(refusal::Act::Read, path, error))
    }
}

/// Enough to hide a slow network, and little for the server to queue.
const IN_FLIGHT: usize = 64;
