// Signs in, and keeps the page up to date.

import { call, token } from "./api.js";
import { showCharts } from "./charts.js";
import { byId, el, notify, render } from "./dom.js";
import { explanation } from "./explain.js";
import { showHealth, showSilence } from "./health.js";
import { jobsPanel } from "./jobs.js";
import { lettersPanel } from "./letters.js";
import { showModels } from "./models.js";
import { showSwitches } from "./switches.js";

function showPage(signedIn) {
  byId("sign-in").hidden = signedIn;
  byId("main").hidden = byId("nav").hidden = !signedIn;
  if (!signedIn) byId("token").focus();
}

async function refreshStatus() {
  try {
    const status = await call("GET", "status");
    for (const show of [showHealth, showCharts, showModels, showSwitches]) show(status);
  } catch (error) {
    if (error.status === 401) {
      token.forget();
      notify("bad", "That token was refused.");
    } else {
      showSilence(error);
    }
  }
  showPage(Boolean(token.get()));
}

async function fill(id, content) {
  render(byId(id), await content.catch((error) => el("p", { class: "bad" }, `Cannot show the ${id}: ${error.message}`)));
}

// Each part has its own loop, so that one which waits for Temporal does not hold up the status.
async function every(ms, refresh) {
  for (;;) {
    const shown = token.get() && !document.hidden;
    if (shown) await refresh();
    await new Promise((resolve) => setTimeout(resolve, shown ? ms : 200));
  }
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  const typed = byId("token").value.trim();
  event.target.reset();
  if (/[^ -~]/.test(typed)) return notify("bad", "That token has characters that a header cannot carry.");
  token.set(typed);
  notify();
};
byId("sign-out").onclick = () => {
  token.forget();
  location.reload();
};
byId("explain").onsubmit = (event) => {
  event.preventDefault();
  fill("explanation", explanation(byId("key").value));
};

if (!token.get()) showPage(false);
every(1000, refreshStatus);
every(2000, () => fill("jobs", jobsPanel()));
every(2000, () => fill("letters", lettersPanel()));
