//! The followers by which Apache is reconfigured out of its own quorum.
//!
//! They attach with no vote. A `reconfig` then lists them alone, and they acknowledge it and nothing after it. So it is
//! the last transaction that Apache can commit, however often its members are restarted.

use std::collections::VecDeque;

use quorate_tree::Zxid;
use quorate_zab::Time;

use crate::forwarding::OWN_SESSION;
use crate::upstream::{Connection, Failure, decode};
use crate::{Effect, Event, OBSERVER_ID, Settings};

/// Apache wants two voters, unless `standaloneEnabled=false`.
pub(crate) const IDS: [i64; 2] = [OBSERVER_ID + 1, OBSERVER_ID + 2];

/// The old members dial their successors until they are stopped, so these are addresses where nobody answers.
pub(crate) fn members() -> String {
    format!("server.{}=127.0.0.1:1:2:participant,server.{}=127.0.0.1:3:4:participant", IDS[0], IDS[1])
}

pub(crate) struct Voter {
    pub connection: Connection,
    pub is_synchronised: bool,
    /// The first packet must acknowledge NEWLEADER, so these wait for it.
    unacknowledged: Option<Vec<Zxid>>,
    has_seen_fence: bool,
}

impl Voter {
    pub fn new(connection: Connection) -> Self {
        Self { connection, is_synchronised: false, unacknowledged: Some(Vec::new()), has_seen_fence: false }
    }

    /// Apache drops a follower that leaves a proposal unacknowledged. Before the `reconfig`, no acknowledgement counts.
    pub fn advance(&mut self, now: Time, settings: &Settings, effects: &mut VecDeque<Effect>) -> Result<(), Failure> {
        while let Some(event) = self.connection.poll(now, settings, effects)? {
            let link = &mut self.connection.link;
            match event {
                Event::Proposed(bytes) if !self.has_seen_fence => {
                    let proposal = decode(&bytes, settings)?;
                    match &mut self.unacknowledged {
                        Some(earlier) => earlier.push(proposal.zxid),
                        None => {
                            link.acknowledge(proposal.zxid);
                            self.has_seen_fence = proposal.is_reconfig && proposal.txn.session == OWN_SESSION;
                        }
                    }
                }
                Event::NewLeader(_) => {
                    self.unacknowledged.take().into_iter().flatten().for_each(|zxid| link.acknowledge(zxid))
                }
                Event::UpToDate => self.is_synchronised = true,
                _ => {}
            }
        }
        Ok(())
    }
}
