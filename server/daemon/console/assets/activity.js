// The busiest clients and paths of all members. They count only while someone looks, so the plots begin with the page.

import { chart, sparkline } from "./chart.js";
import { address, card, empty, fill, h, note, pathLink, sessionLink, table, unansweredNotice } from "./dom.js";
import { members, rounded } from "./format.js";

const ROWS = 10;
const POINTS = 30;
const TOTALS = 150;
/** Rows are ranked over this many of the last samples, so that they hold still long enough to be read. */
const RANKED_POINTS = 5;

const requests = (load) => (load ? load.readsPerSecond + load.writesPerSecond : 0);
const writes = (load) => load?.writesPerSecond ?? 0;
const millis = (value) => (value === undefined ? "–" : `${rounded(value)} ms`);

/** The recent samples of each row of one table. A row that a sample lacks has `null` there. */
class Series {
  #rows = new Map();

  add(loads, key) {
    const fresh = new Map(loads.map((load) => [load[key], load]));
    for (const [name, about] of fresh) this.#rows.set(name, { about, points: this.#rows.get(name)?.points ?? [] });
    for (const [name, row] of this.#rows) {
      row.points = [...row.points, fresh.get(name) ?? null].slice(-POINTS);
      if (row.points.slice(-RANKED_POINTS).every((point) => point === null)) this.#rows.delete(name);
    }
  }

  busiest(measure) {
    const rank = ({ points }) => points.slice(-RANKED_POINTS).reduce((sum, point) => sum + measure(point), 0);
    return [...this.#rows.values()].filter((row) => rank(row) > 0).sort((a, b) => rank(b) - rank(a)).slice(0, ROWS);
  }
}

function rateCells(points, measure) {
  const last = points.at(-1);
  return [rounded(last?.readsPerSecond ?? 0), rounded(writes(last)), sparkline("Rate", points.map(measure), POINTS, "/s", "accent")];
}

function latencyCells(points) {
  const values = points.map((point) => point?.latencyMs ?? null);
  return [millis(points.at(-1)?.latencyMs), sparkline("Latency", values, POINTS, " ms", "writes")];
}

function drawWrite(write) {
  if (!write) return null;
  const causes = {
    disk: `the disk, on ${members(write.slowestDisks)}`,
    quorum: "the quorum: the network between members, or voters that answer late",
    queue: "a queue: a rate limit, or more requests than the members can take",
  };
  const figure = (label, value) => h("div.figure", h("strong", millis(value)), h("span.quiet", label));
  return h(
    "section.card.summary.write",
    h("div", h("h2", `A write takes ${millis(write.totalMs)}`), h("p.quiet", `The largest part is ${causes[write.bottleneck]}.`)),
    [figure("disk", write.diskMs), figure("quorum", write.quorumMs), figure("queue", write.queueMs)],
  );
}

export function activity({ query }) {
  const by = query.by === "writes" ? "writes" : "requests";
  const measure = by === "writes" ? writes : requests;
  const body = h("div.stack", h("section.card", empty("Measuring…")));
  const [sessions, tenants, paths, parents] = [new Series(), new Series(), new Series(), new Series()];
  let totals = [];

  const drawTable = (title, series, headings, cells, hasLatency) => {
    const rows = series.busiest(measure).map(({ about, points }) => [
      ...cells(about),
      ...rateCells(points, measure),
      ...(hasLatency ? latencyCells(points) : []),
    ]);
    const all = [...headings, ">Reads/s", ">Writes/s", "Rate", ...(hasLatency ? [">Latency", "Trend"] : [])];
    return card(title, null, rows.length ? table(all, rows) : empty("None is active."));
  };
  const sessionCells = ({ session, member, address, identity }) => [
    sessionLink(session),
    h("span.name", address),
    h("span.name", identity ?? "anonymous"),
    member,
  ];

  const refresh = async (get, viewer) => {
    const view = await get("activity", { by });
    sessions.add(view.sessions, "session");
    tenants.add(view.tenants, "name");
    paths.add(view.paths, "name");
    parents.add(view.parents, "name");
    const { readsPerSecond, writesPerSecond, latencyMs = null } = view.total;
    const total = { atMs: Date.now(), reads: { perSecond: readsPerSecond }, writes: { perSecond: writesPerSecond }, requests: { latencyMs } };
    totals = [...totals, total].slice(-TOTALS);
    fill(
      body,
      h("div.optional", unansweredNotice(view.unanswered, "its clients are left out")),
      h("div.halves", chart("Request rate", totals, "perSecond", "/s"), chart("Mean latency", totals, "latencyMs", " ms", ["requests"])),
      h("div.optional", drawWrite(view.write)),
      drawTable("Sessions", sessions, ["Session", "Client", "Identity", ">Member"], sessionCells, true),
      h("div.optional", tenants.busiest(measure).length > 0 && drawTable("Tenants", tenants, ["Tenant"], ({ name }) => [name], true)),
      h(
        "div.halves",
        drawTable("Paths", paths, ["Path"], ({ name }) => [pathLink(name)]),
        drawTable("Children of a path, together", parents, ["Parent"], ({ name }) => [pathLink(name)]),
      ),
      note("Pings are left out, and paths are sampled. ", !viewer.superuser && "Only your own clients, and paths that you can list, are shown."),
    );
  };
  const other = by === "writes" ? "requests" : "writes";
  const sort = h("a.button", { href: address("activity", { by: other }) }, `Rank by ${other}`);
  return { frame: [h("div.title", h("h1", "Activity"), sort), body], refresh, isLocal: true };
}
