//! `quorate export`: a snapshot from which Apache ZooKeeper starts.

use std::path::PathBuf;

use anyhow::{bail, ensure};
use clap::Args;
use quorate_apache::{Acls, Error, Exported, Networks};
use quorate_backup::commands::LiveEnsemble;
use quorate_cli::{Members, list, say};
use quorate_tree::Tree;
use quorate_wire::Perms;

use crate::directories::Directories;
use crate::stopped;

/// What the user must ensure, since a snapshot cannot.
const CONDITIONS: &str = "Narrowed ACLs hold only if ZooKeeper has no skipACL, and its JAAS file gives the names of \
    tenants and managed users to nobody else and the name super to nobody but a superuser. They do not guard nodes \
    that are created later, nor confine a tenant to its root where other nodes are open to anyone.";

#[derive(Args)]
#[command(after_help = "With no DATA_DIR, it reads the running ensemble that --admin names.")]
pub struct Export {
    #[command(flatten)]
    directories: Directories,
    #[command(flatten)]
    members: Members,
    /// The empty dataDir that ZooKeeper will start from
    #[arg(long, value_name = "APACHE_DATA_DIR")]
    into: PathBuf,
    /// Write tenants' boundaries, managed users and required authentication into the ACLs
    #[arg(long, conflicts_with = "keep_acls")]
    narrow_acls: bool,
    /// Let in from anywhere a tenant that is allowed only certain networks. Otherwise it is shut out
    #[arg(long, requires = "narrow_acls", conflicts_with = "keep_acls")]
    any_network: bool,
    /// Leave the ACLs as they are, although nodes become more open than they are here
    #[arg(long)]
    keep_acls: bool,
}

impl Export {
    pub fn run(self) -> anyhow::Result<()> {
        let acls = self.acls();
        let (tree, zxid) = match self.directories.pairs()?.as_slice() {
            [] => LiveEnsemble::new(self.members).tree()?,
            pairs => stopped::read_most_advanced(pairs, self.directories.assume_complete)?,
        };
        ensure!(!tree.is_bridged(), "Apache ZooKeeper still leads, and has all the data; use `quorate migrate abort`");
        let exported = match quorate_apache::export(&tree, zxid.0, &self.into, acls) {
            Err(error @ Error::WouldOpen(_)) => bail!(
                "{error}. Nothing was written. Add --narrow-acls to write these rules into the ACLs, or --keep-acls \
                 to drop them. {CONDITIONS}"
            ),
            outcome => outcome?,
        };
        say!("Wrote {} nodes to {}.", tree.totals().nodes - 1, exported.path.display())?;
        if exported.unresumable_sessions > 0 {
            let count = exported.unresumable_sessions;
            say!("{count} sessions cannot be resumed there. They will expire, and their ephemeral nodes with them.")?;
        }
        match acls {
            _ if exported.exposure.is_empty() => {}
            Acls::Narrow(networks) => report_narrowing(&tree, &exported, networks)?,
            Acls::Keep | Acls::KeepIfSafe => say!("ZooKeeper will be more open: {}.", exported.exposure)?,
        }
        if exported.has_open_snapshots {
            say!(
                "ZooKeeper's AdminServer would give anyone a snapshot, guarded nodes included. Set \
                 admin.snapshot.enabled and admin.restore.enabled to false, or export again with --narrow-acls."
            )?;
        }
        report_logins(&tree)
    }

    fn acls(&self) -> Acls {
        match (self.narrow_acls, self.keep_acls) {
            (true, _) => Acls::Narrow(if self.any_network { Networks::Ignore } else { Networks::Enforce }),
            (false, true) => Acls::Keep,
            (false, false) => Acls::KeepIfSafe,
        }
    }
}

fn report_narrowing(tree: &Tree, exported: &Exported, networks: Networks) -> anyhow::Result<()> {
    say!("Narrowed the ACLs of {} nodes.", exported.exposure.nodes)?;
    for (path, withheld) in &exported.guards {
        let names = [(Perms::CREATE, "CREATE"), (Perms::DELETE, "DELETE"), (Perms::ADMIN, "ADMIN")];
        let names = list(names.into_iter().filter(|(perms, _)| withheld.intersects(*perms)).map(|(_, name)| name));
        say!("Only superusers have {names} on {path:?}, since that would reach the nodes below it.")?;
    }
    for tenant in tree.tenants().iter().filter(|tenant| !tenant.removed && !tenant.networks.is_empty()) {
        let name = &tenant.name;
        match networks {
            Networks::Enforce => say!(
                "Tenant {name} is shut out, since no ACL ties a login to a network. To let it in from anywhere, \
                 export again with --any-network."
            ),
            Networks::Ignore => say!("Tenant {name} can log in from any network."),
        }?;
    }
    Ok(say!("{CONDITIONS}")?)
}

fn report_logins(tree: &Tree) -> anyhow::Result<()> {
    if tree.access().has_passwords() {
        say!("Tenants and managed users that log in by SASL need their names and passwords in ZooKeeper's JAAS file.")?;
    }
    for user in tree.access().users().filter(|user| user.superuser) {
        let name = &user.name;
        say!("{name} is a superuser there only if DigestAuthenticationProvider.superDigest or superUser says so.")?;
    }
    if tree.has_tenants() {
        say!("Tenants' limits are not exported.")?;
    }
    Ok(())
}
