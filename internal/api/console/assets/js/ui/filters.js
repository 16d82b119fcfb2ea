// The search form above a list. Submitting it changes the address, and the address fills it in.
import { get, url } from "../api.js";
import { h } from "../dom.js";
import { currentFilter, describeTerm, filterNames, isTime } from "../filter.js";
import { label, local } from "../format.js";
import { t } from "../language.js";
import { go, here, parameter } from "../router.js";
import { mayRead } from "../session.js";
import { field, select } from "./dialog.js";
import { icon } from "./icons.js";
import { button, link } from "./parts.js";

const states = ["redriving", "handed_back", "resolved", "discarded", "done"];
const reasons = ["exhausted", "permanent", "max_age", "redrive_failed", "outcome_unknown", "conflict", "bounced", "undecodable", "operator", "workflow_ended", "imported", "expired"];
const choices = (names) => names.map((name) => [name, label(name)]);
const submitForm = ({ target }) => target.form.requestSubmit();

/** A list of the routes that fills itself in. */
export function routeSelect(signal, blank, onchange, chosen = parameter("route")) {
  const element = select({ name: "route", "aria-label": t`Route`, onchange }, [["", blank], ...(chosen ? [[chosen, chosen]] : [])], chosen);
  get("/overview", {}, signal).then(
    ({ routes }) => element.append(...routes.filter(({ name }) => name !== chosen).map(({ name }) => new Option(name, name))),
    () => {}); // The page's own request reports the failure.
  return element;
}

function valuesOf(form, filter) {
  const data = new FormData(form);
  const values = Object.fromEntries([...data.keys()].map((name) => [name, data.getAll(name).map((value) => String(value).trim())]));
  values.id = values.id[0].split(/[\s,]+/);
  for (const name of ["since", "until"]) {
    const typed = values[name][0] && new Date(values[name][0]);
    // The field has no fractions of a second, so an untouched time is kept as it was.
    if (typed && filter[name] && local(filter[name][0]) === local(typed)) values[name] = filter[name];
    // A time that is copied from a row must find that row, so "until" takes in the whole second.
    else values[name] = typed ? [typed.toISOString().replace(".000Z", name === "until" ? ".999999Z" : "Z")] : [];
  }
  return values;
}

/** deadLetters adds the fields that a waiting message does not have. */
export function filterForm(signal, deadLetters) {
  const filter = currentFilter();
  const input = (name, attributes = {}) => h("input", { name, value: parameter(name), autocomplete: "off", ...attributes });
  const search = (name, text) => input(name, { type: "search", placeholder: text, "aria-label": text });
  const time = (name) => input(name, { type: "datetime-local", step: 1, value: filter[name] && local(filter[name][0]).replace(" ", "T") });
  const more = h("div.card.padded.fields", { hidden: true },
    ["topic", "tag", "key", "message_id", "cause", "workflow"].map((name) => field(filterNames[name], input(name))),
    field(t`Reprise's IDs`, input("id", { value: filter.id?.join(" "), placeholder: "7300001042 7300001043" })),
    mayRead() && [...(filter.property ?? []), ""].map((value) => field(t`Property`, input("property", { value, placeholder: "NAME=VALUE" }))),
    deadLetters && field(filterNames.reason, select({ name: "reason" }, [["", t`Any reason`], ...choices(reasons)], parameter("reason"))),
    Object.keys(filterNames).filter(isTime).map((name) => field(t`${filterNames[name]} (local time)`, time(name))));
  const toggle = button(t`More filters`, () => {
    more.hidden = !more.hidden;
    toggle.ariaExpanded = String(!more.hidden);
  });
  const chips = Object.entries(filter).map(([name, values]) =>
    h("a.chip", { href: here({ [name]: null }), title: t`Remove this filter` }, h("span", null, describeTerm(name, values)), icon("close")));

  function onsubmit(event) {
    event.preventDefault();
    go(url(location.pathname, { change: filter.change, failed_in: filter.failed_in, ...valuesOf(event.target, filter) }));
  }

  return h("form.filters", { role: "search", onsubmit },
    h("div.row", null,
      routeSelect(signal, t`All routes`, submitForm),
      deadLetters && select({ name: "state", "aria-label": t`State`, onchange: submitForm }, [["", t`Parked`], ...choices(states), ["all", t`Any state`]], parameter("state")),
      mayRead() && [search("error", t`Text in the error`), search("body", t`Text in the body`)],
      toggle, h("button.button", null, icon("search"), t`Search`)),
    more,
    chips.length > 0 && h("div.row.small", null, chips, link(location.pathname, t`Clear all`)));
}
