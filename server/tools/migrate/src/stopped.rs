//! Which stopped member's directories hold every acknowledged write, and whether those given are enough to tell.
//!
//! As in an election: an acknowledged write is on a quorum, so the most advanced of any quorum has it.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use quorate_cli::{list, say};
use quorate_disk::SystemDisk;
use quorate_member::{OfflineState, read_offline_state};
use quorate_storage::{Error, Options, Reader};
use quorate_tree::Tree;
use quorate_zab::{Configuration, DiskId, MemberId, Position, QuorumServers, Role, Zxid};

use crate::directories::OR_ASSUME;

/// What one member's directories say about it.
struct Member<'a> {
    directory: &'a Path,
    disk: DiskId,
    position: Position,
    /// It may have lost writes that it acknowledged.
    maybe_stale: bool,
    configuration: Arc<Configuration>,
}

/// Takes at least one dataDir, each with its dataLogDir if it has one.
pub fn read_most_advanced(pairs: &[(&Path, Option<&Path>)], assume_complete: bool) -> anyhow::Result<(Tree, Zxid)> {
    let (mut members, mut best) = (Vec::<Member>::new(), None::<(usize, Tree)>);
    for &(data, log) in pairs {
        let (member, tree) = read(data, log).with_context(|| {
            format!("{} cannot be used, so correct that or use other members' directories", data.display())
        })?;
        members.iter().try_for_each(|earlier| check_peers(earlier, &member))?;
        if best.as_ref().is_none_or(|(index, _)| member.position > members[*index].position) {
            best = Some((members.len(), tree));
        }
        members.push(member);
    }
    let (chosen, tree) = best.expect("there is a directory");
    let best = &members[chosen];
    if members.len() > 1 {
        for Member { directory, position: Position { current, last }, .. } in &members {
            say!("{} is at {last}, in epoch {}.", directory.display(), current.0)?;
        }
    }
    match shortfall(&members, &best.configuration) {
        Some(shortfall) if !assume_complete => {
            bail!("these files may lack acknowledged writes: {shortfall}. {OR_ASSUME}")
        }
        Some(_) => say!("These files are assumed to be complete: any write that only other members hold is lost.")?,
        None => {}
    }
    if members.len() > 1 {
        say!("Chose {}.", best.directory.display())?;
    }
    Ok((tree, best.position.last))
}

fn read<'a>(directory: &'a Path, log: Option<&Path>) -> anyhow::Result<(Member<'a>, Tree)> {
    let options = Options { log_directory: log.unwrap_or(directory).to_owned(), ..Options::new(directory) };
    // The advice in these errors is for a member that is starting.
    let mut reader = match Reader::open(Arc::new(SystemDisk), &options) {
        Err(Error::NoLog(path)) => bail!("{} holds none of its log; give its dataLogDir as --log-dir", path.display()),
        Err(Error::Locked(_)) => bail!("it is in use; stop the member, or read the running ensemble with --admin"),
        outcome => outcome?,
    };
    let OfflineState { tree, zxid: last, configuration, identity, epochs, inconsistency } =
        read_offline_state(&mut reader, rand::random())?;
    if let Some(cause) = inconsistency {
        bail!("{cause}; leave this member out, and use the others");
    }
    let position = Position { current: epochs.current, last };
    Ok((Member { directory, disk: identity.disk, position, maybe_stale: epochs.maybe_stale, configuration }, tree))
}

fn check_peers(one: &Member, other: &Member) -> anyhow::Result<()> {
    let names = format!("{} and {}", one.directory.display(), other.directory.display());
    let (ours, theirs) = (one.configuration.ensemble, other.configuration.ensemble);
    ensure!(ours == theirs, "{names} are of different ensembles, {ours} and {theirs}; give the directories of one");
    ensure!(one.disk != other.disk, "{names} are copies of one member's; give each member's directory once");
    Ok(())
}

