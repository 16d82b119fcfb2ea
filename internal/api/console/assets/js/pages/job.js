import { askControl, reportFailure } from "../actions/change.js";
import { askRedrive } from "../actions/redrive.js";
import { get, post, url } from "../api.js";
import { h } from "../dom.js";
import { describe, fromRequest } from "../filter.js";
import { label, number, plural, sentence } from "../format.js";
import { t } from "../language.js";
import { parameter } from "../router.js";
import { mayOperate, mayRead } from "../session.js";
import { live, refresh } from "../ui/live.js";
import { at, badge, button, card, clip, empty, facts, heading, link, messageLink, none, notice, tabs, toneOf, workflowButton } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";
import { progress, results, settled } from "./jobs.js";

const ended = ({ state }) => state === "finished" || state === "cancelled";

function actions(job) {
  const path = (action) => `/jobs/${job.id}/${action}`;
  const atOnce = (text, action, classes = "") => button(text, () => post(path(action), {}).catch(reportFailure).finally(refresh), classes);
  if (ended(job)) {
    return job.counts.failed > 0 && !job.follow_up && button(t`Redrive the failed ones`, () => askRedrive({ failed_in: [job.id] }), ".primary");
  }
  const cancel = () => askControl({ path: path("cancel"), danger: true,
    title: t`Cancel job ${job.id}`, confirm: t`Cancel the job`, effect: t`The messages that it has not started stay parked.` });
  const resume = () => askControl({ path: path("resume"),
    title: t`Resume job ${job.id}`, confirm: t`Resume the job`, effect: t`It goes on with the messages that it has not tried.` });
  return [
    button(t`Cancel`, cancel),
    job.state === "preview" ? atOnce(t`Start: redrive ${plural(job.counts.total, t`message`)}`, "start", ".primary")
      : job.state === "paused" || job.state === "stopped" ? button(t`Resume`, resume, ".primary")
        : atOnce(t`Pause`, "pause"),
  ];
}

const relatives = ({ filter, follow_up: later }) => [
  filter.failed_in && notice("info", null, link(`/jobs/${filter.failed_in}`, t`These messages failed in job ${filter.failed_in}`)),
  later && notice("info", null, link(`/jobs/${later}`, t`Job ${later} redrives the failed ones`)),
];

function verdict({ state, detail, counts }, failure) {
  const example = failure?.detail && h("pre.error-text", null, failure.detail);
  switch (state) {
    case "preview":
      return notice("info", t`This is a preview`, t`Nothing has been sent. Messages that are parked from now on stay out of this job.`);
    case "stopped":
      return notice("bad", sentence(detail), t`The other ${number(counts.pending)} are untouched. Fix the cause, then resume.`, example);
    case "finished":
      return [
        counts.failed > 0 && notice("warn", t`${plural(counts.failed, t`message`)} failed again`, t`The results below give each error.`, example),
        counts.handed_back > 0 && notice("warn", t`${plural(counts.handed_back, t`message`)} handed back unconfirmed`,
          t`The results below say why there is no proof. Check the consumer's own record, and then discard or restore them.`),
        counts.blocked > 0 && notice("warn", t`${plural(counts.blocked, t`message`)} blocked`,
          t`Each follows once the earlier message with its order key has succeeded or is discarded.`),
      ];
    default:
      return detail && notice("info", null, sentence(detail));
  }
}

function canaryStep({ state, canary, counts, latest_canary: latest }) {
  if (latest) {
    const [tone, title] = {
      running: [state === "canary" ? "info" : "quiet", state === "canary" ? t`Canary running` : t`Canary unfinished`],
      passed: ["good", t`Canary passed`],
      failed: ["bad", t`Canary failed`],
      undecided: ["quiet", t`Canary ran out of messages`],
    }[latest.state];
    return [tone, title, t`${number(latest.succeeded)} succeeded, ${number(latest.failed)} failed`];
  }
  if (!canary) return ["quiet", t`No canary`, t`It was turned off`];
  if (counts.total <= canary) return ["quiet", t`No canary`, t`Too few messages to need one`];
  const isAhead = state === "preview" || state === "canary";
  return ["quiet", t`Canary`, isAhead ? t`${plural(canary, t`message`)} will go first` : t`No result is recorded`];
}

function progressCard(job) {
  const { counts } = job;
  const steps = [
    ["good", t`Selection frozen`, plural(counts.total, t`message`)],
    canaryStep(job),
    [{ running: "info", finished: "good" }[job.state] ?? "quiet", job.state === "finished" ? t`Finished` : t`The rest`,
      job.state === "finished" ? t`${number(counts.resolved)} resolved` : t`${number(counts.pending)} not started`],
  ];
  return card([t`Progress`, h("span.muted", null, t`${number(settled(counts))} of ${number(counts.total)}`)], h("div.padded.stack", null,
    h("ol.steps", null, steps.map(([tone, name, note]) => h(`li.${tone}`, null, h("strong", null, name), h("span.muted.small", null, note)))),
    progress(counts, "thick"),
    h("div.row", null, results.filter((result) => counts[result]).map((result) => h(`span.key.${toneOf(result)}`, null, `${label(result)} ${number(counts[result])}`)))));
}

const settings = (job) => facts([
  [t`By`, job.actor],
  [t`Reason`, job.reason],
  [t`Rate`, job.rate ? t`${job.rate} a second` : t`No limit`],
  [t`Stops`, job.stop_ratio < 1 ? t`Above ${Math.round(100 * job.stop_ratio)}% of recent failures` : t`Only at the canary`],
  [t`On failure`, job.new_round ? t`A new round of retries` : t`Parked again`],
  [t`Created`, at(job.created_at)],
  [t`Started`, at(job.started_at)],
  [t`Ended`, at(job.ended_at)],
]);

const causeColumns = [[t`Cause`, ({ cause }) => cause, ".fill"], [t`Route`, ({ route }) => clip(route, ".name")], [t`Messages`, ({ count }) => number(count), ".number"]];

const resultColumns = [
  [t`Message`, (item) => messageLink(item.id, item.message_id)],
  [t`Route`, ({ route }) => clip(route, ".name")],
  [t`Result`, ({ result }) => badge(result)],
  [t`Detail`, ({ detail }) => (detail ? clip(detail) : none()), ".fill"],
];

export const jobPage = (signal, id) => live(signal, {
  load: () => Promise.all([
    get(`/jobs/${id}`, {}, signal),
    get(`/jobs/${id}/results`, { result: parameter("result"), cursor: parameter("cursor"), limit: 25 }, signal),
    get(`/jobs/${id}/results`, { result: "failed", limit: 1 }, signal),
  ]),
  every: ([job]) => (ended(job) && !job.counts.running && !job.counts.confirming ? 10 : 1),
  draw: ([job, page, failures]) => [
    heading([t`Job ${job.id}`, badge(job.state)], describe(fromRequest(job.filter)), workflowButton(job.workflow_url), mayOperate() && actions(job)),
    h("div.stack", null, verdict(job, failures.items[0]), relatives(job)),
    h("div.split.even", null,
      h("div.stack", null, progressCard(job), job.causes?.length > 0 && card(t`Why they were parked`, table(causeColumns, job.causes))),
      card([t`Settings`, mayRead() && link(url("/audit", { job: job.id }), t`Audit trail`)], h("div.padded", null, settings(job)))),
    card([t`Results`, tabs("result", [["", t`All`], ...results.map((result) => [result, label(result)])])],
      page.items.length ? table(resultColumns, page.items) : empty("list", t`No messages`, t`None of this job's messages has this result.`),
      pager(page.next)),
  ],
});
