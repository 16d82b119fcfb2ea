import { changeButton, discard, discardHandedBack, park, reportFailure, restore, restoreHandedBack, retryNow } from "../actions/change.js";
import { askEdit } from "../actions/edit.js";
import { askRedriveOne } from "../actions/redrive.js";
import { download, get, request, url } from "../api.js";
import { h } from "../dom.js";
import { label, number, plural, sentence, size } from "../format.js";
import { t } from "../language.js";
import { parameter } from "../router.js";
import { mayOperate, mayRead } from "../session.js";
import { bodyViews } from "../ui/body.js";
import { live } from "../ui/live.js";
import { obstacles } from "../ui/obstacles.js";
import { changesCard } from "../ui/original.js";
import { at, badge, button, card, facts, heading, link, none, notice, workflowButton } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { auditTable } from "./audit.js";
import { nextAttempt } from "./lists.js";

const inFlight = (m) => m.state === "waiting" || m.state === "redriving";
const errorText = (text) => h("pre.error-text", null, text);
const propertyList = (properties) => facts(Object.entries(properties ?? {}).map(([name, value]) => [name, h("code", null, value)]));

const downloadButton = ({ id }, revision = 0) => button(t`Download`,
  () => download(`/messages/${id}/body`, { revision }, `message-${id}${revision ? `-revision-${revision}` : ""}.bin`).catch(reportFailure), ".small");

function actions(m) {
  const offer = (change, classes = "") => changeButton(change, { id: [String(m.id)] }, { classes, generation: m.generation });
  switch (m.state) {
    case "parked":
      return [offer(discard), button(t`Edit`, () => askEdit(m).catch(reportFailure)), button(t`Redrive`, () => askRedriveOne(m), ".primary")];
    case "discarded":
      return offer(restore, ".primary");
    case "handed_back":
      return [offer(discardHandedBack), offer(restoreHandedBack)];
    case "blocked":
      return offer(park);
    case "waiting":
      return [offer(park), offer(retryNow, ".primary")];
  }
}

function verdict(m) {
  switch (m.state) {
    case "parked":
      return notice("bad", t`Parked: ${label(m.reason).toLowerCase()}`, errorText(m.error || m.cause));
    case "waiting":
      return notice("warn", m.retry ? t`Waiting for retry ${m.retry} of ${m.max_retries}` : t`Waiting for its first delivery`, errorText(m.error || m.cause));
    case "discarded":
      return notice("quiet", t`Discarded`, m.note);
    case "handed_back":
      return m.unconfirmed
        ? notice("warn", t`Handed back, unconfirmed`, t`${sentence(m.note)}. Check the consumer's own record, and then discard or restore it.`)
        : notice("info", t`Handed back, waiting for proof`, t`${sentence(m.awaits)}. If it fails there, it returns to this page.`);
    case "blocked":
      return notice("warn", t`Blocked`, t`It waits for an earlier message with the same order key, and uses up no retries meanwhile.`, " ",
        link(`/messages/${m.behind}`, t`Message ${m.behind}`));
  }
}

function bodyCard(m, chosen, choose) {
  const views = bodyViews(m);
  const view = views.find(({ name }) => name === chosen) ?? views[0];
  const switcher = h("div.tabs", null, views.map(({ name }) => h("button", { "aria-current": name === view.name && "true", onclick: () => choose(name) }, name)));
  return card([t`Body`, h("span.muted.small", null, size(m.body_size)), switcher, downloadButton(m)],
    m.body_size === 0 ? h("p.padded.muted", null, t`The body is empty.`) : h(`pre.body.${view.kind}`, { tabindex: 0 }, view.content),
    view.covers < m.body_size && h("footer", null, t`This display is cut: it shows the first ${size(view.covers)} of ${size(m.body_size)}. The download has all of it.`));
}

const workflowLine = ({ id, url: href, shared }) => h("div", null,
  /^https?:/.test(href) ? h("a.mono", { href, target: "_blank", rel: "noreferrer" }, id) : h("code", null, id),
  shared && h("div.muted.small", null, t`Shared with other messages, so the retry and the error that Temporal shows may be theirs.`));

