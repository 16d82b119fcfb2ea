import { changeButton, discard } from "../actions/change.js";
import { askRedrive } from "../actions/redrive.js";
import { get, url } from "../api.js";
import { h } from "../dom.js";
import { currentFilter, narrows } from "../filter.js";
import { number, plural } from "../format.js";
import { parameter } from "../router.js";
import { mayOperate } from "../session.js";
import { filterForm } from "../ui/filters.js";
import { live } from "../ui/live.js";
import { ago, bar, button, card, clip, empty, heading, linkButton } from "../ui/parts.js";
import { table } from "../ui/table.js";

export const showsParked = () => ["", "parked"].includes(parameter("state"));

/** What a list of dead letters shows when it has none. */
export const noDeadLetters = (filter) => (narrows(filter) || !showsParked()
  ? empty("search", "Nothing matches", "Remove a filter, or look in another state.", linkButton(location.pathname, "Clear the filters"))
  : empty("check", "The DLQ is empty", "A message that runs out of retries is kept here, with its error, until you redrive or discard it."));

function causeTable(causes, filter) {
  const within = (cause) => ({ ...filter, route: [cause.route], cause: [cause.cause] });
  return table([
    ["Cause", (cause) => [
      h("a.title", { href: url("/dead-letters", within(cause)) }, cause.cause),
      h("a.muted.small", { href: `/messages/${cause.sample_id}`, "aria-label": "Open a sample" }, clip(`Sample: ${cause.sample_error}`)),
    ], ".fill"],
    ["Route", (cause) => clip(cause.route)],
    ["Messages", (cause) => [h("strong", null, number(cause.count)), bar([["bad", cause.count]], causes[0].count)], ".number"],
    ["First seen", (cause) => ago(cause.first_seen)],
    ["Last seen", (cause) => ago(cause.last_seen)],
    mayOperate() && showsParked() && ["", (cause) => h("div.row", null,
      button("Redrive", () => askRedrive(within(cause)), ".small"), changeButton(discard, within(cause), { classes: ".small" }))],
  ], causes);
}

export function causesPage(signal) {
  const filter = currentFilter();
  return [
    heading("Causes", "Dead letters grouped by error, with IDs, numbers and times folded away."),
    filterForm(signal, true),
    live(signal, {
      load: () => get("/dead-letters/causes", filter, signal),
      every: () => (filter.body ? 0 : 5),
      draw: ({ items, total }) => (items.length === 0 ? card(null, noDeadLetters(filter))
        : card(total > items.length ? `The ${items.length} largest of ${number(total)} causes` : plural(total, "cause"), causeTable(items, filter))),
    }),
  ];
}
