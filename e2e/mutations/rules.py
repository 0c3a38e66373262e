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
        "zab/src/local_member.rs",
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
        "local.epochs",
        "crate::Epochs { current: crate::Epoch(0), ..local.epochs }",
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
        "zab/src/local_member.rs",
        "current: self.epochs.current, last: {} }",
        "self.log.last()",
        "self.log.delivered()",
    ),
    before(
        "3023, 3911, 4646",
        "A proposal is acknowledged before the fsync",
        "zab/src/follower.rs",
        "self.handle_commit(local, committed)?;",
        "if let Stage::Receiving { acked, .. } = &mut self.stage { *acked = local.log.last(); }"
        " local.send(self.stream, Message::Ack(local.log.last()));",
    ),
    before(
        "3023, 3911, 4646",
        "NEWLEADER is acknowledged before the epoch is durable",
        "zab/src/synchronisation.rs",
        "*self = Self::Saving(local.write(",
        "local.write(Write::SaveEpochs(local.epochs)); *self = Self::Done; return true;",
    ),
    before(
        "4643, 4785",
        "The current epoch is stored before the history",
        "zab/src/synchronisation.rs",
        "if through < local.log.last() {",
        "local.epochs.current = local.epochs.accepted;"
        " local.write(Write::SaveEpochs(local.epochs));",
    ),
    instead(
        "4394, 4685",
        "Acknowledgements count before NEWLEADER's",
        "zab/src/learner.rs",
        "{}.map(|replication| replication.acked)",
        "self.synchronised_at().and(self.replication())",
        "self.replication()",
    ),
    instead(
        "4394, 4685",
        "A commit covers all that has been received",
        "zab/src/broadcast.rs",
        "local.log.commit({});",
        "zxid",
        "local.log.last()",
    ),
    before(
        "4712",
        "A disk completion marks later writes as durable too",
        "zab/src/pending_writes.rs",
        "self.completed = self.completed.max(write_id);",
        "self.durable = self.written; self.appends.clear();",
    ),
    before(
        "2418, 4925",
        "An earlier zxid is taken for a predecessor",
        "zab/src/synchronisation.rs",
        "let method = if shared == history.position.last {",
        "let last = history.position.last;"
        " if comparable && last < log.last() { return Ok((SyncMethod::Diff, last)); }",
    ),
    before(
        "3104, 3642",
        "A received snapshot replaces the log before it is whole",
        "storage/src/store.rs",
        "self.staged = Some((self.create_staged()?, 0));",
        "let start = self.handle.0.catalog.lock().snapshots.last().copied().unwrap_or_default();"
        " self.truncate(start)?;",
    ),
    instead(
        "1277",
        "The counter runs past its limit",
        "zab/src/broadcast.rs",
        "local.log.last().counter() < {}",
        "local.settings.last_counter",
        "u32::MAX",
    ),
    instead(
        "3496",
        "An entry's size is not limited",
        "member/src/connection/state.rs",
        "let limit = {};",
        "shared.settings.max_request_bytes",
        "usize::MAX",
    ),
    instead(
        "1675",
        "`sync` is answered without a quorum round",
        "zab/src/read_barrier.rs",
        "if !{} {",
        "local.configuration().is_quorum(answered)",
        "true",
    ),
    instead(
        "261",
        "A wiped member votes",
        "zab/src/election.rs",
        "supporter(member).filter(|(its, _)| {})",
        "*its == disk",
        "true",
    ),
    before(
        "1699",
        "The new members' quorum is enough during a change",
        "zab/src/configuration.rs",
        "self.server_sets().map(|servers| majority_value(servers, &value))",
        "return majority_value(&self.members, &value);",
    ),
]
