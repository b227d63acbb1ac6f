// The open dead letters.

import { act, call } from "./api.js";
import { button, code, el, link, small, table, title } from "./dom.js";
import { ago, plural } from "./format.js";

const row = (letter) => [
  [
    code(letter.key || `(all further keys of ${letter.model})`), small(plural(letter.attempts, "attempt"), ", ", ago(letter.last_at)), link(letter.url, "workflow"),
    el("p", { class: "bad" }, letter.cause),
  ],
  [
    button("Retry", letter.key, () => act("Retrying it.", "POST", `dead-letters/${letter.id}/retry`)),
    button("Ignore", letter.key, () => act("Closed it, unmended.", "POST", `dead-letters/${letter.id}/ignore`)),
  ],
];

export async function lettersPanel() {
  const { items, next } = await call("GET", "dead-letters?limit=10");
  return [
    title("Dead letters", items.length > 1 && button("Retry all", "dead letters", () => act("Retrying them all.", "POST", "dead-letters/retry"))),
    table(["Key and cause", "Actions"], items.map(row), "None is open."),
    next && small("These are the newest. ", code("unstale dead-letters"), " lists the rest."),
  ].filter(Boolean);
}
