//! Gathers facts: first it watches the members, then it walks the tree.
//!
//! In that order, the doctor's own session and reads are never among what it judges.

mod members;
mod parse;
mod walk;

use std::time::Duration;

use quorate_shell::Target;
use quorate_shell::zookeeper_client::{AuthId, Client, Error, Permission};
use tokio::time::{Instant, sleep_until};
pub use walk::{Budget, Miss, Nodes, walk};

use crate::{Facts, Node, Rights, Unexamined};

/// The moments at which to look at the members.
pub struct Schedule {
    start: Instant,
    window: Duration,
    taken: u32,
}

#[derive(Clone, Copy)]
pub struct Moment {
    /// Watches cost the most to list, so only the looks that divide the window into thirds have them.
    pub with_watches: bool,
}

impl Schedule {
    const INTERVALS: u32 = 9;

    pub fn new(window: Duration) -> Self {
        Self { start: Instant::now(), window, taken: 0 }
    }

    /// Waits for the next.
    pub async fn next(&mut self) -> Option<Moment> {
        let index = Some(self.taken).filter(|index| *index <= Self::INTERVALS)?;
        self.taken += 1;
        // Slow answers stretch the window: looks that were taken back to back would show no rates.
        let pause = if index == 0 { Duration::ZERO } else { self.window / Self::INTERVALS };
        sleep_until((self.start + pause * index).max(Instant::now() + pause / 2)).await;
        Some(Moment { with_watches: index % 3 == 0 })
    }

    fn elapsed_ms(&self) -> u64 {
        self.start.elapsed().as_millis() as u64
    }
}

/// Fails only if nothing at all could be seen.
pub(crate) async fn from_outside(target: &Target, window: Duration, budget: Budget) -> anyhow::Result<Facts> {
    let mut facts = Facts { chroot: target.servers.chroot.clone(), ..Facts::default() };
    let answering = members::watch(target, window, &mut facts).await;

    // The walk goes to a follower if there is one, since a busy leader slows everyone.
    let mut through = answering.first().map_or_else(|| target.clone(), |address| target.only(address));
    through.servers.chroot.clear();
    match through.connect().await {
        Ok(client) => {
            let configuration = client.get_config().await.ok();
            facts.configuration = configuration.map(|(text, _)| String::from_utf8_lossy(&text).into_owned());
            walk(&client, budget, &mut facts).await;
            quorate_shell::close(client).await;
        }
        Err(error) if facts.members.is_empty() => return Err(error),
        Err(error) => facts.unexamined.push(Unexamined::new("the tree", format!("{error:#}"))),
    }
    Ok(facts)
}

impl Nodes for Client {
    async fn node(&self, path: &str) -> Result<Node, Miss> {
        let (acl, stat) = self.get_acl(path).await?;
        let world = acl.iter().filter(|entry| *entry.auth_id() == AuthId::anyone());
        let world = world.fold(Permission::NONE, |all, entry| all | entry.permission());
        let bits = [Permission::READ, Permission::WRITE, Permission::CREATE, Permission::DELETE, Permission::ADMIN];
        Ok(Node {
            bytes: stat.data_length.unsigned_abs().into(),
            children: stat.num_children.unsigned_abs().into(),
            sequential_children: 0,
            children_created: Node::children_created(stat.cversion, stat.num_children),
            owner: Some(stat.ephemeral_owner.cast_unsigned()).filter(|owner| *owner != 0),
            created_zxid: stat.czxid.cast_unsigned(),
            world: Rights(bits.into_iter().rev().fold(0, |all, bit| all << 1 | i32::from(world.has(bit)))),
        })
    }

    async fn children(&self, path: &str) -> Result<Vec<String>, Miss> {
        Ok(self.list_children(path).await?)
    }
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        match error {
            Error::NoNode => Self::Gone,
            Error::NoAuth => Self::Forbidden,
            Error::BadArguments(_) => Self::Unaskable,
            other => Self::Failed(other.to_string()),
        }
    }
}
