"""Rules that protect a lock holder that reads slowly, and an edit that breaks each."""

from e2e.mutations.rules import before, instead

MUTATIONS = [
    instead(
        "",
        "Old output is sent without a lease",
        "member/src/connection.rs",
        "self.may_send = {};",
        "may_answer || self.dismissed",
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
        "member/src/connection.rs",
        "!self.dismissed && self.backlog.lasts_longer_than(",
        "return false;",
    ),
    instead(
        "",
        "Pings go unread while the socket is full",
        "member/src/connection.rs",
        "_ if blocked && {} => Flow::Listen,",
        "self.may_read_ahead()",
        "false",
    ),
    before(
        "",
        "Making room in a full socket is no sign of life",
        "member/src/connection.rs",
        "// Only a live client makes room in a full socket",
        "if self.is_blocked() { return self.dialogue.consume(bytes); }",
    ),
]
