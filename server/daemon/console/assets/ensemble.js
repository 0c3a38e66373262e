// The members by zone, and this member's traffic.

import { chart } from "./chart.js";
import { badge, fill, h, note } from "./dom.js";
import { bytes, count, duration, plural } from "./format.js";

const isUp = ({ state, diskHung }) => (state === "leading" || state === "following") && !diskHung;

const behind = (lag) => `${plural(lag, "entry", "entries")} behind`;

function condition({ state, lag, heardAgoMs, diskHung }) {
  if (state === "unknown") return ["unknown", "plain"];
  if (state === "silent") return [heardAgoMs === null ? "not heard" : `not heard for ${duration(heardAgoMs)}`, "bad"];
  if (diskHung) return ["its disk hangs", "bad"];
  if (state === "looking") return ["has no leader", "warn"];
  if (state === "apart") return ["sees another leader", "warn"];
  if (state === "leading") return ["leading", "good"];
  if (lag === null) return ["catching up", "warn"];
  return lag > 0 ? [behind(lag), "warn"] : ["in step", "good"];
}

function drawMember(member, viewer) {
  const [text, claimed] = condition(member);
  // Members may go on naming a leader for the whole failure timeout after it has lost its quorum.
  const tone = claimed === "good" && !viewer.current ? "warn" : claimed;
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
      member.state === "silent" && member.lag > 0 && h("div.quiet", behind(member.lag)),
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

function verdict({ leader, epoch, members }, viewer) {
  const voters = members.filter((member) => member.role === "voter");
  const [up, heard] = [voters.filter(isUp), voters.filter((member) => member.state !== "silent")];
  const [quorum, own] = [Math.floor(voters.length / 2) + 1, `Member ${viewer.member}`];
  if (leader !== null && viewer.current && members.some(({ state }) => state === "leading")) {
    const title = `Serving with ${up.length} of ${plural(voters.length, "voter")}`;
    return [title, up.length < voters.length ? "warn" : "good", `Member ${leader} leads epoch ${epoch}. ${margin(up, quorum)}`];
  }
  if (heard.length < quorum) {
    return ["No quorum", "bad", `${own} hears ${heard.length} of ${plural(voters.length, "voter")}, and a quorum is ${quorum}.`];
  }
  const title = viewer.serving ? "Not keeping up" : "Not serving";
  return [title, "bad", `${own} hears enough voters for a quorum, but is not in step with a leader.`];
}

function drawSummary([title, tone, detail], totals) {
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
  let last = null;
  const draw = (summary, members, { view, viewer }) =>
    fill(
      body,
      drawSummary(summary, view.totals),
      h("div.zones", drawZones(members, viewer)),
      view.traffic ? drawTraffic(view.traffic, viewer) : note("This ensemble has tenants, so only a superuser sees its traffic."),
    );
  const refresh = async (get, viewer) => {
    last = { view: await get("ensemble"), viewer };
    draw(verdict(last.view, viewer), last.view.members, last);
  };
  // All that the page knows came from the member that is now silent, so it claims nothing of the others.
  const drawSilence = (heardAgoMs) => {
    if (!last) return;
    const own = last.viewer.member;
    const members = last.view.members.map((it) => ({ ...it, state: it.id === own ? "silent" : "unknown", heardAgoMs, lag: null }));
    draw([`Member ${own} does not answer`, "bad", "Whether the others have a quorum cannot be seen from here."], members, last);
  };
  return { frame: [body], refresh, drawSilence, isLocal: true };
}
