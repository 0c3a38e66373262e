//! What a member counts, for the four-letter words and the metrics.

/// The least, greatest, latest and total of some measurement. All are zero until the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub count: u64,
    pub sum: u64,
    pub min: u64,
    pub max: u64,
    pub last: u64,
}

impl Summary {
    pub fn mean(&self) -> f64 {
        self.sum as f64 / self.count.max(1) as f64
    }

    pub fn merge(&mut self, later: Self) {
        if later.count > 0 {
            self.min = if self.count == 0 { later.min } else { self.min.min(later.min) };
            self.max = self.max.max(later.max);
            self.count += later.count;
            self.sum += later.sum;
            self.last = later.last;
        }
    }

    pub(crate) fn record(&mut self, value: u64) {
        self.merge(Self { count: 1, sum: value, min: value, max: value, last: value });
    }
}

/// What passed between the member and one client, or all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub packets_received: u64,
    pub bytes_received: u64,
    /// Requests for a node's children.
    pub listings: u64,
    /// Pings that were answered. They count as reads too.
    pub pings: u64,
    /// The sum of the times for which requests had arrived and were not taken, as under a rate limit. It is
    /// counted only during a [`Recording`](crate::Recording).
    pub held_ms: u64,
    /// The size of each reply and event; its count is the packets sent.
    pub packet_sizes: Summary,
    /// From taking a request to having its reply, for those that this member answers alone.
    pub read_latency_ms: Summary,
    /// The same for those that need the leader.
    pub update_latency_ms: Summary,
}

impl Traffic {
    pub fn packets_sent(&self) -> u64 {
        self.packet_sizes.count
    }

    pub fn latency_ms(&self) -> Summary {
        let mut all = self.read_latency_ms;
        all.merge(self.update_latency_ms);
        all
    }

    pub(crate) fn merge(&mut self, later: &Self) {
        self.packets_received += later.packets_received;
        self.bytes_received += later.bytes_received;
        self.listings += later.listings;
        self.pings += later.pings;
        self.held_ms += later.held_ms;
        self.packet_sizes.merge(later.packet_sizes);
        self.read_latency_ms.merge(later.read_latency_ms);
        self.update_latency_ms.merge(later.update_latency_ms);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.packets_received == 0 && self.packets_sent() == 0
    }
}

/// Counts since the member was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub connections_accepted: u64,
    /// Over `maxCnxns` or `maxClientCnxns`, or for lack of memory.
    pub connections_rejected: u64,
    /// Ended by their clients or by the network, while their sessions went on.
    pub connections_dropped: u64,
    /// Closed for not reading what was sent to them.
    pub connections_overflowed: u64,
    /// For lack of memory.
    pub watches_refused: u64,
    /// By this member, as leader, because the tree is at its ceiling.
    pub growth_refused: u64,
    /// Bulk requests that waited, for the sake of other tenants.
    pub requests_paced: u64,
    pub authentication_failures: u64,
    pub sessions_opened: u64,
    pub sessions_resumed: u64,
    /// Requests to resume a session that this member, as leader, judged for another member.
    pub sessions_revalidated: u64,
    /// By this member, as leader.
    pub sessions_expired: u64,
    /// The size of each entry that this member proposed.
    pub proposal_sizes: Summary,
    /// Entries applied, apart from those replayed at the start.
    pub commits: u64,
    /// Requests forwarded again after a change of leader.
    pub forwards_repeated: u64,
    /// How often this member has given up a role and looked for a leader.
    pub elections: u64,
    /// From entering each election until it had a winner.
    pub election_ms: Summary,
    /// From then until this member, as a follower, had caught up.
    pub follower_sync_ms: Summary,
    /// From each loss of a leader until caught up with the next.
    pub leaderless_ms: Summary,
    /// Followers that this member, as leader, synchronised by each method.
    pub diffs: u64,
    pub truncs: u64,
    pub snaps: u64,
    /// For each change that had watchers, how many; by kind of event.
    pub created_watchers: Summary,
    pub deleted_watchers: Summary,
    pub changed_watchers: Summary,
    pub children_watchers: Summary,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_summary_does_not_drag_the_minimum_to_zero() {
        let mut summary = Summary::default();
        summary.record(7);
        summary.merge(Summary::default());
        summary.record(3);
        assert_eq!(summary, Summary { count: 2, sum: 10, min: 3, max: 7, last: 3 });
    }
}
