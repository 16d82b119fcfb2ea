import { get, url } from "../api.js";
import { h } from "../dom.js";
import { t } from "../language.js";
import { parameter } from "../router.js";
import { live } from "../ui/live.js";
import { ago, aside, at, badge, card, empty, heading, none } from "../ui/parts.js";
import { pager, table } from "../ui/table.js";

const kinds = {
  new_cause: [t`New cause`, "warn", "/dead-letters"],
  dlq_surge: [t`DLQ surge`, "bad", "/causes"],
  backlog: [t`Backlog`, "warn", "/retries"],
  failing: [t`Failing`, "bad", "/retries"],
  breaker_open: [t`Breaker open`, "bad", "/"],
  stalled: [t`Stalled`, "bad", "/"],
  source: [t`Source`, "bad", "/"],
  expiring: [t`About to expire`, "bad", "/"],
  expired: [t`Hand-backs expired`, "bad", "/dead-letters"],
  blocked: [t`Blocked`, "warn", "/"],
};

export const alertBadge = ({ kind, cleared_at: cleared }) => badge(kind, cleared ? "quiet" : kinds[kind][1], kinds[kind][0]);

/** The page that shows what an alert is about. */
export const alertAddress = ({ kind, route, cause_id: cause }) => url(kinds[kind][2], { route, cause });

const columns = [
  [t`When`, (alert) => at(alert.at)],
  [t`Kind`, alertBadge],
  [t`What happened`, (alert) => [h("a.title", { href: alertAddress(alert) }, alert.summary), alert.error && aside(t`Not delivered: ${alert.error}`)], ".fill"],
  [t`Cleared`, (alert) => ago(alert.cleared_at)],
  [t`Sent to webhooks`, (alert) => (alert.delivered_at ? ago(alert.delivered_at) : alert.error ? badge("failed") : none())],
];

export const alertsPage = (signal) => [
  heading(t`Alerts`, t`One for each new cause, surge or growing backlog, and for whatever keeps a route from moving.`),
  live(signal, {
    load: () => get("/alerts", { route: parameter("route"), cursor: parameter("cursor") }, signal),
    every: () => 5,
    draw: ({ items, next }) => card(null, items.length ? table(columns, items) : empty("bell", t`No alerts`, t`Nothing has needed attention.`), pager(next)),
  }),
];
