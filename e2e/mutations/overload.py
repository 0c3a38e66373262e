"""Rules that keep a member serving under slow disks and load, and an edit that breaks each."""

from e2e.mutations.rules import before, instead

DISKS = [
    instead(
        "",
        "A committed entry waits for the member's own disk",
        "zab/src/log.rs",
        "let deliverable = if {} {",
        "self.cached_bytes < cache_bytes + backlog_bytes",
        "false",
    ),
    before(
        "",
        "A lease waits for the disks",
        "member/src/member/lease.rs",
        "let Some(confirmed) = self.zab.confirmed_barrier()",
        "return;",
    ),
    before(
        "",
        "A member whose disk has hung takes part in elections",
        "zab/src/node.rs",
        "let is_sound = |voter, disk|",
        "return false;",
    ),
    instead(
        "",
        "Free space drives no purge",
        "storage/src/space.rs",
        "if {} && space.available",
        "space.size > 0",
        "false",
    ),
    instead(
        "",
        "Free space drives no snapshot",
        "member/src/member/snapshots.rs",
        "self.snapshots.hastened = {};",
        "!self.snapshots.writing",
        "false",
    ),
    instead(
        "",
        "A full member frees no space when it starts",
        "storage/src/recovery.rs",
        "{};",
        "archive.make_room(0)?",
        "Default::default()",
    ),
    instead(
        "",
        "No room is set aside for one more snapshot",
        "storage/src/space.rs",
        "if {} {",
        "layout.spare_bytes > 0",
        "false",
    ),
]

MEMORY = [
    instead(
        "",
        "The tree has no ceiling",
        "tree/src/plan/mod.rs",
        "growth.ceiling = {};",
        "bytes",
        "usize::MAX",
    ),
    instead(
        "",
        "The leader knows only its own ceiling",
        "member/src/member/rationing.rs",
        "self.zab.set_tree_ceiling({});",
        "own",
        "u64::MAX",
    ),
    before(
        "",
        "The tree takes back nothing that it has lent",
        "member/src/memory.rs",
        "self.tree.saturating_sub(borrowed)",
        "return self.tree;",
    ),
    before(
        "",
        "Watches are not rationed",
        "member/src/watches.rs",
        "self.bytes < limit / 2 ||",
        "return true;",
    ),
    before(
        "",
        "Sessions are not rationed",
        "member/src/member/rationing.rs",
        "// A tree that is too large for its members",
        "return true;",
    ),
    instead(
        "",
        "Large requests and replies do not wait for memory",
        "member/src/shared.rs",
        "Buffers::new({})",
        "shares.buffers",
        "usize::MAX",
    ),
    instead(
        "",
        "Input that waits for memory stands in its own way",
        "member/src/buffers.rs",
        "let waiting = if {} {",
        "std::mem::take(&mut self.was_refused)",
        "false",
    ),
    before(
        "",
        "A closed connection's writes stay charged for good",
        "member/src/member/clients.rs",
        "let Some(loads) = self.orphans.get_mut(&id)",
        "return;",
    ),
]

TURNS = [
    before(
        "",
        "A large session closes in one entry",
        "member/src/member/closing.rs",
        "if level < LEVEL ||",
        "return None;",
    ),
    before(
        "",
        "A new leader forgets a session that is closing",
        "member/src/member/closing.rs",
        "if !self.sessions.contains(&session) {",
        "return;",
    ),
    instead(
        "",
        "A new leader takes all sessions over at once",
        "member/src/member/leader.rs",
        "ids.by_ref().take({})",
        "settings.items_per_turn()",
        "usize::MAX",
    ),
    instead(
        "",
        "A change after a snapshot copies all sessions",
        "tree/src/session.rs",
        "{}",
        "id.0 >> SHARD_SHIFT",
        "0",
    ),
    instead(
        "",
        "A closed connection's watches go at once",
        "member/src/watches.rs",
        "for _ in 0..{} {",
        "limit",
        "usize::MAX",
    ),
    instead(
        "",
        "A sweep finds all containers at once",
        "member/src/member/sweeping.rs",
        "self.allowance.min({})",
        "settings.items_per_turn()",
        "usize::MAX",
    ),
    instead(
        "",
        "A backlog is applied in one turn",
        "member/src/member/apply.rs",
        "&& {}\n",
        "!budget.is_spent()",
        "true",
    ),
]

MUTATIONS = [*DISKS, *MEMORY, *TURNS]
