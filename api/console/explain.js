// One key, beside MySQL.

import { act, call } from "./api.js";
import { badge, button, code, el, link, small } from "./dom.js";

const tones = { fresh: "good", stale: "bad", orphaned: "bad", foreign: "bad" };

// Values are shown as they came: parsing them would round large integers.
function side(name, value = "(nothing)", version) {
  const fields = value.split(/(?<=,)(?=")/, 2000), rest = value.slice(fields.join("").length);
  return el("div", {}, small(name, version && `, version ${version}`), el("pre", {}, fields.flatMap((field) => [field, el("wbr", {})]), rest));
}

export async function explanation(key) {
  const e = await call("GET", `explain?${new URLSearchParams({ key })}`);
  return [
    el("p", { class: "verdict" },
      badge(tones[e.verdict] ?? "busy", e.verdict), code(e.key), small(e.model, e.paused && ", paused", e.ttl && `, expires in ${e.ttl}`),
      button("Repair", e.key, () => act("Repairing it.", "POST", "repairs", { key }))),
    el("div", { class: "columns" }, side("Redis", e.cached, e.cached_version), side("MySQL", e.mysql, e.mysql_version)),
    e.note && el("p", {}, e.note),
    ...(e.dead_letters ?? []).map((letter) => el("p", { class: "bad" }, `Dead letter, ${letter.status}: ${letter.cause} `, link(letter.url, "workflow"))),
  ];
}
