// The two lists of messages: dead letters, and retries that wait.
import { changeButton, discard, discardHandedBack, park, restore, restoreHandedBack, retryNow } from "../actions/change.js";
import { askRedrive } from "../actions/redrive.js";
import { askExport, askImport } from "../actions/transfer.js";
import { get, url } from "../api.js";
import { h } from "../dom.js";
import { currentFilter, narrows } from "../filter.js";
import { label, number, plural } from "../format.js";
import { parameter } from "../router.js";
import { mayOperate } from "../session.js";
import { filterForm } from "../ui/filters.js";
import { live } from "../ui/live.js";
import { ago, aside, badge, button, card, clip, empty, heading, linkButton, messageLink } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";
import { noDeadLetters, showsParked } from "./causes.js";

const summaryColumns = [
  ["Message", (m) => [messageLink(m.id, m.message_id), aside([m.route, m.tag, ...(m.keys ?? [])].filter(Boolean).join(" · "))]],
  ["Last error", (m) => clip(m.error), ".fill"],
  ["Attempts", (m) => m.attempts, ".number"],
];

/**
 * A page of messages that can be ticked. actions(filter, options, rows) gives the buttons for
 * the ticked rows or, when none is ticked, for all that the filter matches.
 */
function messageList(signal, { path, noun, columns, nothing, actions, every }) {
  const filter = currentFilter();
  const ticked = new Set();
  let count = null;
  let countTurn = 0;
  let redrawList = () => {};

  // A count can take far longer than a page, so the page does not wait for it.
  async function recount() {
    const turn = ++countTurn;
    const result = await get(`${path}/count`, filter, signal).catch(() => null);
    if (turn !== countTurn) return;
    count = result?.count;
    redrawList();
  }

  function draw({ items, next }, redraw) {
    redrawList = redraw;
    if (items.length === 0) return card(null, nothing(filter), pager(next));
    const chosen = items.filter(({ id }) => ticked.has(id));
    const tick = (rows, name) => h("input", {
      type: "checkbox", "aria-label": name, checked: rows.every(({ id }) => ticked.has(id)),
      onchange({ target }) {
        for (const { id } of rows) ticked[target.checked ? "add" : "delete"](id);
        redraw();
      },
    });
    const title = chosen.length ? `${number(chosen.length)} selected` : count ? plural(count, noun) : count === null ? "Counting…" : "Matches";
    const scope = chosen.length ? { id: chosen.map(({ id }) => String(id)), ...(filter.state && { state: filter.state }) } : filter;
    const options = { classes: ".small", suffix: chosen.length ? " selected" : " all", changed: () => ticked.clear() };
    return card([title, actions(scope, options, chosen)],
      table([[tick(items, "Select this page"), (m) => tick([m], `Select message ${m.id}`)], ...summaryColumns, ...columns], items),
      pager(next));
  }

  return live(signal, {
    load() {
      recount();
      return get(path, { ...filter, cursor: parameter("cursor") }, signal);
    },
    every: () => (narrows(filter) || ticked.size ? 0 : every),
    draw,
  });
}

function deadLetterActions(filter, options, chosen) {
  const has = (state) => (chosen.length ? chosen.some((m) => m.state === state) : (parameter("state") || "parked") === state);
  return [
    button(`Export${options.suffix}`, () => askExport(filter), ".small"),
    mayOperate() && has("discarded") && changeButton(restore, filter, options),
    mayOperate() && has("handed_back") && !has("discarded") && changeButton(restoreHandedBack, filter, options),
    mayOperate() && has("handed_back") && !has("parked") && changeButton(discardHandedBack, filter, options),
    mayOperate() && has("parked") && [
      changeButton(discard, filter, options),
      button(`Redrive${options.suffix}`, () => askRedrive({ ...filter, state: ["parked"] }), ".small.primary"),
    ],
  ];
}

export const deadLettersPage = (signal) => [
  heading("Dead letters", "Kept byte for byte until they are resolved or discarded.",
    linkButton(url("/causes", currentFilter()), "Group by cause"), mayOperate() && button("Import", askImport)),
  filterForm(signal, true),
  messageList(signal, {
    path: "/dead-letters", noun: "dead letter", nothing: noDeadLetters, actions: deadLetterActions, every: 0,
    columns: [
      !showsParked() && ["State", (m) => badge(m.unconfirmed ? "unconfirmed" : m.state)],
      ["Parked", (m) => [ago(m.parked_at), aside(label(m.reason) + (m.blocks ? `, blocks ${number(m.blocks)}` : ""))]],
    ],
  }),
];

export const nextAttempt = (m) => (m.running ? "Running" : Date.parse(m.due_at) < Date.now() ? ["Due ", ago(m.due_at)] : ago(m.due_at));

export const retriesPage = (signal) => [
  heading("Retries", "Messages that wait for their next attempt, or for an earlier message with their order key."),
  filterForm(signal, false),
  messageList(signal, {
    path: "/retries", noun: "waiting message", every: 5,
    columns: [["Next attempt", (m) => (m.behind
      ? [badge("blocked"), messageLink(m.behind, `Behind ${m.behind}`)]
      : [nextAttempt(m), aside(m.retry ? `Retry ${m.retry}` : "Delivery or redrive")])]],
    nothing: (filter) => (narrows(filter)
      ? empty("search", "Nothing matches", "No waiting message passes these filters.", linkButton("/retries", "Clear the filters"))
      : empty("check", "Nothing is waiting", "A message that fails shows here until it succeeds or is parked.")),
    actions: (filter, options) => mayOperate() && [
      changeButton(park, filter, options),
      changeButton(retryNow, filter, { ...options, suffix: `${options.suffix} now` }),
    ],
  }),
];
