//! Gathers facts: first it samples the members, then it walks the tree.
//!
//! That order keeps the doctor's own session and reads out of the samples.

mod inside;
mod members;
mod parse;

use std::time::{Duration, Instant};

use quorate_diagnosis::{Budget, Clock, Facts, Node, ReadError, Rights, TreeReader, Unexamined, walk};
use quorate_shell::Target;
use quorate_shell::zookeeper_client::{AuthId, Client, Error, Permission};

pub use self::inside::from_inside;

struct TokioClock;

impl Clock for TokioClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    async fn sleep_until(&self, deadline: Instant) {
        tokio::time::sleep_until(deadline.into()).await;
    }
}

/// Fails only if nothing at all could be seen.
pub async fn from_outside(target: &Target, window: Duration, budget: Budget) -> anyhow::Result<Facts> {
    let mut facts = Facts { chroot: target.servers.chroot.clone(), ..Facts::default() };
    let answering = members::sample(target, window, &mut facts).await;

    // The walk goes to a follower if there is one, since a busy leader slows everyone.
    let mut through = answering.first().map_or_else(|| target.clone(), |address| target.only(address));
    through.servers.chroot.clear();
    match through.connect().await {
        Ok(client) => {
            let configuration = client.get_config().await.ok();
            facts.configuration = configuration.map(|(text, _)| String::from_utf8_lossy(&text).into_owned());
            walk(&RemoteTree(&client), &TokioClock, budget, &mut facts).await;
            quorate_shell::close(client).await;
        }
        Err(error) if facts.members.is_empty() => return Err(error),
        Err(error) => facts.unexamined.push(Unexamined::new("the tree", format!("{error:#}"))),
    }
    Ok(facts)
}

struct RemoteTree<'a>(&'a Client);

impl TreeReader for RemoteTree<'_> {
    async fn node(&self, path: &str) -> Result<Node, ReadError> {
        let (acl, stat) = self.0.get_acl(path).await.map_err(read_error)?;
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

    async fn children(&self, path: &str) -> Result<Vec<String>, ReadError> {
        self.0.list_children(path).await.map_err(read_error)
    }
}

fn read_error(error: Error) -> ReadError {
    match error {
        Error::NoNode => ReadError::NoNode,
        Error::NoAuth => ReadError::NoAuth,
        Error::BadArguments(_) => ReadError::InvalidPath,
        other => ReadError::Failed(other.to_string()),
    }
}
