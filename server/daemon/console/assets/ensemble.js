// The members by zone, and this member's traffic.

import { chart } from "./chart.js";
import { badge, fill, h, note } from "./dom.js";
import { bytes, count, plural } from "./format.js";

const isUp = (member) => member.state === "leading" || member.state === "following";

function condition({ state, lag }) {
  if (state === "silent") return ["not heard", "bad"];
  if (state === "looking") return ["has no leader", "warn"];
  if (state === "apart") return ["sees another leader", "warn"];
  if (state === "leading") return ["leading", "good"];
  if (lag === null) return ["catching up", "warn"];
  return lag > 0 ? [`${plural(lag, "entry", "entries")} behind`, "warn"] : ["in step", "good"];
}

function drawMember(member, viewer) {
  const [text, tone] = condition(member);
  return h(
    `div.member.${member.state}`,
    { "data-member": member.id, title: member.host ?? "" },
    h("span.member-id", member.id),
    h(
      "div",
      h("strong", `Member ${member.id}`),
      member.state === "leading" && badge("leader", "accent"),
      member.role !== "voter" && badge(member.role),
      member.id === viewer.member && badge("this one"),
      h("div.quiet.name", member.zxid ?? "–"),
    ),
    h(`span.condition.${tone}`, text),
  );
}

function drawZones(members, viewer) {
  const zones = [...new Set(members.map((member) => member.zone))];
  zones.sort((a, b) => (a === null) - (b === null) || a.localeCompare(b));
  return zones.map((zone) => {
    const here = members.filter((member) => member.zone === zone);
    const voters = here.filter((member) => member.role === "voter").length;
    const title = zone ?? (zones.length > 1 ? "Zone unknown" : "Members");
    const heading = h("div.heading", h("h2", title), h("span.quiet", plural(voters, "voter")));
    return h("section.zone", heading, h("div.members", here.map((member) => drawMember(member, viewer))));
  });
}

/** What the ensemble can still lose. Nothing is claimed of zones unless every working voter names one. */
function margin(up, quorum) {
  const spare = up.length - quorum;
  if (spare <= 0) return "Losing any more voters would stop writes.";
  const members = `It can lose ${plural(spare, "voter")}`;
  const zones = [...new Set(up.map((member) => member.zone))].sort();
  if (zones.includes(null)) return `${members}.`;
  const vital = zones.filter((zone) => up.filter((member) => member.zone === zone).length > spare);
  return vital.length ? `${members}, but losing ${vital.join(" or ")} would stop writes.` : `${members}, or any one zone.`;
}

function drawSummary({ leader, epoch, members, totals }, viewer) {
  const voters = members.filter((member) => member.role === "voter");
  const up = voters.filter(isUp);
  const tone = !viewer.serving ? "bad" : up.length < voters.length ? "warn" : "good";
  const title = !viewer.serving ? "Not serving" : `Serving with ${up.length} of ${plural(voters.length, "voter")}`;
  const detail =
    leader === null || !viewer.serving
      ? `Member ${viewer.member} cannot reach a leader that has a quorum.`
      : `Member ${leader} leads epoch ${epoch}. ${margin(up, Math.floor(voters.length / 2) + 1)}`;
  const figure = (label, value) => h("div.figure", h("strong", value), h("span.quiet", label));
  return h(
    "div.summary",
    h("div", h(`h1.condition.${tone}`, title), h("p.quiet", detail)),
    totals && [figure("znodes", count(totals.nodes)), figure("data", bytes(totals.bytes)), figure("sessions", count(totals.sessions))],
  );
}

function drawTraffic(traffic, viewer) {
  return [
    h("div.halves", chart("Request rate", traffic, "perSecond", "/s"), chart("Mean latency", traffic, "meanMs", " ms")),
    note(`The charts cover the clients of member ${viewer.member}. Reads include pings.`),
  ];
}

export function ensemble() {
  const body = h("div.stack");
  const refresh = async (get, viewer) => {
    const view = await get("ensemble");
    fill(
      body,
      drawSummary(view, viewer),
      h("div.zones", drawZones(view.members, viewer)),
      view.traffic ? drawTraffic(view.traffic, viewer) : note("This ensemble has tenants, so only a superuser sees its traffic."),
    );
  };
  return { frame: [body], refresh };
}
