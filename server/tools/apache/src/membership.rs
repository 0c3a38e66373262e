//! An ensemble's members, as ZooKeeper shows them in `/zookeeper/config`.

use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Membership {
    pub voters: BTreeSet<u64>,
    /// Observers too.
    pub members: BTreeSet<u64>,
    /// Each as `HOST:PORT:PORT`.
    pub addresses: BTreeSet<String>,
    /// A quorum is decided by groups and weights, and need not be a majority.
    pub is_weighted: bool,
}

impl Membership {
    /// `None` if the text lists no voter, as that of a standalone server does not.
    pub fn parse(text: &str) -> Option<Self> {
        let mut membership = Self::default();
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let Some(id) = key.strip_prefix("server.") else { continue };
            let (id, peer) = (id.parse().ok()?, value.split(';').next()?);
            let observer = peer.strip_suffix(":observer");
            membership.members.insert(id);
            membership.voters.extend(observer.is_none().then_some(id));
            membership.addresses.insert(observer.or(peer.strip_suffix(":participant")).unwrap_or(peer).to_owned());
        }
        membership.is_weighted = !quorate_wire::groups::leave_a_majority(text.lines(), &membership.voters);
        (!membership.voters.is_empty()).then_some(membership)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn observers_are_members_and_no_voters() {
        let text = "server.1=a:2888:3888:participant;0.0.0.0:2181\nserver.4=[::1]:2888:3888:observer\nversion=0";
        let Membership { voters, members, addresses, is_weighted } = Membership::parse(text).unwrap();
        assert_eq!((voters, members, is_weighted), ([1].into(), [1, 4].into(), false));
        assert_eq!(Vec::from_iter(addresses), ["[::1]:2888:3888", "a:2888:3888"]);
        assert!(!Membership::parse(&format!("{text}\ngroup.1=1")).unwrap().is_weighted);
        assert!(Membership::parse(&format!("{text}\nserver.2=b:1:2\ngroup.1=1:2\nweight.1=2")).unwrap().is_weighted);
        assert_eq!(Membership::parse(""), None);
    }
}
