// "What happened to this message?"
import { get, url } from "../api.js";
import { h } from "../dom.js";
import { plural, sentence } from "../format.js";
import { t } from "../language.js";
import { go, parameter } from "../router.js";
import { icon } from "../ui/icons.js";
import { live } from "../ui/live.js";
import { aside, at, badge, card, clip, empty, heading, link, messageLink, none, notice } from "../ui/parts.js";
import { table } from "../ui/table.js";

/**
 * @typedef {{route: string, message_id: string, keys?: string[], state: string, at?: string, id?: number, attempts?: number, cause?: string}} Trace
 * @typedef {{items: Trace[], gaps?: string[]}} Traces
 */

const mostTerms = 10;

/** @type {Record<string, string>} */
const fates = {
  delivered: t`It succeeded at the first try.`,
  delivering: t`Its first delivery is under way.`,
  duplicate: t`It was dropped, because another message has its dedupe key.`,
  no_record: t`It is on the broker: not read yet, filtered out, or older than dedupe keys are kept.`,
};

/** @param {Trace} trace */
function story({ state, id, attempts = 0, cause = "" }) {
  if (state === "duplicate" && id) return [fates[state], " ", link(`/messages/${id}`, t`See the original`)];
  return fates[state] ?? [clip(cause), aside(plural(attempts, t`attempt`))];
}

/** @type {[string, (trace: Trace) => unknown, string?][]} */
const columns = [
  [t`Message`, (m) => [m.id && m.state !== "duplicate" ? messageLink(m.id, m.message_id) : clip(m.message_id, ".mono"), aside((m.keys ?? []).join(" "))]],
  [t`Route`, (m) => clip(m.route, ".name")],
  [t`State`, (m) => badge(m.state)],
  [t`What happened`, story, ".fill"],
  [t`When`, (m) => at(m.at) || none()],
];

/** @param {Traces[]} answers */
function results(answers) {
  const traces = new Map(answers.flatMap(({ items }) => items).map((trace) => [JSON.stringify(trace), trace]));
  return [
    [...new Set(answers.flatMap(({ gaps = [] }) => gaps))].map((gap) => notice("warn", null, sentence(gap))),
    card(null, traces.size ? table(columns, [...traces.values()])
      : empty("search", t`No message has that ID or key`, t`Reprise does not hold it, and the broker does not have it.`)),
  ];
}

/** @param {AbortSignal} signal */
export function findPage(signal) {
  const typed = parameter("q").trim();
  // An ID can have spaces, so the whole text is looked for as well as its words.
  const terms = [...new Set([typed, ...typed.split(/[\s,]+/)])].filter(Boolean);
  const box = h("input", { type: "search", name: "q", value: typed, autofocus: true, placeholder: t`Message IDs or keys`, "aria-label": t`Message IDs or keys` });

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    go(url("/find", { q: box.value }));
  }

  return [
    heading(t`Find a message`, t`Waiting, parked, delivered at the first try or dropped as a duplicate.`),
    h("form.filters", { role: "search", onsubmit }, h("div.row", null, box, h("button.button", null, icon("search"), t`Search`))),
    terms.length > mostTerms + 1 ? notice("warn", null, t`Look for at most ${mostTerms} at a time.`)
      : typed && live(signal, { load: () => Promise.all(terms.map((q) => get("/messages", { q }, signal))), draw: results }),
  ];
}
