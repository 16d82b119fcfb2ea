import { get, url } from "../api.js";
import { h } from "../dom.js";
import { label, plural } from "../format.js";
import { go, here, parameter } from "../router.js";
import { routeSelect } from "../ui/filters.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { at, card, clip, empty, heading, link, none } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";

function affected({ count, messages }) {
  if (count === 0) return none();
  return count === 1 ? link(`/messages/${messages[0]}`, `Message ${messages[0]}`) : plural(count, "message");
}

export const auditTable = (entries) => table([
  ["When", (entry) => at(entry.at)],
  ["Who", ({ actor }) => h("a.title.clip", { href: url("/audit", { actor }) }, actor)],
  ["What", ({ action }) => h("a.title", { href: url("/audit", { action }) }, label(action))],
  ["Why", ({ reason, detail }) => [reason || (!detail && none()), detail && h("div.muted.small", null, detail)], ".fill"],
  ["Route", ({ route }) => (route ? clip(route) : none())],
  ["Messages", affected],
  ["Job", ({ job }) => (job ? link(`/jobs/${job}`, `Job ${job}`) : none())],
], entries);

export function auditPage(signal) {
  const filter = Object.fromEntries(["route", "actor", "action", "job"].map((name) => [name, parameter(name)]));
  const filtered = Object.values(filter).some(Boolean);
  const search = (name, text) => h("input", { type: "search", name, value: filter[name], placeholder: text, "aria-label": text });

  function onsubmit(event) {
    event.preventDefault();
    const typed = Object.fromEntries(new FormData(event.target));
    go(here({ ...typed, action: typed.action.trim().toLowerCase().replaceAll(" ", "_") }));
  }

  return [
    heading("Audit trail", "Every change: who, what, when and why."),
    h("form.filters", { role: "search", onsubmit }, h("div.row", null,
      routeSelect(signal, "All routes", ({ target }) => target.form.requestSubmit()),
      search("actor", "Who"), search("action", "What, such as discard"), search("job", "Job number"),
      h("button.button", null, icon("search"), "Search"), filtered && link("/audit", "Clear all"))),
    live(signal, {
      load: () => get("/audit", { ...filter, cursor: parameter("cursor") }, signal),
      draw: ({ items, next }) => card(null, items.length ? auditTable(items)
        : empty("list", filtered ? "Nothing matches" : "No changes yet", "Redrives, edits, discards, pauses and signals are recorded here."), pager(next)),
    }),
  ];
}
