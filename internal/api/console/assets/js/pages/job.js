import { askControl, reportFailure } from "../actions/change.js";
import { askRedrive } from "../actions/redrive.js";
import { get, post, url } from "../api.js";
import { h } from "../dom.js";
import { describe, fromRequest } from "../filter.js";
import { label, number, plural, sentence } from "../format.js";
import { parameter } from "../router.js";
import { mayOperate } from "../session.js";
import { live, refresh } from "../ui/live.js";
import { at, badge, button, card, clip, empty, facts, heading, link, messageLink, none, notice, tabs, toneOf, workflowButton } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";
import { progress, results, settled } from "./jobs.js";

// The most IDs that one filter takes.
const maxIDs = 100_000;

const ended = ({ state }) => state === "finished" || state === "cancelled";

async function redriveFailed(job) {
  const id = [];
  let cursor;
  do {
    const page = await get(`/jobs/${job.id}/results`, { result: "failed", limit: 1000, cursor });
    id.push(...page.items.map((item) => String(item.id)));
    cursor = page.next;
  } while (cursor && id.length < maxIDs);
  askRedrive({ id });
}

function actions(job) {
  const path = (action) => `/jobs/${job.id}/${action}`;
  const atOnce = (text, action, classes) => button(text, () => post(path(action), {}).catch(reportFailure).finally(refresh), classes);
  const asking = (action, effect, classes) => button(label(action), () =>
    askControl({ title: `${label(action)} job ${job.id}`, effect, confirm: `${label(action)} the job`, danger: action === "cancel", path: path(action) }), classes);
  if (ended(job)) return job.counts.failed > 0 && button("Redrive the failed ones", () => redriveFailed(job).catch(reportFailure), ".primary");
  return [
    asking("cancel", "The messages that it has not started stay parked."),
    job.state === "preview" ? atOnce(`Start: redrive ${plural(job.counts.total, "message")}`, "start", ".primary")
      : job.state === "paused" || job.state === "stopped" ? asking("resume", "It goes on with the messages that it has not tried.", ".primary")
        : atOnce("Pause", "pause"),
  ];
}

function verdict({ state, detail, counts }, failure) {
  const example = failure && h("pre.error-text", null, failure.detail);
  switch (state) {
    case "preview":
      return notice("info", "This is a preview", "Nothing has been sent. Messages that are parked from now on stay out of this job.");
    case "stopped":
      return notice("bad", sentence(detail), `The other ${number(counts.pending)} are untouched. Fix the cause, then resume.`, example);
    case "finished":
      return [
        counts.failed > 0 && notice("warn", `${plural(counts.failed, "message")} failed again`, "The results below give each error.", example),
        counts.handed_back > 0 && notice("warn", `${plural(counts.handed_back, "message")} handed back unconfirmed`,
          "The results below say why there is no proof. Check the consumer's own record, and then discard or restore them."),
        counts.blocked > 0 && notice("warn", `${plural(counts.blocked, "message")} blocked`,
          "Each follows once the earlier message with its order key has succeeded or is discarded."),
      ];
    default:
      return detail && notice("info", null, sentence(detail));
  }
}

function canaryStep({ state, detail = "", canary, counts }) {
  const succeeded = counts.resolved + counts.handed_back;
  const tally = `${number(succeeded)} succeeded, ${number(counts.failed)} failed`;
  if (!canary) return ["quiet", "No canary", "It was turned off"];
  if (counts.total <= canary) return ["quiet", "No canary", "Too few messages to need one"];
  if (state === "preview") return ["quiet", "Canary", `${plural(canary, "message")} will go first`];
  if (state === "canary") return ["info", "Canary running", tally];
  if (state === "stopped" && detail.includes("canary")) return ["bad", "Canary failed", tally];
  if (state === "running" || succeeded >= canary) return ["good", "Canary passed", "The target takes them again"];
  return ["quiet", "Canary", tally];
}

function progressCard(job) {
  const { counts } = job;
  const steps = [
    ["good", "Selection frozen", plural(counts.total, "message")],
    canaryStep(job),
    [{ running: "info", finished: "good" }[job.state] ?? "quiet", job.state === "finished" ? "Finished" : "The rest",
      job.state === "finished" ? `${number(counts.resolved)} resolved` : `${number(counts.pending)} not started`],
  ];
  return card(["Progress", h("span.muted", null, `${number(settled(counts))} of ${number(counts.total)}`)], h("div.padded.stack", null,
    h("ol.steps", null, steps.map(([tone, name, note]) => h(`li.${tone}`, null, h("strong", null, name), h("span.muted.small", null, note)))),
    progress(counts, "thick"),
    h("div.row", null, results.filter((result) => counts[result]).map((result) => h(`span.key.${toneOf(result)}`, null, `${label(result)} ${number(counts[result])}`)))));
}

const settings = (job) => facts([
  ["By", job.actor],
  ["Reason", job.reason],
  ["Rate", job.rate ? `${job.rate} a second` : "No limit"],
  ["Stops", job.stop_ratio < 1 ? `Above ${Math.round(100 * job.stop_ratio)}% of recent failures` : "Only at the canary"],
  ["On failure", job.new_round ? "A new round of retries" : "Parked again"],
  ["Created", at(job.created_at)],
  ["Started", at(job.started_at)],
  ["Ended", at(job.ended_at)],
]);

const causeColumns = [["Cause", ({ cause }) => cause, ".fill"], ["Route", ({ route }) => clip(route)], ["Messages", ({ count }) => number(count), ".number"]];

const resultColumns = [
  ["Message", (item) => messageLink(item.id, item.message_id)],
  ["Route", ({ route }) => clip(route)],
  ["Result", ({ result }) => badge(result)],
  ["Detail", ({ detail }) => (detail ? clip(detail) : none()), ".fill"],
];

export const jobPage = (signal, id) => live(signal, {
  load: () => Promise.all([
    get(`/jobs/${id}`, {}, signal),
    get(`/jobs/${id}/results`, { result: parameter("result"), cursor: parameter("cursor"), limit: 25 }, signal),
    get(`/jobs/${id}/results`, { result: "failed", limit: 1 }, signal),
  ]),
  every: ([job]) => (ended(job) && !job.counts.running && !job.counts.confirming ? 10 : 1),
  draw: ([job, page, failures]) => [
    heading([`Job ${job.id}`, badge(job.state)], describe(fromRequest(job.filter)), workflowButton(job.workflow_url), mayOperate() && actions(job)),
    h("div.stack", null, verdict(job, failures.items[0])),
    h("div.split.even", null,
      h("div.stack", null, progressCard(job), job.causes?.length > 0 && card("Why they were parked", table(causeColumns, job.causes))),
      card(["Settings", link(url("/audit", { job: job.id }), "Audit trail")], h("div.padded", null, settings(job)))),
    card(["Results", tabs("result", [["", "All"], ...results.map((result) => [result, label(result)])])],
      page.items.length ? table(resultColumns, page.items) : empty("list", "No messages", "None of this job's messages has this result."),
      pager(page.next)),
  ],
});
