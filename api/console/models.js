// Each model's freshness and measured consistency.

import { act } from "./api.js";
import { badge, button, byId, code, el, render, small, table, title } from "./dom.js";
import { count, duration, percent, plural } from "./format.js";
import { askToPause, endSwitch } from "./switches.js";

function state(m) {
  if (m.stuck) return [badge("bad", "stuck"), small(m.stuck.cause), m.stuck.workflow_id && small(m.stuck.workflow_id)];
  if (m.paused) return [badge("warn", "paused"), m.parked_keys > 0 && small(plural(m.parked_keys, "key"), " waiting")];
  if (m.dead_letters) return badge("bad", plural(m.dead_letters, "dead letter"));
  if (m.keys_in_doubt) return [badge("bad", "in doubt"), small(plural(m.keys_in_doubt, "key"))];
  if (m.sweep_owed) return [badge("warn", "sweeping"), small(m.sweep_owed)];
  if (m.waiting_for) return [badge("busy", "waiting"), small(m.waiting_for)];
  return m.lag_seconds === null || m.lag_seconds > 30 ? badge("warn", "behind") : badge("good", "fresh");
}

function consistency(m) {
  if (m.consistency !== null) return [el("b", { class: m.wrong ? "warn" : "good" }, percent(m.consistency)), small("of ", plural(m.checked, "sample"))];
  if (m.delete_hit_share !== null) return small(`${percent(m.delete_hit_share)} of ${count(m.deletes)} deletes found a key`);
  return small("not measured");
}

function actions(m, switches) {
  const pause = switches.find((s) => s.paused && s.model === m.name && !s.table && !s.tenant);
  return [
    pause ? button("Resume", m.name, () => endSwitch(pause)) : button("Pause", m.name, () => askToPause(m.name)),
    button("Reconcile", m.name, () => act(`Reconciling ${m.name}.`, "POST", "reconciliations", { model: m.name })),
  ];
}

export function showModels({ models, switches = [] }) {
  render(byId("models"), title("Models", small("consistency is of the last 24 hours")),
    table(["Model", "Keys", "State", "Lag", "Consistency", "Actions"], models.map((m) => [
      [el("b", {}, m.name), small(m.strategy)], code(m.keys.join(" ")), state(m), duration(m.lag_seconds), consistency(m), actions(m, switches),
    ])));
}
