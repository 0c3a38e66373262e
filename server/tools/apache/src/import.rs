//! The tree of the most advanced of an ensemble's members.

use std::collections::BTreeSet;
use std::path::PathBuf;

use quorate_tree::Tree;

use crate::completeness::{self, Member, StaleRisk};
use crate::error::Error;
use crate::replay::{self, Contents, Digest, Source};

/// What the user says, where the files do not settle it.
#[derive(Clone, Debug, Default)]
pub struct Assumptions {
    /// Take the tree even if it does not match ZooKeeper's digest.
    pub ignore_digest: bool,
    /// The ids of the ensemble's voters.
    pub voters: Option<BTreeSet<u64>>,
    /// The files given hold every acknowledged write.
    pub complete: bool,
}

#[derive(Debug)]
pub struct Imported {
    pub tree: Tree,
    /// Of the last transaction in it.
    pub zxid: u64,
    /// In the order given.
    pub members: Vec<Member>,
    /// The index of the member whose files these are.
    pub chosen: usize,
    /// Why the files may lack writes, if the user said to assume that they do not.
    pub stale_risk: Option<StaleRisk>,
    pub snapshot: Option<PathBuf>,
    /// Why each newer snapshot was skipped.
    pub unreadable: Vec<Error>,
    pub replayed: u64,
    pub digest: Digest,
    /// Ephemeral nodes whose session was gone.
    pub orphans: usize,
}

/// Panics without a source.
pub fn import(sources: &[Source<'_>], assumptions: &Assumptions) -> Result<Imported, Error> {
    let (mut members, mut best) = (Vec::<Member>::new(), None::<(usize, Contents)>);
    for &source in sources {
        let (member, contents) = replay::read(source, assumptions.ignore_digest).map_err(|cause| match sources {
            [_] => cause,
            _ => Error::Member { directory: source.data.to_owned(), cause: cause.into() },
        })?;
        members.iter().try_for_each(|earlier| earlier.check_peer(&member))?;
        if best.as_ref().is_none_or(|(index, _)| member.position() > members[*index].position()) {
            best = Some((members.len(), contents));
        }
        members.push(member);
    }
    let (chosen, Contents { data_tree, snapshot, unreadable, replayed, digest }) = best.expect("there is a source");
    let stale_risk = match completeness::check_complete(&members, &members[chosen], assumptions.voters.as_ref()) {
        Err(stale_risk) if !assumptions.complete => return Err(Error::Incomplete(stale_risk)),
        outcome => outcome.err(),
    };
    let (zxid, (tree, orphans)) = (members[chosen].zxid, data_tree.into_tree()?);
    Ok(Imported { tree, zxid, members, chosen, stale_risk, snapshot, unreadable, replayed, digest, orphans })
}
