//! The commands that work on znodes, each in a session of its own.

mod acl;
mod errors;
mod path;
mod read;
mod remove;
mod stat;
mod tree;
mod walk;
mod watch;
mod write;

use clap::{Args, Subcommand};
use zookeeper_client::Client;

use crate::Target;

/// `C` is the arguments that say which ensemble to connect to. They differ between `quorate` and the kubectl plugin.
#[derive(Subcommand)]
pub enum Command<C: Args> {
    /// List a znode's children
    Ls(Invocation<C, read::Ls>),
    /// Show a znode and all below it
    Tree(Invocation<C, tree::Tree>),
    /// Print a znode's value: escaped on a terminal, and the exact bytes anywhere else
    Get(Invocation<C, read::Get>),
    /// Replace a znode's value
    Set(Invocation<C, write::Set>),
    /// Create a znode, and print its path
    Create(Invocation<C, write::Create>),
    /// Delete a znode, or a whole subtree
    Rm(Invocation<C, remove::Rm>),
    /// Show a znode's versions, times, size and owner
    Stat(Invocation<C, stat::ShowStat>),
    /// Show or replace a znode's access control list
    Acl(Invocation<C, acl::AclCommand>),
    /// Print changes as they happen
    Watch(Invocation<C, watch::Watch>),
}

#[derive(Args)]
pub struct Invocation<C: Args, A: Args> {
    #[command(flatten)]
    connection: C,
    #[command(flatten)]
    arguments: A,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl<C: Args> Command<C> {
    pub fn connection(&self) -> &C {
        match self {
            Self::Ls(Invocation { connection, .. })
            | Self::Tree(Invocation { connection, .. })
            | Self::Get(Invocation { connection, .. })
            | Self::Set(Invocation { connection, .. })
            | Self::Create(Invocation { connection, .. })
            | Self::Rm(Invocation { connection, .. })
            | Self::Stat(Invocation { connection, .. })
            | Self::Acl(Invocation { connection, .. })
            | Self::Watch(Invocation { connection, .. }) => connection,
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
            Self::Ls(invocation) => invocation.arguments.run(session, invocation.json).await,
            Self::Tree(invocation) => invocation.arguments.run(session, invocation.json).await,
            Self::Get(invocation) => invocation.arguments.run(session, invocation.json).await,
            Self::Set(invocation) => invocation.arguments.run(session, invocation.json).await,
            Self::Create(invocation) => invocation.arguments.run(session, invocation.json).await,
            Self::Rm(invocation) => invocation.arguments.run(session, invocation.json).await,
            Self::Stat(invocation) => invocation.arguments.run(session, invocation.json).await,
            Self::Acl(invocation) => invocation.arguments.run(session, invocation.json).await,
            Self::Watch(invocation) => invocation.arguments.run(session, invocation.json).await,
        }
    }
}

struct Session {
    client: Client,
    user: Option<String>,
}

impl Session {
    /// The previous command may have written through another server, and a script expects to read what it wrote.
    async fn sync(&self, path: &str) -> anyhow::Result<()> {
        self.client.sync(path).await.map_err(|error| self.explain(errors::Operation::Read, path, error))
    }
}

/// Requests sent before a reply is awaited: enough to hide a slow network, and few for the server to queue.
const IN_FLIGHT: usize = 64;
