// Each tenant's usage against its limits.

import { badge, card, empty, fill, h, note, pathLink, svg, table, unansweredNotice } from "./dom.js";
import { bytes, count, rounded } from "./format.js";

const MAX_TENANTS = 100;
const NEARLY_FULL = 0.8;
const MEASURES = [
  ["nodes", "Znodes", count],
  ["bytes", "Data", bytes],
  ["connections", "Connections", count],
  ["watches", "Watches", count],
  ["requestsPerSecond", "Requests a second", rounded],
  ["bytesPerNode", "Data in one node", bytes],
  ["children", "Children of one node", count],
  ["depth", "Depth", count],
];

function bar(used, max) {
  const share = used >= max ? 1 : used / max;
  const tone = share === 1 ? "bad" : share >= NEARLY_FULL ? "warn" : "accent";
  const frame = { role: "img", "aria-label": `${Math.floor(100 * share)}% used` };
  return svg("svg.bar", frame, svg(`rect.${tone}`, { width: `${100 * share}%`, height: "100%" }));
}

function drawTenant({ name, root, owner, purpose, removed, limits, usage, sums }) {
  const rows = MEASURES.filter(([key]) => key in usage || key in limits).map(([key, label, format]) => {
    const [used, limit] = [usage[key] ?? null, limits[key]];
    const refusal = key === "requestsPerSecond" ? "delayed" : "refused";
    return [
      label,
      used === null ? h("span.quiet", "–") : [format(used), sums[key] > used && h("span.quiet", ` (${format(sums[key])} in all)`)],
      limit && used !== null && bar(used, limit.max),
      limit ? [limit.action === "warn" && h("span.quiet", "warns at "), format(limit.max)] : h("span.quiet", "none"),
      [
        usage.refused[key] > 0 && badge(`${count(usage.refused[key])} ${refusal}`, "bad"),
        usage.warned[key] > 0 && badge(`${count(usage.warned[key])} warned`, "warn"),
      ],
    ];
  });
  const tenant = card(
    [name, removed && badge("removed", "warn")],
    pathLink(root),
    (owner || purpose) && h("p.about.quiet", [owner, purpose].filter(Boolean).join(" · ")),
    table(["Measure", ">Used", "", ">Limit", ">Exceeded"], rows),
  );
  tenant.classList.add("tenant");
  return tenant;
}

export function tenants({ query, filter }) {
  const body = h("div.stack");
  let earlier = { nowMs: 0, members: new Map() };
  const refresh = async (get, viewer) => {
    const { tenants, unanswered } = await get("tenants");
    for (const tenant of tenants) {
      const members = Object.entries(tenant.members).map(([id, counts]) => {
        const before = earlier.members.get(tenant.name)?.[id]?.requests;
        return { ...counts, requestsPerSecond: (1000 * (counts.requests - before)) / (viewer.nowMs - earlier.nowMs) };
      });
      tenant.sums = {};
      for (const key of ["connections", "watches", "requestsPerSecond"]) {
        const values = members.map((counts) => counts[key]).filter((value) => Number.isFinite(value) && value >= 0);
        tenant.usage[key] = values.length ? Math.max(...values) : null;
        tenant.sums[key] = values.reduce((sum, value) => sum + value, 0);
      }
    }
    earlier = { nowMs: viewer.nowMs, members: new Map(tenants.map(({ name, members }) => [name, members])) };

    const matching = tenants.filter(({ name, root, owner }) => [name, root, owner].some((it) => it.includes(query.filter ?? "")));
    const none = query.filter ? "No tenant matches." : "No tenants.";
    fill(
      body,
      h("div.optional", unansweredNotice(unanswered, "its clients are left out")),
      matching.length ? h("div.halves", matching.slice(0, MAX_TENANTS).map(drawTenant)) : h("section.card", empty(none)),
      note(
        matching.length > MAX_TENANTS && `These are ${MAX_TENANTS} of ${count(matching.length)}; filter to find the rest. `,
        "Connections, watches and requests are limited on each member, so the busiest member's are shown.",
      ),
    );
  };
  return { frame: [h("div.title", h("h1", "Tenants"), filter("Filter by name, root or owner")), body], refresh };
}
