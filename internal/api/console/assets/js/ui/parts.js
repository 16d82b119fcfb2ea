// The small pieces that pages are made of. A tone is good, warn, bad, info or quiet.
import { h, svg } from "../dom.js";
import { label, local, relative } from "../format.js";
import { t } from "../language.js";
import { here, parameter } from "../router.js";
import { icon } from "./icons.js";

const tones = {
  good: ["resolved", "done", "succeeded", "finished", "delivered"],
  warn: ["waiting", "blocked", "paused", "held", "unknown", "skipped"],
  bad: ["parked", "failed", "stopped"],
  info: ["redriving", "handed_back", "confirming", "running", "canary", "delivering"],
};

export const toneOf = (state) => Object.keys(tones).find((tone) => tones[tone].includes(state)) ?? "quiet";
export const badge = (state, tone = toneOf(state), text = label(state)) => h(`span.badge.${tone}`, null, text);

const acting = new WeakSet();

/** Runs a button's action once at a time, and not for the second half of a double click, which may land on another button. */
const once = (action) => async ({ currentTarget, detail }) => {
  if (acting.has(currentTarget) || detail > 1) return;
  acting.add(currentTarget);
  try {
    await action();
  } finally {
    acting.delete(currentTarget);
  }
};

export const button = (text, action, classes = "") => h(`button.button${classes}`, { type: "button", onclick: once(action) }, text);
export const linkButton = (href, text, classes = "") => h(`a.button${classes}`, { href }, text);
export const link = (href, text) => h("a", { href }, text);
export const messageLink = (id, text) => h("a.mono.clip", { href: `/messages/${id}` }, text);
export const workflowButton = (href) => /^https?:/.test(href) &&
  h("a.button", { href, target: "_blank", rel: "noreferrer" }, t`Temporal UI`, icon("outside"));

export const none = () => h("span.muted", null, "–");
export const ago = (time) => (time ? h("time", { datetime: time, title: local(time) }, relative(time)) : none());
export const at = (time) => time && h("time", { datetime: time, title: `${time}, ${relative(time)}` }, local(time));
/** One line of text that may be long, with its start in a tooltip. */
export const clip = (text, classes = "") => h(`span.clip${classes}`, { title: text.slice(0, 600) }, text.slice(0, 300));
export const aside = (text) => clip(text, ".muted.small");

export const heading = (title, lead, ...actions) =>
  h("div.page-head", null, h("div", null, h("h1", null, title), h("p", null, lead)), h("div.row", null, actions));

/** head is a title, or [title, ...tools], or null. */
export function card(head, ...content) {
  const [title, ...tools] = [head].flat();
  return h("section.card", null, title && h("header", null, h("h2", null, title), h("div.row", null, tools)), content);
}

export const empty = (symbol, title, text, action = null) => h("div.empty", null, icon(symbol), h("strong", null, title), h("p", null, text), action);

export const notice = (tone, title, ...text) => h(`div.notice.${tone}`, { role: tone === "bad" && "alert" },
  icon({ good: "check", warn: "warning", bad: "warning" }[tone] ?? "info"), h("div", null, title && h("strong", null, title), text));

export function toast(tone, text) {
  const element = notice(tone, null, text);
  document.getElementById("toasts").append(element);
  setTimeout(() => element.remove(), tone === "good" ? 5000 : 12_000);
}

/** Lists [name, value] pairs, leaving out those without a value. */
export const facts = (pairs) => h("dl.facts", null, pairs.filter(([, value]) => value)
  .map(([name, value]) => [h("dt", null, name), h("dd", null, value)]));

/** Links that set one parameter of the address, from [value, text] pairs. The value "" is the default. */
export const tabs = (name, choices) => h("div.tabs", null, choices.map(([value, text]) =>
  h("a", { href: here({ [name]: value }), "aria-current": parameter(name) === value && "true" }, text)));

/** Shows [tone, amount] pairs side by side, as shares of total. */
export function bar(parts, total, classes = "") {
  let x = 0;
  return svg("svg", { class: `bar ${classes}`, "aria-hidden": "true" }, parts.map(([tone, amount]) => {
    const width = (100 * amount) / total;
    x += width;
    return svg("rect", { class: tone, x: `${x - width}%`, width: `${width}%`, height: "100%" });
  }));
}
