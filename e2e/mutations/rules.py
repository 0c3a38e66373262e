"""Rules that Apache ZooKeeper learned from its bugs, and an edit that breaks each in quorate.

In an edit, BROKEN stands for a test of whether this is the rule being broken.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mutation:
    bugs: str
    fault: str
    file: str
    old: str
    new: str


def before(bugs: str, fault: str, file: str, anchor: str, statements: str) -> Mutation:
    return Mutation(bugs, fault, file, anchor, f"if BROKEN {{ {statements} }}\n{anchor}")


def instead(bugs: str, fault: str, file: str, context: str, old: str, new: str) -> Mutation:
    """Replaces the expression `old`, which stands at the `{}` of `context`."""
    swapped = f"(if BROKEN {{ {new} }} else {{ {old} }})"
    return Mutation(bugs, fault, file, context.replace("{}", old), context.replace("{}", swapped))


MUTATIONS = [
    before(
        "335, 1653, 2307",
        "The accepted epoch is not stored",
        "zab/src/node.rs",
        "self.epochs.accepted = epoch;",
        "let old = self.epochs; self.epochs.accepted = epoch;"
        " self.epochs.accepted_from = Some(leader);"
        " return self.write(Write::SaveEpochs(Epochs { accepted: old.current, ..old }));",
    ),
    instead(
        "335, 1653, 2307",
        "The current epoch is not stored",
        "zab/src/synchronisation.rs",
        "Write::SaveEpochs({})",
        "node.epochs",
        "crate::Epochs { current: crate::Epoch(0), ..node.epochs }",
    ),
    instead(
        "1549, 4882",
        "A restart applies the whole log",
        "member/src/replay.rs",
        "replay.apply_through({})",
        "batch.committed",
        "replay.log.last()",
    ),
    instead(
        "1549, 4882",
        "A snapshot is stored before the log is durable through it",
        "member/src/member/snapshots.rs",
        "waiting.take_if(|snapshot| {})",
        "snapshot.checkpoint.zxid <= durable",
        "true",
    ),
    instead(
        "2355, 2845",
        "A member's position comes from its tree",
        "zab/src/node.rs",
        "current: self.epochs.current, last: {} }",
        "self.log.last()",
        "self.log.delivered()",
    ),
    before(
        "3023, 3911, 4646",
        "A proposal is acknowledged before the fsync",
        "zab/src/follower.rs",
        "self.handle_commit(node, committed)?;",
        "if let Stage::Receiving { acked, .. } = &mut self.stage { *acked = node.log.last(); }"
        " node.send(self.stream, Message::Ack(node.log.last()));",
    ),
    before(
        "3023, 3911, 4646",
        "NEWLEADER is acknowledged before the epoch is durable",
        "zab/src/synchronisation.rs",
        "*self = Self::Saving(node.write(",
        "node.write(Write::SaveEpochs(node.epochs)); *self = Self::Done; return true;",
    ),
    before(
        "4643, 4785",
        "The current epoch is stored before the history",
        "zab/src/synchronisation.rs",
        "if through < node.log.last() {",
        "node.epochs.current = node.epochs.accepted; node.write(Write::SaveEpochs(node.epochs));",
    ),
    instead(
        "4394, 4685",
        "Acknowledgements count before NEWLEADER's",
        "zab/src/learner.rs",
        "{}.map(|feed| feed.acked)",
        "self.synchronised_at().and(self.feed())",
        "self.feed()",
    ),
    instead(
        "4394, 4685",
        "A commit covers all that has been received",
        "zab/src/broadcast.rs",
        "node.log.commit({});",
        "zxid",
        "node.log.last()",
    ),
    before(
        "4712",
        "A disk completion vouches for later writes too",
        "zab/src/journal.rs",
        "self.completed = self.completed.max(ticket);",
        "self.durable = self.written; self.appends.clear();",
    ),
    before(
        "2418, 4925",
        "An earlier zxid is taken for a predecessor",
        "zab/src/synchronisation.rs",
        "let method = if shared == history.position.last {",
        "let last = history.position.last;"
        " if comparable && last < log.last() { return Ok((Method::Diff, last)); }",
    ),
    before(
        "3104, 3642",
        "A received snapshot replaces the log before it is whole",
        "storage/src/store.rs",
        "self.staged = Some((self.create_staged()?, 0));",
        "let start = self.archive.0.catalog.lock().snapshots.last().copied().unwrap_or_default();"
        " self.truncate(start)?;",
    ),
    instead(
        "1277",
        "The counter runs past its limit",
        "zab/src/broadcast.rs",
        "node.log.last().counter() < {}",
        "node.settings.last_counter",
        "u32::MAX",
    ),
    instead(
        "3496",
        "An entry's size is not limited",
        "member/src/connection/dialogue.rs",
        "let limit = {};",
        "shared.settings.max_request_bytes",
        "usize::MAX",
    ),
    instead(
        "1675",
        "`sync` is answered without a quorum round",
        "zab/src/barrier.rs",
        "if !{} {",
        "node.configuration().is_quorum(answered)",
        "true",
    ),
    instead(
        "261",
        "A wiped member votes",
        "zab/src/election.rs",
        "backing(member).filter(|(backer, _)| {})",
        "*backer == disk",
        "true",
    ),
    before(
        "1699",
        "The new members' quorum is enough during a change",
        "zab/src/configuration.rs",
        "self.sides().map(|seats| reached_by_majority(seats, &value))",
        "return reached_by_majority(&self.members, &value);",
    ),
]