function details(m) {
  const like = (name, value) => value && link(url(m.state === "waiting" || m.state === "blocked" ? "/retries" : "/dead-letters", { route: m.route, [name]: value }), value);
  return facts([
    [t`Route`, link(url("/", { route: m.route }), m.route)],
    [t`Topic`, like("topic", m.topic)],
    [t`Tag`, like("tag", m.tag)],
    [t`Keys`, m.keys?.length && m.keys.map((key) => h("div", null, like("key", key)))],
    [t`Order key`, m.order_key && h("code", null, m.order_key)],
    [t`Cause`, like("cause", m.cause)],
    [t`Policy`, t`${m.policy || t`custom`}, retries: ${m.max_retries}`],
    [t`Next attempt`, inFlight(m) && nextAttempt(m)],
    [t`Sent`, at(m.born_at)],
    [t`Received`, at(m.received_at)],
    [t`Parked at`, at(m.parked_at)],
    [t`Redrives`, m.redrives],
    [t`Latest job`, m.job && link(`/jobs/${m.job}`, t`Job ${m.job}`)],
    [t`Idempotency key`, h("code", null, m.idempotency_key)],
    [t`Workflows`, m.workflows?.map(workflowLine)],
  ]);
}

const attemptColumns = [
  ["#", (attempt) => attempt.number],
  [t`Outcome`, (attempt) => badge(attempt.outcome)],
  [t`Error`, (attempt) => (attempt.error ? errorText(attempt.error) : none()), ".fill"],
  [t`Finished at`, (attempt) => [at(attempt.finished_at), h("div.muted.small", null, t`took ${number(attempt.duration_ms)} ms`)]],
];

const revisionColumns = (m) => [
  [t`Version`, (revision) => (revision.number === 1 ? t`Original` : revision.number)],
  [t`Replaced`, (revision) => [at(revision.replaced_at), h("div.muted.small", null, t`by ${revision.actor}`)]],
  [t`Why, and its properties`, (revision) => [revision.reason, propertyList(revision.properties)], ".fill"],
  [t`Body`, (revision) => h("div.row", null, size(revision.body_size), downloadButton(m, revision.number))],
];

/** Null if there is no comparing it with the present body on the page. */
async function originalText(m, signal) {
  const mostBytes = 256 * 1024;
  if (m.body_base64 || m.body_cut || m.revisions[0].body_size > mostBytes) return null;
  return (await request(`/messages/${m.id}/body`, { revision: 1 }, { signal })).text();
}

export function messagePage(signal, id) {
  let view;
  let original;
  let overview;
  return live(signal, {
    async load() {
      const m = await get(`/messages/${id}`, { route: parameter("route") }, signal).catch((error) => {
        // Several messages have this ID.
        if (error.status === 409) location.replace(url("/find", { q: decodeURIComponent(id) }));
        throw error;
      });
      if (original === undefined && m.revisions.length > 0 && mayRead()) original = await originalText(m, signal);
      overview = await get("/overview", {}, signal);
      return m;
    },
    every: (m) => (inFlight(m) || m.awaits || m.behind ? 1 : 10),
    draw: (m, redraw) => [
      heading([t`Message ${m.id}`, badge(m.state)], h("code", null, m.message_id), workflowButton(m.workflow_url), mayOperate() && actions(m)),
      h("div.stack", null, obstacles(overview, m.route), verdict(m),
        m.blocks > 0 && notice("warn", t`It blocks ${plural(m.blocks, t`later message`)}`, t`They follow once it has succeeded or is discarded.`)),
      h("div.split", null,
        h("div.stack", null,
          mayRead() && bodyCard(m, view, (name) => {
            view = name;
            redraw();
          }),
          original !== undefined && changesCard(m, original),
          card(t`Attempts`, m.history?.length ? table(attemptColumns, m.history) : h("p.padded.muted", null, t`Reprise has not attempted it.`))),
        h("div.stack", null,
          card(t`Details`, h("div.padded", null, details(m))),
          Object.keys(m.properties ?? {}).length > 0 && card(t`Properties`, h("div.padded", null, propertyList(m.properties))))),
      mayRead() && m.revisions?.length > 0 && card(t`Earlier versions`, table(revisionColumns(m), m.revisions)),
      m.audit?.length > 0 && card(t`Audit trail`, auditTable(m.audit)),
    ],
  });
}
