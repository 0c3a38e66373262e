//! `acl`, and entries in the form that zkCli.sh takes: `SCHEME:ID:PERMISSIONS`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use zookeeper_client::{Acl, AuthId, Permission};

use super::errors::Operation;
use super::{Session, path};
use crate::{output, printable};

const PERMISSIONS: [(char, &str, Permission); 5] = [
    ('c', "create", Permission::CREATE),
    ('d', "delete", Permission::DELETE),
    ('r', "read", Permission::READ),
    ('w', "write", Permission::WRITE),
    ('a', "admin", Permission::ADMIN),
];
const SHA1_BYTES: usize = 20;

#[derive(clap::Args)]
pub struct AclCommand {
    /// The znode
    #[arg(value_parser = path::parse)]
    path: String,
    /// Replace the whole list. An entry is SCHEME:ID:PERMISSIONS, such as world:anyone:r, or auth::cdrwa for whoever
    /// is logged in; repeat the flag for more entries
    #[arg(long, value_name = "ENTRY", value_parser = parse)]
    set: Vec<Acl>,
    /// Only if the list has this version, which `stat` calls aversion
    #[arg(long, value_name = "VERSION", requires = "set", value_parser = clap::value_parser!(i32).range(0..))]
    if_version: Option<i32>,
}

impl AclCommand {
    pub(super) async fn run(self, session: &Session, json: bool) -> anyhow::Result<()> {
        if !self.set.is_empty() {
            let written = session.client.set_acl(&self.path, &self.set, self.if_version).await;
            let stat = written.map_err(|error| session.explain(Operation::SetAcl, &self.path, error))?;
            return if json { output::json(&json!({"path": self.path, "aversion": stat.aversion})) } else { Ok(()) };
        }
        session.sync(&self.path).await?;
        let read = session.client.get_acl(&self.path).await;
        let (entries, stat) = read.map_err(|error| session.explain(Operation::Read, &self.path, error))?;
        if !json {
            return entries.iter().try_for_each(|entry| output::line(printable(format(entry))));
        }
        let entries = Value::from_iter(entries.iter().map(|entry| {
            let permissions = Value::from_iter(granted(entry).map(|(_, name, _)| name));
            json!({"scheme": entry.scheme(), "id": entry.id(), "permissions": permissions})
        }));
        output::json(&json!({"path": self.path, "aversion": stat.aversion, "acl": entries}))
    }
}

fn granted(entry: &Acl) -> impl Iterator<Item = (char, &'static str, Permission)> {
    PERMISSIONS.into_iter().filter(|(_, _, permission)| entry.permission().has(*permission))
}

fn format(entry: &Acl) -> String {
    format!("{}:{}:{}", entry.scheme(), entry.id(), String::from_iter(granted(entry).map(|(letter, ..)| letter)))
}

pub fn parse(text: &str) -> Result<Acl, &'static str> {
    const FORM: &str = "write SCHEME:ID:PERMISSIONS, such as world:anyone:r or auth::cdrwa";
    let (scheme, rest) = text.split_once(':').ok_or(FORM)?;
    let (id, letters) = rest.rsplit_once(':').ok_or(FORM)?;
    let permission = letters.chars().try_fold(Permission::NONE, |all, given| {
        let known = PERMISSIONS.into_iter().find(|(letter, ..)| *letter == given);
        known.map(|(_, _, one)| all | one).ok_or("permissions are letters of cdrwa: create, delete, read, write, admin")
    })?;
    // A server would store a password as if it were the hash, and so lock everyone out.
    let hash = id.split_once(':').and_then(|(_, hash)| BASE64_STANDARD.decode(hash).ok());
    if scheme == "digest" && hash.is_none_or(|hash| hash.len() != SHA1_BYTES) {
        return Err("a digest id is NAME:HASH, never a password; log in as that user and write auth::PERMISSIONS");
    }
    Ok(Acl::new(permission, AuthId::new(scheme, id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_shown_can_be_given_back() {
        let digest = "digest:super:D/InIHSb7yEEbrWz8b9l71RjZJU=:cdrwa";
        for entry in ["world:anyone:r", "auth::cw", "ip:::1:", "x509:CN=a,O=b:ra", digest] {
            assert_eq!(format(&parse(entry).unwrap()), entry);
        }
    }

    #[test]
    fn mistakes_are_refused() {
        for entry in ["", "world:anyone", "world:anyone:x", "digest:alice:r", "digest:alice:password:r"] {
            assert!(parse(entry).is_err(), "{entry}");
        }
    }
}
