import { get, url } from "../api.js";
import { h } from "../dom.js";
import { parameter } from "../router.js";
import { live } from "../ui/live.js";
import { ago, aside, at, badge, card, empty, heading, none } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";

const kinds = {
  new_cause: ["New cause", "warn", "/dead-letters"],
  dlq_surge: ["DLQ surge", "bad", "/causes"],
  backlog: ["Backlog", "warn", "/retries"],
  failing: ["Failing", "bad", "/retries"],
  breaker_open: ["Breaker open", "bad", "/"],
  stalled: ["Stalled", "bad", "/"],
  source: ["Source", "bad", "/"],
  expiring: ["About to expire", "bad", "/"],
  expired: ["Hand-backs expired", "bad", "/dead-letters"],
  blocked: ["Blocked", "warn", "/"],
};

export const alertBadge = ({ kind, cleared_at: cleared }) => badge(kinds[kind][0], cleared ? "quiet" : kinds[kind][1]);

/** The page that shows what an alert is about. */
export const alertAddress = ({ kind, route, cause_id: cause }) => url(kinds[kind][2], { route, cause });

const columns = [
  ["When", (alert) => at(alert.at)],
  ["Kind", alertBadge],
  ["What happened", (alert) => [h("a.title", { href: alertAddress(alert) }, alert.summary), alert.error && aside(`Not delivered: ${alert.error}`)], ".fill"],
  ["Cleared", (alert) => ago(alert.cleared_at)],
  ["Sent to webhooks", (alert) => (alert.delivered_at ? ago(alert.delivered_at) : alert.error ? badge("failed") : none())],
];

export const alertsPage = (signal) => [
  heading("Alerts", "One for each new cause, surge or growing backlog, and for whatever keeps a route from moving."),
  live(signal, {
    load: () => get("/alerts", { route: parameter("route"), cursor: parameter("cursor") }, signal),
    every: () => 5,
    draw: ({ items, next }) => card(null, items.length ? table(columns, items) : empty("bell", "No alerts", "Nothing has needed attention."), pager(next)),
  }),
];
