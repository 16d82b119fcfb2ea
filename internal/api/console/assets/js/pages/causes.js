import { changeButton, discard } from "../actions/change.js";
import { askRedrive } from "../actions/redrive.js";
import { get, url } from "../api.js";
import { h } from "../dom.js";
import { currentFilter, narrows } from "../filter.js";
import { number, plural } from "../format.js";
import { t } from "../language.js";
import { parameter } from "../router.js";
import { mayOperate } from "../session.js";
import { filterForm } from "../ui/filters.js";
import { live } from "../ui/live.js";
import { ago, bar, button, card, clip, empty, heading, linkButton } from "../ui/parts.js";
import { table } from "../ui/table.js";

export const showsParked = () => ["", "parked"].includes(parameter("state"));

/** What to try when a search finds nothing. People paste message IDs into any box. */
export function waysOut(filter) {
  const q = (filter.error ?? filter.body ?? filter.key ?? filter.message_id)?.[0];
  return h("div.row", null, linkButton(location.pathname, t`Clear the filters`), q && linkButton(url("/find", { q }), t`Look for it as an ID or a key`));
}

/** What a list of dead letters shows when it has none. */
export const noDeadLetters = (filter) => (narrows(filter) || !showsParked()
  ? empty("search", t`Nothing matches`, t`Remove a filter, or look in another state.`, waysOut(filter))
  : empty("check", t`The DLQ is empty`, t`A message that runs out of retries is kept here, with its error, until you redrive or discard it.`));

export function causeTable(causes, filter) {
  const within = (cause) => ({ ...filter, route: [cause.route], cause: [cause.cause] });
  return table([
    [t`Cause`, (cause) => [
      h("a.title", { href: url("/dead-letters", within(cause)) }, cause.cause),
      h("a.muted.small", { href: `/messages/${cause.sample_id}` }, clip(cause.sample_error ? t`Sample: ${cause.sample_error}` : t`Open a sample`)),
    ], ".fill"],
    [t`Route`, (cause) => clip(cause.route, ".name")],
    [t`Messages`, (cause) => [h("strong", null, number(cause.count)), bar([["bad", cause.count]], causes[0].count)], ".number"],
    [t`First seen`, (cause) => ago(cause.first_seen)],
    [t`Last seen`, (cause) => ago(cause.last_seen)],
    mayOperate() && showsParked() && ["", (cause) => h("div.row", null,
      button(t`Redrive`, () => askRedrive(within(cause)), ".small"), changeButton(discard, within(cause), { classes: ".small" }))],
  ], causes, ({ route, id }) => `${route}/${id}`);
}

export function causesPage(signal) {
  const filter = currentFilter();
  return [
    heading(t`Causes`, t`Dead letters grouped by error, with IDs, numbers and times folded away.`),
    filterForm(signal, true),
    live(signal, {
      load: () => get("/dead-letters/causes", filter, signal),
      every: () => (filter.body ? 0 : 5),
      draw: ({ items, total }) => (items.length === 0 ? card(null, noDeadLetters(filter))
        : card(total > items.length ? t`The ${items.length} largest of ${number(total)} causes` : plural(total, t`cause`), causeTable(items, filter))),
    }),
  ];
}
