// One node: its children a page at a time, its data, its Stat and its ACL.

import { address, badge, card, empty, facts, fill, h, note, pathLink, sessionLink, table } from "./dom.js";
import { bytes, count, duration, time } from "./format.js";

const PERMISSIONS = ["read", "write", "create", "delete", "admin"];
const DUMP_BYTES = 8;

const join = (parent, name) => `${parent === "/" ? "" : parent}/${name}`;

/** What lies above a tenant's root is out of its reach, and so has no link. */
function drawCrumbs(path, home) {
  const names = path.split("/").filter(Boolean);
  const crumb = (target, text) => (target.length < home.length || target === path ? text : pathLink(target, text));
  const below = names.map((name, index) => crumb(`/${names.slice(0, index + 1).join("/")}`, name));
  return [crumb("/", "/"), below.map((it, index) => [index > 0 && h("span.quiet", "/"), it])];
}

function drawChildren(node, query) {
  if (!node.children.length) return empty(node.stat.numChildren ? "No child matches." : "This node has no children.");
  const rows = node.children.map(({ name, kind, children, bytes: size, mtime }) =>
    kind
      ? [
          [pathLink(join(node.path, name), name), kind !== "persistent" && badge(kind)],
          count(children),
          bytes(size),
          h("span.quiet", time(mtime)),
        ]
      : [[h("span.name", name), badge("no access")], "", "", ""],
  );
  const page = (text, after) => h("a.button", { href: address("tree", { ...query, path: node.path, after }) }, text);
  const range = `${count(node.before + 1)}–${count(node.before + rows.length)} of ${count(node.matching)}`;
  return [
    (node.before > 0 || node.next !== null) &&
      h("div.pager", h("span.quiet", range), node.before > 0 && page("First", ""), node.next !== null && page("Next", node.next)),
    table(["Name", ">Children", ">Data", ">Modified"], rows),
  ];
}

function dump(hex) {
  const lines = hex.match(new RegExp(`.{1,${2 * DUMP_BYTES}}`, "g")).map((line, index) => {
    const pairs = line.match(/../g);
    const text = pairs.map((pair) => String.fromCharCode(parseInt(pair, 16))).join("").replace(/[^ -~]/g, ".");
    return `${(index * DUMP_BYTES).toString(16).padStart(4, "0")}  ${pairs.join(" ").padEnd(3 * DUMP_BYTES)} ${text}`;
  });
  return lines.join("\n");
}

function drawData(data) {
  if (!data?.bytes) return card("Data", null, empty(data ? "Empty." : "Null."));
  return card(
    "Data",
    h("span.quiet", `${data.hex ? "binary" : "text"}, ${bytes(data.bytes)}`),
    h("pre", { tabindex: 0 }, data.text ?? dump(data.hex)),
    data.shownBytes < data.bytes && note(`Only the first ${bytes(data.shownBytes)} are shown.`),
  );
}

function drawStat({ stat, kind, ttlMs }) {
  const zxid = (text) => h("span.name", text);
  return card(
    "Stat",
    badge(ttlMs ? `${kind} ${duration(ttlMs)}` : kind),
    facts([
      ["ctime", time(stat.ctime)],
      ["mtime", time(stat.mtime)],
      ...["czxid", "mzxid", "pzxid"].map((field) => [field, zxid(stat[field])]),
      ...["version", "cversion", "aversion", "dataLength", "numChildren"].map((field) => [field, count(stat[field])]),
      ["ephemeralOwner", kind === "ephemeral" ? sessionLink(stat.ephemeralOwner) : "none"],
    ]),
  );
}

function drawAcl({ acl, aclEntries }) {
  const names = (perms) => (perms === 31 ? "all" : PERMISSIONS.filter((_, bit) => perms & (1 << bit)).join(", ") || "none");
  const rows = acl.map(({ scheme, id, perms }) => [h("span.name", `${scheme}:${id}`), names(perms)]);
  const cut = aclEntries > acl.length && note(`Only the first ${acl.length} of ${count(aclEntries)} entries are shown.`);
  return card("ACL", null, table(["Who", "May"], rows), cut);
}

export function tree({ query, filter }) {
  const [crumbs, children, side] = [h("h1.crumbs"), h("div"), h("div.stack.side")];
  const jump = h("form", h("input", { name: "path", placeholder: "Go to a path", "aria-label": "Go to a path", required: "" }));
  jump.addEventListener("submit", (event) => {
    event.preventDefault();
    location.hash = address("tree", { path: jump.elements.path.value });
  });
  const past = h("div");
  const refresh = async (get, viewer) => {
    const path = query.path ?? viewer.home;
    fill(crumbs, drawCrumbs(path, viewer.home));
    // Before the node is read, since a node that is gone has a history too.
    fill(past, h("a.button", { href: address("history", { path }) }, "History"));
    const node = await get("node", query);
    fill(children, drawChildren(node, query));
    fill(side, drawData(node.data), drawStat(node), drawAcl(node));
  };
  const browser = h("div.browser", card("Children", filter("Filter by name"), children), side);
  return { frame: [h("div.title", crumbs, h("div.actions", past, jump)), browser], refresh };
}
