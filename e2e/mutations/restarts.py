"""Rules that keep a restart in place from being noticed, and an edit that breaks each."""

from e2e.mutations.rules import before, instead

MUTATIONS = [
    instead(
        "",
        "Entries that a successor applies again fire watches",
        "member/src/member/apply.rs",
        "|event: Event<'_>| match {} {",
        "is_repeated",
        "false",
    ),
    before(
        "",
        "A successor does not restore the watches",
        "member/src/connection/restart.rs",
        "watches.add(&handle, session.id, &path, kind);",
        "continue;",
    ),
    instead(
        "",
        "A frozen connection's output is dropped",
        "member/src/connection/restart.rs",
        "output: {},",
        "state.output.take_unsent().into()",
        "Bytes::new()",
    ),
    before(
        "",
        "A resumed connection has a lease at once",
        "member/src/member/restart.rs",
        "if self.clients.resume(handle.clone(), session, now)",
        "handle.extend_lease(session.resume_by);"
        " self.shared.lease_until.fetch_max(session.resume_by.0, Relaxed);",
    ),
    instead(
        "",
        "The keeper may hold a socket for its session's whole timeout",
        "member/src/member/restart.rs",
        "let resume_by = {};",
        "(paused_at + third_ms).min(Time(self.close_at.0.saturating_sub(third_ms)))",
        "self.close_at",
    ),
]
