import { get } from "../api.js";
import { h } from "../dom.js";
import { describe, fromRequest } from "../filter.js";
import { label, number } from "../format.js";
import { t } from "../language.js";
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
  [t`Job`, ({ id }) => h("a.title", { href: `/jobs/${id}` }, t`Job ${id}`)],
  [t`State`, ({ state }) => badge(state)],
  [t`Selection`, (job) => [clip(describe(fromRequest(job.filter))), aside(job.detail ?? job.reason ?? "")], ".fill"],
  [t`Progress`, ({ counts }) => [t`${number(settled(counts))} of ${number(counts.total)}`, progress(counts)], ".number"],
  [t`Failed`, ({ counts }) => number(counts.failed), ".number"],
  [t`By`, ({ actor }) => clip(actor)],
  [t`Created`, (job) => ago(job.created_at)],
];

export const jobsPage = (signal) => [
  heading(t`Redrive jobs`, t`Each redrives a frozen selection, and stops itself if the messages still fail.`,
    tabs("state", [["", t`All`], ...states.map((state) => [state, label(state)])])),
  live(signal, {
    load: () => get("/jobs", { state: parameter("state"), cursor: parameter("cursor") }, signal),
    every: () => 3,
    draw: ({ items, next }) => card(null, items.length ? table(columns, items)
      : empty("redo", t`No jobs here`, t`Start one from a cause or from a search of the dead letters.`, linkButton("/causes", t`Go to the causes`)), pager(next)),
  }),
];
