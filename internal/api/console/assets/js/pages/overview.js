import { askControl } from "../actions/change.js";
import { get, url } from "../api.js";
import { h } from "../dom.js";
import { duration, number, plural, relative } from "../format.js";
import { t } from "../language.js";
import { here, parameter } from "../router.js";
import { mayOperate } from "../session.js";
import { chart, legend } from "../ui/chart.js";
import { live } from "../ui/live.js";
import { obstacles } from "../ui/obstacles.js";
import { ago, aside, badge, button, card, empty, heading, link, linkButton, none, tabs } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { alertAddress, alertBadge } from "./alerts.js";
import { causeTable } from "./causes.js";

const windows = [["15m", "15m"], ["", "1h"], ["6h", "6h"], ["24h", "24h"], ["7d", "7d"]];

function stats(routes, route) {
  const sum = (key) => routes.reduce((total, each) => total + each[key], 0);
  const oldest = Math.min(...routes.filter((each) => each.oldest_parked).map((each) => Date.parse(each.oldest_parked)));
  const stat = (name, value, note, href, tone = "") =>
    h(`a.card.stat${tone}`, { href }, h("span.muted", null, name), h("strong", null, value), h("span.muted.small", null, note));
  const parked = sum("parked");
  return h("div.stats", null,
    stat(t`Parked`, number(parked), parked ? t`See why they failed` : t`The DLQ is empty`, url("/causes", { route }), parked ? ".bad" : ""),
    stat(t`Waiting`, number(sum("backlog")), t`For a retry or a redrive`, url("/retries", { route })),
    stat(t`Oldest dead letter`, Number.isFinite(oldest) ? duration(Date.now() - oldest) : "–", t`Kept until resolved`, url("/dead-letters", { route })),
    stat(t`Resolved`, number(sum("resolved")), t`By a redrive`, url("/dead-letters", { route, state: "resolved" })));
}

function unread({ source_health: source }) {
  if (!source) return none();
  return [number(source.lag), source.oldest_unread && aside(t`oldest ${relative(source.oldest_unread)}`)];
}

const blockedKeyColumns = [
  [t`Order key`, (key) => [h("code", null, key.order_key), aside(key.route)]],
  [t`Behind`, (key) => [link(`/messages/${key.head}`, t`Message ${key.head}`), aside(key.head_cause)], ".fill"],
  [t`Which is`, (key) => badge(key.head_state)],
  [t`Blocked`, (key) => number(key.blocked), ".number"],
  [t`Since`, (key) => ago(key.since)],
];

function pauseButton({ name, paused }) {
  const [action, confirm, title, effect] = paused
    ? ["resume", t`Resume`, t`Resume ${name}`, t`Deliveries begin again.`]
    : ["pause", t`Pause`, t`Pause ${name}`, t`Nothing is delivered until the route is resumed. Messages wait, and use up no retries.`];
  return button(confirm, () => askControl({ title, effect, confirm, path: `/routes/${encodeURIComponent(name)}/${action}` }), ".small");
}

function deliveryBadge({ removed, paused, troubles }) {
  if (removed) return badge("removed", "bad");
  if (troubles && !paused) return badge("troubled", "bad");
  return paused ? badge("paused", "warn") : badge("active", "good");
}

const troubled = (route) => route.parked + route.backlog > 0 || Boolean(route.troubles) || route.paused || route.breaker !== "closed";

function routeTable(routes) {
  if (routes.length === 0) return empty("layers", t`No routes yet`, t`Add a route to reprise.yaml.`);
  const count = (path, key) => (route) => (route[key] ? link(url(path, { route: route.name }), number(route[key])) : h("span.muted", null, "0"));
  return table([
    [t`Route`, (route) => [
      h("a.title", { href: here({ route: route.name }), title: t`${route.max_retries} retries: ${route.schedule}` }, route.name),
      aside([route.source, route.target].filter(Boolean).join(" → ")),
    ], ".fill"],
    [t`Delivery`, deliveryBadge],
    [t`Breaker`, ({ breaker }) => badge(breaker, breaker === "closed" ? "quiet" : "bad")],
    [t`At once`, ({ concurrency_limit: limit }) => (limit ? number(limit) : h("span.muted", null, "–")), ".number"],
    [t`Unread`, unread, ".number"],
    [t`Waiting`, count("/retries", "backlog"), ".number"],
    routes.some(({ blocked }) => blocked) && [t`Blocked`, count("/retries", "blocked"), ".number"],
    [t`Parked`, count("/causes", "parked"), ".number"],
    [t`Oldest`, (route) => ago(route.oldest_parked)],
    mayOperate() && ["", pauseButton],
  ], routes.toSorted((a, b) => Number(troubled(b)) - Number(troubled(a))), ({ name }) => name);
}

const alertFeed = (alerts) => (alerts.length === 0
  ? empty("bell", t`No alerts`, t`A new cause, a surge, a growing backlog or an open breaker will show here.`)
  : h("ul.feed", null, alerts.map((alert) => h("li", null,
    h("div.row", null, alertBadge(alert), h("span.muted.small", null, ago(alert.at)),
      alert.cleared_at && badge("cleared", "good")),
    h("a.title", { href: alertAddress(alert) }, alert.summary)))));

export function overviewPage(signal) {
  const route = parameter("route");
  return live(signal, {
    load: () => Promise.all([
      get("/overview", {}, signal),
      get("/history", { route, window: parameter("window") }, signal),
      get("/alerts", { route, limit: 3 }, signal),
      get("/retries/blocked", { route, limit: 10 }, signal),
      get("/dead-letters/causes", { route, limit: 5 }, signal),
    ]),
    every: () => 2,
    draw([overview, history, alerts, blocked, causes]) {
      const routes = overview.routes.filter(({ name }) => !route || name === route);
      return [
        heading(route || t`Overview`, route ? t`${routes[0].max_retries} retries: ${routes[0].schedule}` : t`${plural(routes.length, t`route`)}, updated live`,
          route && linkButton(here({ route: null }), t`All routes`)),
        h("div.stack", null, obstacles(overview, route)),
        stats(routes, route),
        causes.items.length > 0 && card([t`Largest causes`, link(url("/causes", { route }), t`See all`)], causeTable(causes.items, {})),
        h("div.split.even", null,
          card([t`Over time`, legend(), tabs("window", windows)], chart(history.samples)),
          card([t`Recent alerts`, link(url("/alerts", { route }), t`See all`)], alertFeed(alerts.items))),
        card(t`Routes`, routeTable(routes)),
        blocked.items.length > 0 && card(t`Order keys blocked longest`, table(blockedKeyColumns, blocked.items)),
      ];
    },
  });
}
