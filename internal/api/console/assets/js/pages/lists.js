// The two lists of messages: dead letters, and retries that wait.
import { changeButton, discard, discardHandedBack, park, restore, restoreHandedBack, retryNow } from "../actions/change.js";
import { askRedrive } from "../actions/redrive.js";
import { askExport, askImport } from "../actions/transfer.js";
import { get, url } from "../api.js";
import { h } from "../dom.js";
import { currentFilter, narrows } from "../filter.js";
import { label, local, number, plural, relative } from "../format.js";
import { t } from "../language.js";
import { parameter } from "../router.js";
import { Selection } from "../selection.js";
import { mayOperate, mayRead } from "../session.js";
import { filterForm } from "../ui/filters.js";
import { live, refresh } from "../ui/live.js";
import { ago, aside, badge, button, card, clip, empty, heading, linkButton, messageLink } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";
import { noDeadLetters, showsParked, waysOut } from "./causes.js";

const summaryColumns = [
  [t`Message`, (m) => [messageLink(m.id, m.message_id), aside([m.route, m.tag, ...(m.keys ?? [])].filter(Boolean).join(" · "))]],
  [t`Last error`, (m) => clip(m.error || m.cause), ".fill"],
  [t`Attempts`, (m) => m.attempts, ".number"],
];

/**
 * A page of messages that can be ticked. actions(filter, options, rows) gives the buttons for
 * the ticked rows or, when none is ticked, for all that the filter matches.
 */
function messageList(signal, { path, noun, columns, nothing, actions, every }) {
  const filter = currentFilter();
  const selection = new Selection(url(path, filter));
  // A search of the bodies may read all of them.
  const seconds = filter.body ? 0 : every;
  let count = null;
  let countTurn = 0;
  let loadedAt;
  let redrawList = () => {};

  // A count can take far longer than a page, so the page does not wait for it.
  async function recount() {
    const turn = ++countTurn;
    const result = await get(`${path}/count`, filter, signal).catch(() => null);
    if (turn !== countTurn) return;
    count = result?.count;
    redrawList();
  }

  function select(rows, ticked) {
    selection.set(rows, ticked);
    redrawList();
  }

  function draw({ items, next }, redraw) {
    redrawList = redraw;
    const freshness = h("div.row.small.muted", null, seconds ? t`Updated live` : [t`As of ${local(loadedAt)}`, button(t`Refresh`, refresh, ".small")]);
    if (items.length === 0) return [card(null, nothing(filter), pager(next)), freshness];
    const chosen = selection.rows;
    const tick = (rows, name) => h("input", {
      type: "checkbox", "aria-label": name, checked: rows.every((row) => selection.has(row)), onchange: ({ target }) => select(rows, target.checked),
    });
    const title = chosen.length ? t`${number(chosen.length)} selected` : count ? plural(count, noun) : count === null ? t`Counting…` : t`Matches`;
    const scope = chosen.length ? { id: chosen.map(({ id }) => String(id)), ...(filter.state && { state: filter.state }) } : filter;
    const options = { classes: ".small", wording: chosen.length ? "selected" : "all", changed: () => selection.clear() };
    const tools = [
      button(t`Select this page`, () => select(items, true), ".small.narrow-only"),
      chosen.length > 0 && button(t`Clear the selection`, () => select(chosen, false), ".small"),
      actions(scope, options, chosen),
    ];
    const tickColumn = [tick(items, t`Select this page`), (m) => tick([m], t`Select message ${m.id}`)];
    return [card([title, tools], table([tickColumn, ...summaryColumns, ...columns], items, ({ id }) => id), pager(next)), freshness];
  }

  return live(signal, {
    async load() {
      recount();
      const page = await get(path, { ...filter, cursor: parameter("cursor") }, signal);
      loadedAt = Date.now();
      return page;
    },
    every: () => seconds,
    draw,
  });
}

function deadLetterActions(filter, options, chosen) {
  const has = (state) => (chosen.length ? chosen.some((m) => m.state === state) : (parameter("state") || "parked") === state);
  return [
    mayRead() && button(chosen.length ? t`Export selected` : t`Export all`, () => askExport(filter), ".small"),
    mayOperate() && has("discarded") && changeButton(restore, filter, options),
    mayOperate() && has("handed_back") && !has("discarded") && changeButton(restoreHandedBack, filter, options),
    mayOperate() && has("handed_back") && !has("parked") && changeButton(discardHandedBack, filter, options),
    mayOperate() && has("parked") && [
      changeButton(discard, filter, options),
      button(chosen.length ? t`Redrive selected` : t`Redrive all`, () => askRedrive({ ...filter, state: ["parked"] }, options.changed), ".small.primary"),
    ],
  ];
}

export const deadLettersPage = (signal) => [
  heading(t`Dead letters`, t`Kept byte for byte until they are resolved or discarded.`,
    linkButton(url("/causes", currentFilter()), t`Group by cause`), mayOperate() && button(t`Import`, askImport)),
  filterForm(signal, true),
  messageList(signal, {
    path: "/dead-letters", noun: t`dead letter`, nothing: noDeadLetters, actions: deadLetterActions, every: 0,
    columns: [
      !showsParked() && [t`State`, (m) => badge(m.unconfirmed ? "unconfirmed" : m.state)],
      [t`Parked at`, (m) => [ago(m.parked_at), aside(m.blocks ? t`${label(m.reason)}, blocks ${number(m.blocks)}` : label(m.reason ?? ""))]],
    ],
  }),
];

export const nextAttempt = (m) => (m.running ? t`Running` : Date.parse(m.due_at) < Date.now() ? t`Due ${relative(m.due_at)}` : ago(m.due_at));

export const retriesPage = (signal) => [
  heading(t`Retries`, t`Messages that wait for their next attempt, or for an earlier message with their order key.`),
  filterForm(signal, false),
  messageList(signal, {
    path: "/retries", noun: t`waiting message`, every: 5,
    columns: [[t`Next attempt`, (m) => (m.behind
      ? [badge("blocked"), messageLink(m.behind, t`Behind ${m.behind}`)]
      : [nextAttempt(m), aside(m.retry ? t`Retry number ${m.retry}` : t`Delivery or redrive`)])]],
    nothing: (filter) => (narrows(filter)
      ? empty("search", t`Nothing matches`, t`No waiting message passes these filters.`, waysOut(filter))
      : empty("check", t`Nothing is waiting`, t`A message that fails shows here until it succeeds or is parked.`)),
    actions: (filter, options) => mayOperate() && [
      changeButton(park, filter, options),
      changeButton(retryNow, filter, options),
    ],
  }),
];
