// The doctor's findings. It examines once for each opening of the page, since it walks the whole tree.

import { badge, card, empty, facts, fill, h, note } from "./dom.js";
import { plural, time } from "./format.js";

const TONES = { serious: "bad", warning: "warn", advice: "accent" };

function drawFinding({ id, severity, summary, evidence, consequence, fix }) {
  return card(
    [badge(severity, TONES[severity]), summary],
    h("span.quiet.name", id),
    facts([
      evidence.length > 0 && ["Evidence", evidence.map((line) => h("div.name", line))],
      ["Consequence", consequence],
      ["Fix", fix],
    ]),
  );
}

export function doctor() {
  const body = h("div.stack.findings", h("section.card", empty("Examining this member. That takes a few seconds…")));
  const refresh = async (get, viewer) => {
    const { atMs, report } = await get("doctor");
    fill(
      body,
      report.findings.length ? report.findings.map(drawFinding) : h("section.card", empty("The doctor found nothing wrong.")),
      report.unexamined.length > 0 && card("Not examined", null, facts(report.unexamined.map(({ what, why }) => [what, why]))),
      note(`Examined ${plural(report.examined.nodes, "znode")} and the clients of member ${viewer.member} at ${time(atMs)}.`),
    );
  };
  return { frame: [h("div.title", h("h1", "Doctor")), body], refresh, isOneOff: true };
}
