// The answer to "is the cache fresh?".

import { byId, el, link, render, small } from "./dom.js";
import { count, duration } from "./format.js";

function show(tone, headline, lines, facts) {
  document.title = `${headline} · unstale`;
  byId("health").dataset.tone = tone;
  render(byId("health"),
    el("div", {}, el("h2", {}, headline), lines.map((line) => el("p", {}, line))),
    el("dl", {}, Object.entries(facts).map(([name, value]) => el("div", {}, el("dt", {}, name), el("dd", {}, value)))));
}

function verdict(status) {
  if (!status.ready) return ["bad", "Commits are not reaching the cache"];
  if (!status.healthy) return ["warn", "The cache needs attention"];
  if (status.lag_seconds === null || status.models.some((m) => m.sweep_owed)) return ["warn", "The cache is catching up"];
  return ["good", "The cache is fresh"];
}

export function showHealth(status) {
  const { position, temporal } = status;
  show(...verdict(status), [
    status.fresh_at && `Every commit before ${new Date(status.fresh_at).toLocaleTimeString()} is in the cache.`,
    status.fallback && "Temporal is out, and dirty keys are being deleted without it.",
    ...status.problems,
  ].filter(Boolean), {
    "Position": position.file ? `${position.file}:${position.offset}` : "–",
    "Unread binlog": `${count(status.backlog.bytes / 1024)} KiB`,
    "Binlog kept for": status.binlog_retention_seconds ? duration(status.binlog_retention_seconds) : "–",
  });
  render(byId("links"), small(status.reader),
    link(`${temporal.ui?.replace(/\/$/, "")}/namespaces/${encodeURIComponent(temporal.namespace)}/workflows`, "Temporal UI"));
}

export const showSilence = (error) => show("bad", "unstale does not answer", [`${error.message}. What is shown below is old.`], {});
