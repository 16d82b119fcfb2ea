import { askControl } from "../actions/change.js";
import { get, url } from "../api.js";
import { h } from "../dom.js";
import { duration, number, plural, relative, sentence } from "../format.js";
import { here, parameter } from "../router.js";
import { mayOperate } from "../session.js";
import { chart, legend } from "../ui/chart.js";
import { live } from "../ui/live.js";
import { ago, aside, badge, button, card, empty, heading, link, linkButton, none, notice, tabs } from "../ui/parts.js";
import { table } from "../ui/table.js";
import { alertAddress, alertBadge } from "./alerts.js";

const windows = [["15m", "15m"], ["", "1h"], ["6h", "6h"], ["24h", "24h"], ["7d", "7d"]];

function stats(routes, route) {
  const sum = (key) => routes.reduce((total, each) => total + each[key], 0);
  const oldest = Math.min(...routes.filter((each) => each.oldest_parked).map((each) => Date.parse(each.oldest_parked)));
  const stat = (name, value, note, href, tone = "") =>
    h(`a.card.stat${tone}`, { href }, h("span.muted", null, name), h("strong", null, value), h("span.muted.small", null, note));
  const parked = sum("parked");
  return h("div.stats", null,
    stat("Parked", number(parked), parked ? "See why they failed" : "The DLQ is empty", url("/causes", { route }), parked ? ".bad" : ""),
    stat("Waiting", number(sum("backlog")), "For a retry or a redrive", url("/retries", { route })),
    stat("Oldest dead letter", Number.isFinite(oldest) ? duration(Date.now() - oldest) : "–", "Kept until resolved", url("/dead-letters", { route })),
    stat("Resolved", number(sum("resolved")), "By a redrive", url("/dead-letters", { route, state: "resolved" })));
}

const breakerNotice = ({ name, breaker, breaker_since: since, breaker_cause: cause }) => (breaker === "open"
  ? notice("warn", `The breaker of ${name} opened ${relative(since)}`, "Its target is unreachable, so retries are held without being used up. ", h("code", null, cause))
  : notice("bad", `The breaker of ${name} has reached its limit`, "Its target is still unreachable, and retries count again. ", h("code", null, cause)));

const troubleNotices = ({ name, troubles = [] }) =>
  troubles.map(({ detail, since }) => notice("bad", `${name} needs attention, since ${relative(since)}`, sentence(detail)));

function unread({ source_health: source }) {
  if (!source) return none();
  return [number(source.lag), source.oldest_unread && aside(`oldest ${relative(source.oldest_unread)}`)];
}

const blockedKeyColumns = [
  ["Order key", (key) => [h("code", null, key.order_key), aside(key.route)]],
  ["Behind", (key) => [link(`/messages/${key.head}`, `Message ${key.head}`), aside(key.head_cause)], ".fill"],
  ["Which is", (key) => badge(key.head_state)],
  ["Blocked", (key) => number(key.blocked), ".number"],
  ["Since", (key) => ago(key.since)],
];

function pauseButton({ name, paused }) {
  const [verb, effect] = paused
    ? ["Resume", "Deliveries begin again."]
    : ["Pause", "Nothing is delivered until the route is resumed. Messages wait, and use up no retries."];
  const path = `/routes/${encodeURIComponent(name)}/${verb.toLowerCase()}`;
  return button(verb, () => askControl({ title: `${verb} ${name}`, effect, confirm: verb, path }), ".small");
}

function deliveryBadge({ removed, paused, troubles }) {
  if (removed) return badge("removed", "bad");
  if (troubles && !paused) return badge("troubled", "bad");
  return paused ? badge("paused", "warn") : badge("active", "good");
}

const troubled = (route) => route.parked + route.backlog > 0 || Boolean(route.troubles) || route.paused || route.breaker !== "closed";

function routeTable(routes) {
  if (routes.length === 0) return empty("layers", "No routes yet", "Add a route to reprise.yaml and restart the service.");
  const count = (path, key) => (route) => (route[key] ? link(url(path, { route: route.name }), number(route[key])) : h("span.muted", null, "0"));
  return table([
    ["Route", (route) => [
      h("a.title", { href: here({ route: route.name }), title: `${route.max_retries} retries: ${route.schedule}` }, route.name),
      aside([route.source, route.target].filter(Boolean).join(" → ")),
    ], ".fill"],
    ["Delivery", deliveryBadge],
    ["Breaker", ({ breaker }) => badge(breaker, breaker === "closed" ? "quiet" : "bad")],
    ["At once", ({ concurrency_limit: limit }) => (limit ? number(limit) : h("span.muted", null, "–")), ".number"],
    ["Unread", unread, ".number"],
    ["Waiting", count("/retries", "backlog"), ".number"],
    routes.some(({ blocked }) => blocked) && ["Blocked", count("/retries", "blocked"), ".number"],
    ["Parked", count("/causes", "parked"), ".number"],
    ["Oldest", (route) => ago(route.oldest_parked)],
    mayOperate() && ["", pauseButton],
  ], routes.toSorted((a, b) => troubled(b) - troubled(a)));
}

const alertFeed = (alerts) => (alerts.length === 0
  ? empty("bell", "No alerts", "A new cause, a surge, a growing backlog or an open breaker will show here.")
  : h("ul.feed", null, alerts.map((alert) => h("li", null,
    h("div.row", null, alertBadge(alert), h("span.muted.small", null, ago(alert.at))),
    h("a.title", { href: alertAddress(alert) }, alert.summary)))));

export function overviewPage(signal) {
  const route = parameter("route");
  return live(signal, {
    load: () => Promise.all([
      get("/overview", {}, signal),
      get("/history", { route, window: parameter("window") }, signal),
      get("/alerts", { route, limit: 3 }, signal),
      get("/retries/blocked", { route, limit: 10 }, signal),
    ]),
    every: () => 2,
    draw([overview, history, alerts, blocked]) {
      const routes = overview.routes.filter(({ name }) => !route || name === route);
      return [
        heading(route || "Overview", route ? `${routes[0].max_retries} retries: ${routes[0].schedule}` : `${plural(routes.length, "route")}, updated live`,
          route && linkButton(here({ route: null }), "All routes")),
        h("div.stack", null, routes.filter(({ breaker }) => breaker !== "closed").map(breakerNotice), routes.map(troubleNotices)),
        stats(routes, route),
        h("div.split.even", null,
          card(["Over time", legend(), tabs("window", windows)], chart(history.samples)),
          card(["Recent alerts", link(url("/alerts", { route }), "See all")], alertFeed(alerts.items))),
        card("Routes", routeTable(routes)),
        blocked.items.length > 0 && card("Order keys blocked longest", table(blockedKeyColumns, blocked.items)),
      ];
    },
  });
}