/// Why the members are too few, if they are. During a change of membership, both sides count.
fn shortfall(members: &[Member], configuration: &Configuration) -> Option<String> {
    let sides = || std::iter::once(&configuration.members).chain(&configuration.outgoing);
    let holder = |disk: Option<DiskId>| members.iter().find(|member| Some(member.disk) == disk);
    // Writes that a possibly stale member lost are on some other voter. So it counts only if every voter is given, and
    // never if it is the only one.
    let has_every_voter =
        members.len() > 1 && sides().flat_map(voters).all(|(_, disk)| disk.is_none() || holder(disk).is_some());
    sides().find_map(|servers| {
        let (mut counted, mut caveats) = (Vec::new(), String::new());
        for (id, member) in voters(servers).filter_map(|(id, disk)| Some((id, holder(disk)?))) {
            if has_every_voter || !member.maybe_stale {
                counted.push(id);
            } else {
                caveats +=
                    &format!(" (member {id} may have lost writes, and counts only if every other voter is given too)");
            }
        }
        let (needed, all) = (voters(servers).count() / 2 + 1, list(voters(servers).map(|(id, _)| id)));
        (counted.len() < needed).then(|| {
            format!(
                "it takes {needed} of the voters {all} to be current, and these directories are those of {}{caveats}; \
                 add other voters'",
                list(&counted)
            )
        })
    })
}

fn voters(servers: &QuorumServers) -> impl Iterator<Item = (MemberId, Option<DiskId>)> {
    servers.iter().filter(|(_, server)| server.role == Role::Voter).map(|(id, server)| (*id, server.disk))
}

#[cfg(test)]
mod tests {
    use quorate_zab::{Address, EnsembleId, Epoch, QuorumServer};

    use super::*;

    fn servers(ids: &[u8]) -> QuorumServers {
        let address = Address { host: "host".into(), quorum_port: 1, election_port: 2, client: None };
        let server =
            |id: u8| QuorumServer { address: address.clone(), role: Role::Voter, disk: Some(DiskId(id.into())) };
        ids.iter().map(|&id| (MemberId(id.into()), server(id))).collect()
    }

    fn are_enough(current: &[u8], maybe_stale: &[u8], members: QuorumServers, outgoing: Option<QuorumServers>) -> bool {
        let configuration = Arc::new(Configuration {
            ensemble: EnsembleId(1),
            level: quorate_zab::Level::FIRST,
            founded: true,
            version: Zxid(1),
            members,
            outgoing,
            preferred: [].into(),
            request_tag: [].as_slice().into(),
        });
        let member = |id: &u8| Member {
            directory: Path::new("data"),
            disk: DiskId((*id).into()),
            position: Position { current: Epoch(1), last: Zxid(1) },
            maybe_stale: maybe_stale.contains(id),
            configuration: configuration.clone(),
        };
        shortfall(&Vec::from_iter(current.iter().chain(maybe_stale).map(member)), &configuration).is_none()
    }

    #[test]
    fn a_disk_without_a_vote_does_not_make_a_majority() {
        assert!(are_enough(&[1, 3], &[], servers(&[1, 2, 3]), None));
        assert!(!are_enough(&[1, 4], &[], servers(&[1, 2, 3]), None));
    }

    #[test]
    fn a_possibly_stale_member_counts_only_if_every_voter_is_given() {
        assert!(!are_enough(&[1], &[2], servers(&[1, 2, 3]), None));
        assert!(!are_enough(&[], &[1], servers(&[1]), None));
        assert!(are_enough(&[1], &[2, 3], servers(&[1, 2, 3]), None));
    }

    #[test]
    fn a_change_of_membership_takes_a_majority_of_both_sides() {
        assert!(!are_enough(&[4, 5], &[], servers(&[3, 4, 5]), Some(servers(&[1, 2, 3]))));
        assert!(are_enough(&[2, 3, 4], &[], servers(&[3, 4, 5]), Some(servers(&[1, 2, 3]))));
    }
}
