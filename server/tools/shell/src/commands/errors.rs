//! Turns a server's error into a message that says what to do, and an exit code.

use anyhow::anyhow;
use zookeeper_client::Error;

use super::{Session, path};
use crate::{Exit, printable};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Read,
    Set,
    Create,
    Delete,
    SetAcl,
}

impl Session {
    pub(super) fn explain(&self, operation: Operation, path: &str, error: Error) -> anyhow::Error {
        let (shown, parent) = (printable(path), printable(path::parent(path)));
        let (verb, permission, acl_node) = match operation {
            Operation::Read => ("read", "read", &shown),
            Operation::Set => ("set", "write", &shown),
            Operation::Create => ("create", "create", &parent),
            Operation::Delete => ("delete", "delete", &parent),
            Operation::SetAcl => ("set the ACL of", "admin", &shown),
        };
        let (exit, cause) = match error {
            Error::NoNode if operation == Operation::Create => {
                (Exit::NotFound, format!("{parent} does not exist; add --parents"))
            }
            Error::NoNode => (Exit::NotFound, "it does not exist".to_owned()),
            Error::NodeExists => (Exit::Conflict, "it exists; `set` changes its value".to_owned()),
            Error::NotEmpty => (Exit::Conflict, "it has children; --recursive deletes them too".to_owned()),
            Error::BadVersion => (Exit::Conflict, "its version is not the one given; `stat` shows it".to_owned()),
            Error::NoChildrenForEphemerals => (Exit::Conflict, "an ephemeral znode can have no children".to_owned()),
            Error::NoAuth | Error::AuthFailed => {
                let lack = format!("the {permission} permission on {acl_node}");
                let cause = match &self.user {
                    Some(user) => format!("{user} lacks {lack}, or the password is wrong"),
                    None => format!("that takes {lack}; log in with --user or --secret-dir"),
                };
                (Exit::Denied, cause)
            }
            Error::InvalidAcl => (Exit::Usage, "the ACL is refused; check each id, and log in to use auth".to_owned()),
            Error::BadArguments(&"server error") => (Exit::Usage, "the server does not allow that path".to_owned()),
            Error::BadArguments(why) => (Exit::Usage, (*why).to_owned()),
            Error::QuotaExceeded => (Exit::Limit, "that would exceed a quota or a tenant's limit".to_owned()),
            Error::Throttled => (Exit::Limit, "the server is shedding load; try again".to_owned()),
            Error::NotReadOnly => (Exit::Unreachable, "the server has no leader".to_owned()),
            Error::Unimplemented if operation == Operation::Create => {
                return anyhow!("cannot create {shown}: the server lacks that kind; --ttl needs extendedTypesEnabled");
            }
            Error::ConnectionLoss | Error::SessionExpired | Error::SessionMoved | Error::Custom(_) => match operation {
                Operation::Read => (Exit::Unreachable, "the connection was lost".to_owned()),
                _ => {
                    let message = format!("the connection was lost; the request to {verb} {shown} may have succeeded");
                    return Exit::Unknown.because(message);
                }
            },
            other => return anyhow!("cannot {verb} {shown}: {other}"),
        };
        exit.because(format!("cannot {verb} {shown}: {cause}"))
    }
}
