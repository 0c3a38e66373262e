//! Feature levels: what an ensemble may log and send, and so which releases can take part in it.
//!
//! The level is part of the configuration. It rises by one entry, once every member allows that, and never falls.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::leader::Leader;
use crate::local_member::LocalMember;
use crate::{Body, Configuration, Level, MemberId, Refusal};

impl Level {
    /// What the first release speaks.
    pub const FIRST: Self = Self(1);
    /// The highest that this release speaks.
    pub const HIGHEST: Self = Self(2);
}

/// What a member announces of itself. The first release announces nothing, which reads as the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Levels {
    pub lowest: Level,
    pub highest: Level,
    /// The highest level that it allows the ensemble to move to. An administrator may keep this below `highest`.
    pub allowed: Level,
    /// The level of its latest configuration.
    pub current: Level,
}

impl Default for Levels {
    fn default() -> Self {
        Self { lowest: Level::FIRST, highest: Level::FIRST, allowed: Level::FIRST, current: Level::FIRST }
    }
}

impl Levels {
    pub fn speaks(&self, level: Level) -> bool {
        (self.lowest..=self.highest).contains(&level)
    }
}

impl LocalMember {
    pub fn levels(&self) -> Levels {
        let highest = self.settings.highest_level;
        Levels {
            lowest: Level::FIRST,
            highest,
            allowed: self.settings.allowed_level.min(highest),
            current: self.log.configuration().map_or(Level::FIRST, |configuration| configuration.level),
        }
    }

    /// The highest level that a member allows, if it is reachable.
    pub fn level_allowed_by(&self, member: MemberId) -> Option<Level> {
        let levels = if member == self.id() { self.levels() } else { self.reachable_peer(member)?.levels };
        Some(levels.allowed)
    }

    /// Tracks since when all members have allowed a higher level. Every member does this, so that a change of leader
    /// does not restart the delay.
    pub fn track_raisable_level(&mut self) {
        let Some(configuration) = self.log.configuration() else { return };
        let allows_more = |member: &MemberId| Some(self.level_allowed_by(*member)? > configuration.level);
        let answers: Vec<_> = configuration.members.keys().map(allows_more).collect();
        if answers.contains(&Some(false)) {
            self.raisable_since = None;
        } else if !answers.contains(&None) {
            self.raisable_since.get_or_insert(self.now);
        }
    }
}

impl Leader {
    /// The member that allows the least, and what it allows. Followers that are not in the configuration count too.
    fn least_allowed(&self, local: &LocalMember) -> Result<(Level, MemberId), Refusal> {
        let followers = self.learners.0.values().map(|learner| learner.member);
        let mut members = local.configuration().members.keys().copied().chain(followers);
        members.try_fold((local.levels().allowed, local.id()), |least, member| {
            Ok(least.min((local.level_allowed_by(member).ok_or(Refusal::Unreachable(member))?, member)))
        })
    }

    pub fn raise_level(&mut self, local: &mut LocalMember, level: Level) -> Result<(), Refusal> {
        if level <= local.configuration().level {
            return Ok(());
        }
        self.check_changeable(local)?;
        let (allowed, member) = self.least_allowed(local)?;
        if allowed < level {
            return Err(Refusal::LevelCapped { member, allowed });
        }
        let raised = Configuration { level, ..(**local.configuration()).clone() };
        self.propose(local, Body::Configuration(Arc::new(raised)));
        Ok(())
    }

    pub fn raise_level_if_due(&mut self, local: &mut LocalMember) {
        if local.raisable_since.is_some_and(|since| local.now.since(since) >= local.settings.level_delay_ms)
            && let Ok((allowed, _)) = self.least_allowed(local)
        {
            // A refusal only means that it is too early; the next heartbeat tries again.
            let _ = self.raise_level(local, allowed);
        }
    }
}
