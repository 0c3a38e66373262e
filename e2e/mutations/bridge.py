"""Rules that keep one history during a move from Apache, and an edit that breaks each."""

from e2e.mutations.rules import before, instead

MUTATIONS = [
    before(
        "",
        "The cut-over leads without the `sync`",
        "bridge/src/cut_over.rs",
        "forwarding.sync(link, None);",
        "self.stage = Stage::Proved; return Ok(true);",
    ),
    before(
        "",
        "No marker commits between the stops",
        "bridge/src/cut_over.rs",
        "forwarding.mark(link, now);",
        "self.stage = Stage::AwaitingStop { first: stopped, last_seen: None }; return Ok(true);",
    ),
    instead(
        "",
        "A voter that does not answer counts as stopped",
        "bridge/src/cut_over.rs",
        "Some(Probe::Unreachable) => {},",
        "self.named_stopped.contains(server)",
        "true",
    ),
    instead(
        "",
        "The first voters are not probed again after the last stop",
        "bridge/src/cut_over.rs",
        "&& {} =>",
        "voters.are_still_stopped(first, *mark)",
        "true",
    ),
    instead(
        "",
        "Apache's diff is logged before UPTODATE",
        "bridge/src/upstream.rs",
        "held.push_back({});",
        "transaction",
        "let early = decode(&transaction, settings)?;"
        " if self.advance_to(early.zxid)? { append(early, log); } return Ok(Stepped::Busy)",
    ),
    instead(
        "",
        "A report is confirmed by `sync` outside a cut-over",
        "bridge/src/bridge.rs",
        "let by_sync = {};",
        "confirmation == Confirmation::BySync",
        "true",
    ),
    instead(
        "",
        "A follower's repeated forward goes to Apache again",
        "member/src/member/leader/bridged.rs",
        "last.owner == owner && {})",
        "last.sequence >= origin.sequence",
        "false",
    ),
    instead(
        "",
        "Connections stay open when the link to Apache is lost",
        "member/src/member/bridge.rs",
        "self.clients.abort_where(|_| {});",
        "true",
        "false",
    ),
    before(
        "",
        "The epoch is not raised above Apache's",
        "member/src/member/bridge.rs",
        "self.zab.set_first_epoch(first_epoch);",
        "return;",
    ),
    instead(
        "",
        "The bridge's voters acknowledge past the `reconfig`",
        "bridge/src/voters.rs",
        "Event::Proposed(bytes) if {} => {",
        "!self.has_seen_fence",
        "true",
    ),
    instead(
        "",
        "A resumed session is not revalidated with Apache",
        "bridge/src/forwarding.rs",
        "Forward::Resume { owner, session, timeout_ms, .. } => {\n                {};",
        "self.owners.insert(session, owner)",
        "self.owners.insert(session, owner); let cxid = self.send_marker(link);"
        " let purpose = Purpose::Resume { owner, is_valid: Some(true) };"
        " return self.pending.push_back("
        "Pending { ticket: Some(ticket), session, sent_at: now, cxid, purpose })",
    ),
    before(
        "",
        "Apache is not told which sessions are alive",
        "bridge/src/bridge.rs",
        "link.touch(sessions);",
        "return self.held_reports.push(Report { owner, id });",
    ),
    instead(
        "",
        "A delete over a fuzzy snapshot leaves the parent's pzxid",
        "tree/src/bridge/loading.rs",
        "tree.store.stamp_parent(parent, {}, created);",
        "pzxid.max(zxid)",
        "pzxid",
    ),
]
