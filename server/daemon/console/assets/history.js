// Who changed a node. It searches once for each opening of the page, since that reads the whole log.

import { address, empty, fill, h, note, pathLink, sessionLink, table } from "./dom.js";
import { time } from "./format.js";

const OPERATIONS = {
  deleteOnSessionClose: "delete, as its session closed",
  deleteOnSessionExpiry: "delete, as its session expired",
  deleteOnSweep: "delete, as an empty container or by its TTL",
};

function drawChange({ time: at, zxid, operation, path, by }) {
  const who = by && (by.identity ?? (by.address ? "anonymous" : "the ensemble"));
  return [
    h("span.quiet.unbroken", time(Date.parse(at))),
    h("span.name.unbroken", zxid),
    OPERATIONS[operation] ?? operation,
    pathLink(path),
    by ? h("span.name", who) : h("span.quiet", "hidden"),
    h("span.name", by?.address ?? ""),
    by?.session ? sessionLink(by.session) : "",
  ];
}

export function history({ query, reload }) {
  const [path, recursive] = [query.path ?? "", query.recursive === "true"];
  const body = h("div.stack", h("section.card", empty("Searching the log…")));
  const refresh = async (get, viewer) => {
    const { changes, more, after } = await get("history", { path, recursive });
    const headings = ["Time", "Zxid", "Operation", "Path", "Identity", "Address", "Session"];
    fill(
      body,
      h("section.card", changes.length ? table(headings, changes.map(drawChange)) : empty("No change was found.")),
      note(
        more && "There may be earlier changes. Ask about a path further down to see them. ",
        after && `The log of member ${viewer.member} begins after ${after}. `,
        !viewer.superuser && "Only changes that you could have seen are shown, and only your own name their client.",
      ),
    );
  };
  const scope = h("a.button", { href: address("history", { path, recursive: !recursive }) }, recursive ? "Only this node" : "Include all below");
  const again = h("button", "Search again");
  again.addEventListener("click", reload);
  const title = h("h1", "History of ", pathLink(path), recursive && " and all below");
  return { frame: [h("div.title", title, h("div.actions", scope, again)), body], refresh, isOneOff: true };
}
