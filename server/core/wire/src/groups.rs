//! ZooKeeper's hierarchical quorums: the `group.N` and `weight.N` lines beside a membership's server lines.
//!
//! A set of voters is a quorum there if it has more than half of the weight in more than half of the groups. Many such
//! configurations are only a long way to write a plain majority.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default)]
pub struct Groups {
    group_of: BTreeMap<u64, u64>,
    weights: BTreeMap<u64, u32>,
}

/// Whether a line with this key belongs to [`Groups`].
pub fn is_key(key: &str) -> bool {
    key.starts_with("group.") || key.starts_with("weight.")
}

/// Whether the lines of a membership's text, such as that of `/zookeeper/config`, leave its quorums a plain majority.
pub fn leave_a_majority<'a>(lines: impl Iterator<Item = &'a str>, voters: &BTreeSet<u64>) -> bool {
    let mut groups = Groups::default();
    let mut lines = lines.filter(|line| is_key(line));
    lines.all(|line| line.split_once('=').is_some_and(|(key, value)| groups.add(key, value).is_ok()))
        && groups.is_majority_of(voters)
}

impl Groups {
    /// The error says what to write instead.
    pub fn add(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        let (kind, number) = key.split_once('.').unwrap_or_default();
        let number = number.trim().parse().map_err(|_| "a number after the dot")?;
        if kind == "weight" {
            self.weights.insert(number, value.trim().parse().map_err(|_| "a whole number, such as 1")?);
            return Ok(());
        }
        for member in value.split_terminator(':') {
            let member = member.trim().parse().map_err(|_| "member ids with colons between, such as 1:2:3")?;
            if self.group_of.insert(member, number).is_some() {
                return Err("each member in only one group");
            }
        }
        Ok(())
    }

    /// Whether the quorums are exactly the sets of more than half of these voters.
    pub fn is_majority_of(&self, voters: &BTreeSet<u64>) -> bool {
        if self.group_of.is_empty() && self.weights.is_empty() {
            return true;
        }
        let mut groups = BTreeMap::<u64, Group>::new();
        for member in voters.iter().chain(self.group_of.keys()).collect::<BTreeSet<_>>() {
            let Some(&number) = self.group_of.get(member).or(self.group_of.is_empty().then_some(&0)) else {
                return false;
            };
            let (group, weight) = (groups.entry(number).or_default(), self.weights.get(member).copied().unwrap_or(1));
            group.total += u64::from(weight);
            group.voters.extend(voters.contains(member).then_some(u64::from(weight)));
        }
        groups.retain(|_, group| group.total > 0);
        groups.values_mut().for_each(|group| group.voters.sort_unstable_by(|left, right| right.cmp(left)));

        let cheapest = |count: usize, cost: fn(&Group) -> Option<usize>| {
            let mut costs: Vec<_> = groups.values().filter_map(cost).collect();
            costs.sort_unstable();
            costs.get(..count).map(|costs| costs.iter().sum())
        };
        // No smaller set is a quorum, and no fewer failures leave none.
        cheapest(groups.len() / 2 + 1, Group::fewest_to_win) == Some(voters.len() / 2 + 1)
            && cheapest(groups.len().div_ceil(2), Group::fewest_to_block) == Some(voters.len().div_ceil(2))
    }
}

#[derive(Default)]
struct Group {
    /// The weights of its voters, heaviest first.
    voters: Vec<u64>,
    /// Members that cannot vote count here too.
    total: u64,
}

impl Group {
    fn fewest_to_win(&self) -> Option<usize> {
        self.fewest_weighing(self.total / 2 + 1)
    }

    fn fewest_to_block(&self) -> Option<usize> {
        self.fewest_weighing(self.voters.iter().sum::<u64>().saturating_sub(self.total / 2))
    }

    fn fewest_weighing(&self, wanted: u64) -> Option<usize> {
        let sums = self.voters.iter().scan(0, |sum, weight| {
            *sum += weight;
            Some(*sum)
        });
        std::iter::once(0).chain(sums).position(|sum| sum >= wanted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_majority(voters: u64, lines: &str) -> bool {
        leave_a_majority(lines.split(' '), &(1..=voters).collect())
    }

    #[test]
    fn the_usual_ways_to_write_a_majority_are_recognised() {
        assert!(is_majority(1, "group.1=1 weight.1=1"));
        assert!(is_majority(3, "group.7=1:2:3 weight.1=5 weight.2=5 weight.3=5"));
        assert!(is_majority(3, "group.1=1 group.2=2 group.3=3 weight.1=9"));
        assert!(is_majority(3, "group.1=1:2:3:4 weight.4=0"));
        assert!(is_majority(3, "version=0"));
    }

    #[test]
    fn other_quorums_and_bad_lines_are_not() {
        assert!(!is_majority(9, "group.1=1:2:3 group.2=4:5:6 group.3=7:8:9"));
        for lines in ["weight.1=2", "group.1=1:2", "group.1=1:2:3:4", "group.1=1:2:3 group.2=3", "group.x=1:2:3"] {
            assert!(!is_majority(3, lines), "{lines}");
        }
        for lines in ["weight.1=0", "weight.1=-1", "group.1", "group.1=a"] {
            assert!(!is_majority(1, lines), "{lines}");
        }
    }

    #[test]
    fn it_agrees_with_trying_every_set_of_voters() {
        for count in 1..=5 {
            for choice in 0..9_u64.pow(count) {
                let digit = |member: u32| choice / 9_u64.pow(member) % 9;
                let (group, weight) = (|member| digit(member) / 3, |member| digit(member) % 3);
                let weigh = |number, set: u32| -> u64 {
                    (0..count).filter(|member| set >> member & 1 == 1 && group(*member) == number).map(weight).sum()
                };
                let is_quorum = |set| {
                    let won = (0..3).filter(|number| 2 * weigh(*number, set) > weigh(*number, !0)).count();
                    2 * won > (0..3).filter(|number| weigh(*number, !0) > 0).count()
                };
                let groups = Groups {
                    group_of: (0..count).map(|member| (member.into(), group(member))).collect(),
                    weights: (0..count).map(|member| (member.into(), weight(member) as u32)).collect(),
                };
                let expected = (0..1 << count).all(|set: u32| is_quorum(set) == (2 * set.count_ones() > count));
                assert_eq!(groups.is_majority_of(&(0..count.into()).collect()), expected, "{groups:?}");
            }
        }
    }
}
