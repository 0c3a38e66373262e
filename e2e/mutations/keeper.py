"""Rules of ClickHouse Keeper's extensions, and an edit that breaks each."""

from e2e.mutations.rules import instead

MUTATIONS = [
    instead(
        "",
        "Keeper's extensions are advertised at the first level",
        "member/src/keeper.rs",
        "match {} {",
        "applied.level >= LEVEL",
        "true",
    ),
    instead(
        "",
        "A recursive remove has no bound on its work",
        "tree/src/plan/mod.rs",
        "self.overlay.removal_budget = {};",
        "work",
        "usize::MAX",
    ),
    instead(
        "",
        "A recursive remove ignores its limit",
        "tree/src/plan/keeper.rs",
        "self.subtree(top, node, {})",
        "limit",
        "usize::MAX",
    ),
    instead(
        "",
        "A recursive remove misses the children that are still in flight",
        "tree/src/plan/overlay.rs",
        "take_while(move |(_, path)| {})",
        "path::parent(path) == Some(parent)",
        "false",
    ),
    instead(
        "",
        "Keeper's multi-read sets no watch",
        "member/src/reads.rs",
        "let result = {};",
        "self.set_watch(read, result, now)",
        "result",
    ),
]
