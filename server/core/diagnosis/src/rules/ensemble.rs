//! The members as a whole.

use super::{Results, Rule, serving};
use crate::{Facts, Member, Sample, Severity, Source, Unexamined};

const EVEN_VOTERS: Rule = Rule {
    id: "even-voters",
    summary: "The number of voters is even",
    consequence: "The ensemble survives no more losses than it would with one voter fewer, and an even split stops it.",
    fix: "Add a voter, or make one an observer.",
};
const NOT_SERVING: Rule = Rule {
    id: "not-serving",
    summary: "Members run but serve nobody",
    consequence: "They have no leader. If that is so of a majority, the ensemble is down.",
    fix: "Start the members that are stopped, and check that all reach each other's quorum and election ports.",
};
const MISSING_VOTER: Rule = Rule {
    id: "missing-voter",
    summary: "Voters are not following the leader",
    consequence: "The ensemble survives fewer losses than it was built to, and perhaps none.",
    fix: "Start or replace them before anything else is restarted.",
};
const LAGGING_FOLLOWER: Rule = Rule {
    id: "lagging-follower",
    summary: "Followers lag behind the leader",
    consequence: "Their clients read stale data, and writes will wait for them if another voter fails.",
    fix: "Check their disk, processor and link to the leader, and move whatever competes for those.",
};

pub fn check(facts: &Facts, results: &mut Results) {
    let down = facts.members.iter().filter(|member| member.is_down);
    results.add(&NOT_SERVING, Severity::Serious, down.map(|member| member.name.clone()));

    let Some(voters) = voters(facts) else {
        let why = "neither /zookeeper/config nor mntr could be read";
        return [EVEN_VOTERS, MISSING_VOTER, LAGGING_FOLLOWER].iter().for_each(|rule| results.skip(rule, why));
    };
    if voters > 0 && voters % 2 == 0 {
        results.add(&EVEN_VOTERS, Severity::Warning, [format!("{voters} voters")]);
    }
    if facts.roles().map_or(voters, |roles| roles.len()) <= 1 {
        return;
    }
    let Some(leader) = serving(facts).find(|member| member.samples.last().is_some_and(|sample| sample.leads)) else {
        let why = "the leader was not among the members that answered";
        return [MISSING_VOTER, LAGGING_FOLLOWER].iter().for_each(|rule| results.skip(rule, why));
    };
    match leader.metric("synced_followers").map(|followers| followers as usize + 1) {
        Some(present) if present < voters => {
            let line = format!("{} leads, with {present} of {voters} voters present", leader.name);
            results.add(&MISSING_VOTER, Severity::Serious, [line]);
        }
        Some(_) => {}
        None => results.skip(&MISSING_VOTER, &super::why_missing(leader, Source::Metrics)),
    }
    results.add(&LAGGING_FOLLOWER, Severity::Warning, lagging(facts, leader));
}

/// 0 for a standalone server.
fn voters(facts: &Facts) -> Option<usize> {
    let listed = facts.roles().map(|roles| roles.iter().filter(|role| **role != "observer").count());
    listed.or_else(|| Some(serving(facts).find_map(|member| member.metric("quorum_size"))? as usize))
}

pub fn unreached(facts: &Facts) -> Option<Unexamined> {
    let (all, reached) = (facts.roles()?.len(), facts.members.len());
    (reached < all).then(|| {
        let what = format!("the clients and hosts of {} of the {all} members", all - reached);
        Unexamined::new(what, "each member knows only its own; give every member's address to --server")
    })
}

fn lagging(facts: &Facts, leader: &Member) -> Vec<String> {
    // quorate's leader knows what each follower has logged, even one that does not answer the doctor.
    let names = leader.samples.last().into_iter().flat_map(|sample| sample.metrics.keys());
    let known: Vec<_> =
        names.filter_map(|name| Some((name, name.strip_prefix("quorate_follower_lag_entries_")?))).collect();
    let reported = known.iter().map(|(name, id)| {
        let position = |sample: &Sample| Some((sample.at_ms, sample.zxid.saturating_sub(sample.metric(name)? as u64)));
        (format!("member {id}"), leader.samples.iter().filter_map(position).collect::<Vec<_>>())
    });
    let asked = serving(facts).filter(|member| !std::ptr::eq(*member, leader));
    let asked = asked.filter(|member| !known.iter().any(|(_, id)| member.samples[0].id == id.parse().ok()));
    let asked = asked
        .map(|member| (member.name.clone(), member.samples.iter().map(|sample| (sample.at_ms, sample.zxid)).collect()));
    let line = |(name, positions): (String, Vec<_>)| Some(format!("{name} {}", lag(leader, &positions)?));
    reported.chain(asked).filter_map(line).collect()
}

/// Members are never asked at quite the same instant, so a follower lags only if, at its last three samples, it lacked
/// what the leader had a second earlier.
fn lag(leader: &Member, positions: &[(u64, u64)]) -> Option<String> {
    let missing_zxid = |&(at_ms, zxid): &(u64, u64)| {
        let earlier = leader.samples.iter().rev().find(|sample| sample.at_ms + 1000 <= at_ms)?;
        // Apache's leader reports an epoch's opening zxid, which a follower does not until the first write.
        (earlier.zxid > zxid && earlier.zxid as u32 != 0).then_some(earlier.zxid)
    };
    let recent = positions.last_chunk::<3>()?;
    let [Some(_), Some(_), Some(ahead)] = recent.each_ref().map(missing_zxid) else { return None };
    Some(format!("is at zxid {:#x}, and the leader had {ahead:#x} more than a second before", recent[2].1))
}
