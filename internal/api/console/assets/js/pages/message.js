import { changeButton, discard, discardHandedBack, park, reportFailure, restore, restoreHandedBack, retryNow } from "../actions/change.js";
import { askEdit } from "../actions/edit.js";
import { askRedriveOne } from "../actions/redrive.js";
import { download, get, url } from "../api.js";
import { h } from "../dom.js";
import { label, number, plural, sentence, size } from "../format.js";
import { parameter } from "../router.js";
import { mayOperate } from "../session.js";
import { bodyViews } from "../ui/body.js";
import { live } from "../ui/live.js";
import { at, badge, button, card, facts, heading, link, none, notice, workflowButton } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { auditTable } from "./audit.js";
import { nextAttempt } from "./lists.js";

const inFlight = (m) => m.state === "waiting" || m.state === "redriving";
const errorText = (text) => h("pre.error-text", null, text);
const propertyList = (properties) => facts(Object.entries(properties ?? {}).map(([name, value]) => [name, h("code", null, value)]));

const downloadButton = ({ id }, revision) => button("Download",
  () => download(`/messages/${id}/body`, { revision }, `message-${id}${revision ? `-revision-${revision}` : ""}.bin`).catch(reportFailure), ".small");

function actions(m) {
  const filter = { id: [String(m.id)] };
  switch (m.state) {
    case "parked":
      return [changeButton(discard, filter), button("Edit", () => askEdit(m).catch(reportFailure)), button("Redrive", () => askRedriveOne(m), ".primary")];
    case "discarded":
      return changeButton(restore, filter, { classes: ".primary" });
    case "handed_back":
      return [changeButton(discardHandedBack, filter), changeButton(restoreHandedBack, filter)];
    case "blocked":
      return changeButton(park, filter);
    case "waiting":
      return [changeButton(park, filter), changeButton(retryNow, filter, { classes: ".primary", suffix: " now" })];
  }
}

function verdict(m) {
  switch (m.state) {
    case "parked":
      return notice("bad", `Parked: ${label(m.reason).toLowerCase()}`, errorText(m.error));
    case "waiting":
      return notice("warn", m.retry ? `Waiting for retry ${m.retry} of ${m.max_retries}` : "Waiting for its first delivery", errorText(m.error));
    case "discarded":
      return notice("quiet", "Discarded", m.note);
    case "handed_back":
      return m.unconfirmed
        ? notice("warn", "Handed back, unconfirmed", `${sentence(m.note)}. Check the consumer's own record, and then discard or restore it.`)
        : notice("info", "Handed back, waiting for proof", `${sentence(m.awaits)}. If it fails there, it returns to this page.`);
    case "blocked":
      return notice("warn", "Blocked", "It waits for ", link(`/messages/${m.behind}`, `message ${m.behind}`),
        ", which has the same order key, and uses up no retries meanwhile.");
  }
}

function bodyCard(m, chosen, choose) {
  const views = bodyViews(m);
  const view = views.find(({ name }) => name === chosen) ?? views[0];
  const switcher = h("div.tabs", null, views.map(({ name }) => h("button", { "aria-current": name === view.name && "true", onclick: () => choose(name) }, name)));
  return card(["Body", h("span.muted.small", null, size(m.body_size)), switcher, downloadButton(m)],
    m.body_size === 0 ? h("p.padded.muted", null, "The body is empty.") : h(`pre.body.${view.name.toLowerCase()}`, { tabindex: 0 }, view.content),
    view.covers < m.body_size && h("footer", null, `This display is cut: it shows the first ${size(view.covers)} of ${size(m.body_size)}. The download has all of it.`));
}

function details(m) {
  const like = (name, value) => value && link(url(m.state === "waiting" || m.state === "blocked" ? "/retries" : "/dead-letters", { route: m.route, [name]: value }), value);
  return facts([
    ["Route", link(url("/", { route: m.route }), m.route)],
    ["Topic", like("topic", m.topic)],
    ["Tag", like("tag", m.tag)],
    ["Keys", m.keys?.length && m.keys.map((key) => h("div", null, like("key", key)))],
    ["Order key", m.order_key && h("code", null, m.order_key)],
    ["Cause", like("cause", m.cause)],
    ["Policy", `${m.policy || "custom"}, ${m.max_retries} retries`],
    ["Next attempt", inFlight(m) && nextAttempt(m)],
    ["Sent", at(m.born_at)],
    ["Received", at(m.received_at)],
    ["Parked", at(m.parked_at)],
    ["Redrives", m.redrives],
    ["Latest job", m.job && link(`/jobs/${m.job}`, `Job ${m.job}`)],
    ["Idempotency key", h("code", null, m.idempotency_key)],
    ["Workflow", m.workflow_id && h("code", null, m.workflow_id)],
  ]);
}

const attemptColumns = [
  ["#", (attempt) => attempt.number],
  ["Outcome", (attempt) => badge(attempt.outcome)],
  ["Error", (attempt) => (attempt.error ? errorText(attempt.error) : none()), ".fill"],
  ["Finished", (attempt) => [at(attempt.finished_at), h("div.muted.small", null, `took ${number(attempt.duration_ms)} ms`)]],
];

const revisionColumns = (m) => [
  ["Version", (revision) => (revision.number === 1 ? "Original" : revision.number)],
  ["Replaced", (revision) => [at(revision.replaced_at), h("div.muted.small", null, `by ${revision.actor}`)]],
  ["Why, and its properties", (revision) => [revision.reason, propertyList(revision.properties)], ".fill"],
  ["Body", (revision) => h("div.row", null, size(revision.body_size), downloadButton(m, revision.number))],
];

export function messagePage(signal, id) {
  let view;
  return live(signal, {
    load: () => get(`/messages/${id}`, { route: parameter("route") }, signal),
    every: (m) => (inFlight(m) || m.awaits || m.behind ? 1 : 10),
    draw: (m, redraw) => [
      heading([`Message ${m.id}`, badge(m.state)], h("code", null, m.message_id), workflowButton(m.workflow_url), mayOperate() && actions(m)),
      h("div.stack", null, verdict(m),
        m.blocks > 0 && notice("warn", `It blocks ${plural(m.blocks, "later message")}`, "They follow once it has succeeded or is discarded.")),
      h("div.split", null,
        h("div.stack", null,
          bodyCard(m, view, (name) => {
            view = name;
            redraw();
          }),
          card("Attempts", m.history?.length ? table(attemptColumns, m.history) : h("p.padded.muted", null, "Reprise has not attempted it."))),
        h("div.stack", null,
          card("Details", h("div.padded", null, details(m))),
          Object.keys(m.properties ?? {}).length > 0 && card("Properties", h("div.padded", null, propertyList(m.properties))))),
      m.revisions?.length > 0 && card("Earlier versions", table(revisionColumns(m), m.revisions)),
      m.audit?.length > 0 && card("Audit trail", auditTable(m.audit)),
    ],
  });
}
