// Line charts of the last few minutes.

import { card, h, svg } from "./dom.js";
import { duration, rounded } from "./format.js";

const MIN_SPAN_MS = 30_000;

/** The least of 1, 2, 4, 6, 10, 20… that is no less than `value`. Each has a round half. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [1, 2, 4, 6, 10].find((step) => step * power >= value);
}

/** For a table's cell. It has room for `slots` values, the last at its right edge, and its own scale. */
export function sparkline(title, values, slots, unit, tone) {
  const peak = Math.max(0, ...values.map((value) => value ?? 0));
  const steps = values.map((value, index) => {
    if (value === null) return "";
    const point = `${(100 * (slots - values.length + index)) / (slots - 1)} ${100 - (100 * value) / (peak || 1)}`;
    return index > 0 && values[index - 1] !== null ? `L${point}` : `M${point}h0`;
  });
  const label = `${title}, at most ${rounded(peak)}${unit}`;
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label };
  return svg("svg.sparkline", frame, svg("title", label), svg("path.grid", { d: "M0 100H100" }), svg(`path.${tone}`, { d: steps.join("") }));
}

export function chart(title, samples, field, unit, series = ["reads", "writes"]) {
  const last = samples.at(-1);
  const spanMs = Math.max(MIN_SPAN_MS, last ? last.atMs - samples[0].atMs : 0);
  const top = ceiling(Math.max(0, ...samples.flatMap((sample) => series.map((name) => sample[name][field] ?? 0))));

  // A moment with no value breaks the line, and `h0` makes a dot of a value that stands alone.
  const line = (name) => {
    const steps = samples.map((sample, index) => {
      const value = sample[name][field];
      if (value === null) return "";
      const point = `${100 - (100 * (last.atMs - sample.atMs)) / spanMs} ${100 - (100 * value) / top}`;
      return index > 0 && samples[index - 1][name][field] !== null ? `L${point}` : `M${point}h0`;
    });
    return svg(`path.${name}`, { d: steps.join("") });
  };
  const key = (name) => {
    const value = last?.[name][field] ?? null;
    return h(`span.key.${name}`, `${name} `, h("strong", value === null ? "–" : `${rounded(value)}${unit}`));
  };
  const frame = { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title };
  return card(
    title,
    h("div.legend", series.map(key)),
    h(
      "div.chart",
      h("div.scale", [top, top / 2, 0].map((value) => h("span", rounded(value)))),
      svg("svg", frame, svg("path.grid", { d: "M0 0H100M0 50H100M0 100H100" }), series.map(line)),
      h("div.times", h("span", `${duration(spanMs)} ago`), h("span", "now")),
    ),
  );
}
