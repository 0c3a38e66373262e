// The list of sessions, and one session with its ephemerals and watches.

import { badge, card, empty, facts, fill, h, note, pathLink, sessionLink, table, unansweredNotice } from "./dom.js";
import { count, duration, plural } from "./format.js";

const client = ({ address, secure }) => [h("span.name", address), secure && badge("TLS")];

export function sessions({ query, filter }) {
  const body = h("div.stack");
  const refresh = async (get) => {
    const { total, sessions, unanswered } = await get("sessions", query);
    const unknown = () => h("span.quiet", "–");
    const rows = sessions.map(({ id, member, timeoutMs, ephemerals, connection }) => [
      sessionLink(id),
      connection ? client(connection) : unknown(),
      connection ? h("span.name", connection.identity ?? "anonymous") : unknown(),
      member,
      duration(timeoutMs),
      count(ephemerals),
      connection ? count(connection.watchedPaths) : unknown(),
      connection ? count(connection.requests) : unknown(),
    ]);
    const headings = ["Session", "Client", "Identity", ">Member", ">Timeout", ">Ephemerals", ">Watched paths", ">Requests"];
    fill(
      body,
      h("div.optional", unansweredNotice(unanswered, "its sessions show no client")),
      h("section.card", total ? table(headings, rows) : empty(query.filter ? "No session matches." : "No sessions.")),
      total > rows.length && note(`These are ${rows.length} of ${count(total)}; filter to find the rest.`),
    );
  };
  return { frame: [h("div.title", h("h1", "Sessions"), filter("Filter by id, address or identity")), body], refresh };
}

function drawWatches({ watches, connection, member, unanswered }) {
  if (!watches) {
    const why = unanswered.length ? `Only member ${member} knows them.` : "It has no connection that you may inspect.";
    return card("Watches", null, empty(why));
  }
  const rows = watches.map(({ path, kind }) => [pathLink(path), kind]);
  const shown = new Set(watches.map((watch) => watch.path)).size;
  return card(
    "Watches",
    h("span.quiet", plural(connection.watchedPaths, "path")),
    rows.length ? table(["Path", "Kind"], rows) : empty("None."),
    shown < connection.watchedPaths && note(`Only ${count(shown)} are shown.`),
  );
}

function drawEphemerals({ ephemerals, ephemeralPaths }) {
  return card(
    "Ephemerals",
    h("span.quiet", plural(ephemerals, "node")),
    ephemerals ? table(["Path"], ephemeralPaths.map((path) => [pathLink(path)])) : empty("None."),
    ephemeralPaths.length < ephemerals && note(`Only ${ephemeralPaths.length} are shown.`),
  );
}

export function session({ query }) {
  const body = h("div.stack");
  const refresh = async (get, viewer) => {
    const view = await get("session", query);
    const { connection } = view;
    const about = facts([
      ["Member", view.member],
      ["Timeout", duration(view.timeoutMs)],
      connection && ["Client", client(connection)],
      connection && ["Identity", h("span.name", connection.identity ?? "anonymous")],
      connection && ["Connected for", duration(viewer.nowMs - connection.establishedMs)],
      connection && ["Requests", count(connection.requests)],
    ]);
    const notice = h("div.optional", unansweredNotice(view.unanswered, "the client is not shown"));
    fill(body, notice, h("section.card", about), h("div.halves", drawEphemerals(view), drawWatches(view)));
  };
  return { frame: [h("div.title", h("h1", "Session ", h("span.name", query.id))), body], refresh };
}
