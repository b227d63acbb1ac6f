// Calls the API, with the token that this tab keeps.

import { notify } from "./dom.js";

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

// Paths are relative, so that a proxy can serve the console under a prefix.
export async function call(method, path, body) {
  const response = await fetch(`v1/${path}`, {
    method, body: JSON.stringify(body), headers: { Authorization: `Bearer ${token.get()}` },
    cache: "no-store", signal: AbortSignal.timeout(10_000),
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw Object.assign(new Error(problem.detail ?? `HTTP ${response.status}`), { status: response.status });
}

// Makes a call that changes something, and says how it went.
export const act = (done, ...request) => call(...request).then(() => notify("good", done), (error) => notify("bad", error.message));
