// Charts of the statuses that this tab has seen.

import { byId, el, render, small, svg, title } from "./dom.js";
import { count, duration, plural } from "./format.js";

const keptMs = 300_000;
let samples = [];

// Rounds up to 1, 2 or 5 times a power of ten.
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 5, 10].find((step) => step * unit >= value);
}

function chart(name, heading, format, note) {
  const points = samples.filter((s) => s[name] !== null), now = samples.at(-1);
  const span = Math.max(now.at - samples[0].at, 10_000), top = ceiling(Math.max(1, ...points.map((s) => s[name])));
  const x = (s) => (100 - (now.at - s.at) / span * 100).toFixed(2);
  const line = points.map((s) => `${x(s)},${(100 - s[name] / top * 100).toFixed(2)}`).join(" ");
  render(byId(name), title(heading, small(`scale to ${format(top)}`)),
    el("p", { class: "figure" }, el("b", {}, now[name] === null ? "–" : format(now[name])), small(note)),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${heading} over time` },
      svg("path", { d: "M0 0H100M0 50H100M0 100H100" }),
      points.length > 1 && [svg("polygon", { points: `${x(points[0])},100 ${line} ${x(points.at(-1))},100` }), svg("polyline", { points: line })]),
    el("div", { class: "title" }, small(`${duration(span / 1000)} ago`), small("now")));
}

export function showCharts({ lag_seconds: lag, transactions, backlog, reader }) {
  const at = Date.now(), before = samples.at(-3) ?? samples[0];
  const comparable = before?.reader === reader && before.transactions <= transactions; // a new reader counts from zero
  const throughput = comparable ? (transactions - before.transactions) * 1000 / (at - before.at) : null;
  samples = [...samples.filter((s) => at - s.at < keptMs), { at, reader, transactions, lag, throughput, backlog: backlog.keys }];
  chart("lag", "Lag", duration, "at most, in the slowest model");
  chart("throughput", "Throughput", count, "transactions a second");
  chart("backlog", "Backlog", count, `keys, ${plural(backlog.workflows, "workflow")} running`);
}
