import { get } from "../api.js";
import { h } from "../dom.js";
import { describe, fromRequest } from "../filter.js";
import { label, number } from "../format.js";
import { parameter } from "../router.js";
import { live } from "../ui/live.js";
import { ago, aside, badge, bar, card, clip, empty, heading, linkButton, tabs, toneOf } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";

const states = ["preview", "canary", "running", "paused", "stopped", "cancelled", "finished"];

/** What can become of a message in a job, in the order of the progress bar. */
export const results = ["resolved", "handed_back", "failed", "skipped", "confirming", "blocked", "running", "pending"];

export const settled = ({ total, pending, running, confirming, blocked }) => total - pending - running - confirming - blocked;

export const progress = (counts, classes) =>
  bar(results.filter((result) => result !== "pending").map((result) => [toneOf(result), counts[result]]), counts.total, classes);

const columns = [
  ["Job", ({ id }) => h("a.title", { href: `/jobs/${id}` }, `Job ${id}`)],
  ["State", ({ state }) => badge(state)],
  ["Selection", (job) => [clip(describe(fromRequest(job.filter))), aside(job.detail ?? job.reason ?? "")], ".fill"],
  ["Progress", ({ counts }) => [`${number(settled(counts))} of ${number(counts.total)}`, progress(counts)], ".number"],
  ["Failed", ({ counts }) => number(counts.failed), ".number"],
  ["By", ({ actor }) => clip(actor)],
  ["Created", (job) => ago(job.created_at)],
];

export const jobsPage = (signal) => [
  heading("Redrive jobs", "Each redrives a frozen selection, and stops itself if the messages still fail.",
    tabs("state", [["", "All"], ...states.map((state) => [state, label(state)])])),
  live(signal, {
    load: () => get("/jobs", { state: parameter("state"), cursor: parameter("cursor") }, signal),
    every: () => 3,
    draw: ({ items, next }) => card(null, items.length ? table(columns, items)
      : empty("redo", "No jobs here", "Start one from a cause or from a search of the dead letters.", linkButton("/causes", "Go to the causes")), pager(next)),
  }),
];
