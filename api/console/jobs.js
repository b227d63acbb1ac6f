// The jobs that are running, and the latest that have ended.

import { act, call } from "./api.js";
import { badge, button, el, link, small, table, title } from "./dom.js";
import { ago, count, plural } from "./format.js";

const tones = { running: "busy", completed: "good", failed: "bad", canceled: "warn" };

function row(job) {
  const { percent, keys, drift } = job.progress, running = job.status === "running";
  const steer = (verb) => button(verb, `job ${job.id}`, () => act(`Asked the job to ${verb.toLowerCase()}.`, "POST", `jobs/${encodeURIComponent(job.id)}/${verb.toLowerCase()}`));
  return [
    [link(job.url, job.kind) || job.kind, el("p", {}, small(job.task.model, job.task.model && ", ", ago(job.created_at)))],
    [
      badge(tones[job.status], running && job.paused ? "paused" : job.status),
      small(running && `${count(percent)}%, `, plural(keys, "key"), drift && `, ${count(drift.stale + drift.orphaned)} wrong`),
      running && el("progress", { max: 100, value: percent, "aria-label": `Progress of ${job.kind}` }),
      job.error && el("p", { class: "bad" }, job.error),
    ],
    running && [steer(job.paused ? "Resume" : "Pause"), steer("Cancel")],
  ];
}

export async function jobsPanel() {
  const [running, latest] = await Promise.all([call("GET", "jobs?status=running"), call("GET", "jobs?limit=6")]);
  const jobs = [...running.items, ...latest.items.filter((job) => !running.items.some(({ id }) => id === job.id))];
  return [title("Jobs"), table(["Job", "Progress", "Actions"], jobs.map(row), "No job has run.")];
}
