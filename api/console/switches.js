// The pauses and overrides in force.

import { act } from "./api.js";
import { badge, button, byId, render, table, title } from "./dom.js";
import { ago, count } from "./format.js";

export const endSwitch = (s) => act("The switch has ended.", "DELETE", `switches/${s.id}`);

export function askToPause(model) {
  const dialog = byId("pause"), form = byId("pause-form");
  form.reset();
  form.onsubmit = (event) => {
    event.preventDefault();
    dialog.close();
    act(`Paused ${model}.`, "POST", "switches", { model, paused: true, reason: byId("reason").value });
  };
  byId("pause-title").textContent = `Pause ${model}`;
  byId("pause-cancel").onclick = () => dialog.close();
  dialog.showModal();
}

const scope = (s) => ["model", "table", "tenant"].filter((field) => s[field]).map((field) => `${field} ${s[field]}`).join(", ") || "everything";

export function showSwitches({ switches = [] }) {
  byId("switches").hidden = !switches.length;
  render(byId("switches"), title("Switches"), table(["For", "Effect", "Reason", "Set", "Until", "Actions"], switches.map((s) => [
    scope(s),
    [s.paused && badge("warn", "paused"), s.ttl && badge("busy", `TTL ${s.ttl}`), s.rate_limit && badge("busy", `${count(s.rate_limit)} keys a second`)],
    s.reason, ago(s.created_at), s.expires_at ? new Date(s.expires_at).toLocaleString() : "someone ends it",
    button("End", `switch ${s.id}`, () => endSwitch(s)),
  ])));
}
