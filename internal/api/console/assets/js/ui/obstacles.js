// Says why messages do not move. Every page that lists or changes them shows it.
import { get } from "../api.js";
import { h } from "../dom.js";
import { relative, sentence } from "../format.js";
import { t } from "../language.js";
import { parameter } from "../router.js";
import { live } from "./live.js";
import { notice } from "./parts.js";

/**
 * @typedef {object} Route
 * @property {string} name
 * @property {boolean} paused
 * @property {boolean} removed
 * @property {number} backlog
 * @property {string} breaker
 * @property {string} [breaker_since]
 * @property {string} [breaker_cause]
 * @property {{detail: string, since: string}[]} [troubles]
 *
 * @typedef {object} Overview
 * @property {Route[]} routes
 * @property {boolean} [config_refused]
 * @property {boolean} [configs_differ]
 * @property {{name: string, role: string, config: string, error?: string}[]} [replicas]
 */

/** @param {Route} route */
function holdNotices({ name, paused, removed, backlog, breaker, breaker_since: since, breaker_cause: cause }) {
  return [
    paused && notice("warn", t`${name} is paused`, t`Nothing is delivered until it is resumed.`),
    removed && backlog > 0 && notice("bad", t`${name} has been removed from the configuration`, t`Nothing delivers its messages.`),
    breaker === "open" && notice("warn", t`The breaker of ${name} opened ${relative(since)}`,
      t`Its target is unreachable, so retries are held without being used up.`, " ", h("code", null, cause)),
    breaker === "expired" && notice("bad", t`The breaker of ${name} has reached its limit`,
      t`Its target is still unreachable, and retries count again.`, " ", h("code", null, cause)),
  ];
}

/**
 * What several routes share is said once.
 * @param {Route[]} routes
 */
function troubleNotices(routes) {
  /** @type {Map<string, {since: string, names: string[]}>} */
  const byDetail = new Map();
  for (const { name, troubles = [] } of routes) {
    for (const { detail, since } of troubles) byDetail.set(detail, { since, names: [...(byDetail.get(detail)?.names ?? []), name] });
  }
  return [...byDetail].map(([detail, { since, names }]) => notice("bad", names.length === 1
    ? t`${names[0]} needs attention, since ${relative(since)}`
    : t`${names.length} routes need attention, since ${relative(since)}`, sentence(detail)));
}

/** @param {Overview} overview */
function configNotices({ config_refused: refused, configs_differ: differ, replicas = [] }) {
  return [
    refused && notice("bad", t`A new configuration was refused, and the old one is still in force`,
      replicas.filter(({ error }) => error).map(({ name, error }) => h("pre.error-text", null, `${name}: ${error}`))),
    differ && notice("warn", t`The processes run different configurations`,
      replicas.map(({ name, role, config }) => h("div", null, h("code", null, `${name} ${role} ${config}`)))),
  ];
}

/**
 * @param {Overview} overview
 * @param {string} route Empty for all of them.
 */
export function obstacles(overview, route) {
  const routes = overview.routes.filter(({ name }) => ["", name].includes(route));
  return [configNotices(overview), routes.map(holdNotices), troubleNotices(routes)];
}

/** @param {AbortSignal} signal */
export const liveObstacles = (signal) => live(signal, {
  load: () => get("/overview", {}, signal),
  draw: (/** @type {Overview} */ overview) => obstacles(overview, parameter("route")),
  every: () => 3,
  quiet: true,
});
