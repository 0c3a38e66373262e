"""Rules that protect a holder that reads slowly or pings late, and an edit that breaks each."""

from e2e.mutations.rules import before, instead

MUTATIONS = [
    instead(
        "",
        "Old output is sent without a lease",
        "member/src/connection/mod.rs",
        "self.may_send = {} &&",
        "may_answer",
        "true",
    ),
    instead(
        "",
        "A client that is behind is closed as late as any other",
        "member/src/member/clients.rs",
        "let notice_ms = if {} {",
        "is_behind",
        "false",
    ),
    before(
        "",
        "A client that is behind is closed, not reset",
        "member/src/connection/mod.rs",
        "!self.session_ended && self.backlog.lasts_longer_than(",
        "return false;",
    ),
    instead(
        "",
        "Pings go unread while the socket is full",
        "member/src/connection/mod.rs",
        "_ if blocked && {} => Flow::ReadWhileSending,",
        "self.may_read_ahead()",
        "false",
    ),
    instead(
        "",
        "Reading from a full socket does not keep the session alive",
        "member/src/connection/mod.rs",
        "if {} {\n            self.shared.touch(",
        "self.is_blocked()",
        "false",
    ),
    instead(
        "",
        "An event waits for its client's late ping",
        "member/src/member/clients.rs",
        "if is_waiting || {} {",
        "client.needs_lease_until_ping(now, &self.shared.settings)",
        "false",
    ),
    instead(
        "",
        "Events renew a silent client's session for ever",
        "member/src/silence.rs",
        "(third_ms..{}).contains(",
        "third_ms + lease_ms",
        "u64::MAX",
    ),
    instead(
        "",
        "A client that may ping late is sent events without a renewal",
        "member/src/settings.rs",
        "u64::from(timeout_ms.unsigned_abs()) / {} + self.slack_ms() / 2",
        "3",
        "1",
    ),
]
