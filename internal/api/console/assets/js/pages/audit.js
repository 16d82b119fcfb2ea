import { get, url } from "../api.js";
import { h } from "../dom.js";
import { label, plural } from "../format.js";
import { t } from "../language.js";
import { go, here, parameter } from "../router.js";
import { routeSelect } from "../ui/filters.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { at, card, clip, empty, heading, link, none } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";

function affected({ id, count, messages }) {
  if (count === 0) return none();
  return count === 1 ? link(`/messages/${messages[0]}`, t`Message ${messages[0]}`) : link(url("/dead-letters", { change: id, state: "all" }), plural(count, t`message`));
}

export const auditTable = (entries) => table([
  [t`When`, (entry) => at(entry.at)],
  [t`Who`, ({ actor }) => h("a.title.clip", { href: url("/audit", { actor }) }, actor)],
  [t`What`, ({ action }) => h("a.title", { href: url("/audit", { action }) }, label(action))],
  [t`Why`, ({ reason, detail }) => [reason || (!detail && none()), detail && h("div.muted.small", null, detail)], ".fill"],
  [t`Route`, ({ route }) => (route ? clip(route, ".name") : none())],
  [t`Messages`, affected],
  [t`Job`, ({ job }) => (job ? link(`/jobs/${job}`, t`Job ${job}`) : none())],
], entries);

export function auditPage(signal) {
  const filter = Object.fromEntries(["route", "actor", "action", "job", "text"].map((name) => [name, parameter(name)]));
  const filtered = Object.values(filter).some(Boolean);
  const search = (name, text) => h("input", { type: "search", name, value: filter[name], placeholder: text, "aria-label": text });

  function onsubmit(event) {
    event.preventDefault();
    const typed = Object.fromEntries(new FormData(event.target));
    go(here({ ...typed, action: String(typed.action).trim().toLowerCase().replaceAll(" ", "_") }));
  }

  return [
    heading(t`Audit trail`, t`Every change, and every reading of a body: who, what, when and why.`),
    h("form.filters", { role: "search", onsubmit }, h("div.row", null,
      routeSelect(signal, t`All routes`, ({ target }) => target.form.requestSubmit()),
      search("actor", t`Who`), search("action", t`What, such as discard`), search("job", t`Job number`), search("text", t`Text in the reason`),
      h("button.button", null, icon("search"), t`Search`), filtered && link("/audit", t`Clear all`))),
    live(signal, {
      load: () => get("/audit", { ...filter, cursor: parameter("cursor") }, signal),
      draw: ({ items, next }) => card(null, items.length ? auditTable(items)
        : empty("list", filtered ? t`Nothing matches` : t`No changes yet`, t`Redrives, edits, discards, pauses and signals are recorded here.`), pager(next)),
    }),
  ];
}
