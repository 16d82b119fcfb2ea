// A filter selects messages. In the console it has the names of the API's query string, and an array for each.
import { label, local, plural } from "./format.js";
import { t } from "./language.js";
import { query } from "./router.js";

export const filterNames = {
  id: "ID", route: t`Route`, state: t`State`, error: t`Error`, body: t`Body`, topic: t`Topic`, tag: t`Tag`, key: t`Key`,
  message_id: t`Message ID`, property: t`Property`, cause: t`Cause`, workflow: t`Workflow`, reason: t`Parked for`, since: t`Since`, until: t`Until`,
  change: t`Audit entry`, failed_in: t`Failed in job`,
};
const numberNames = ["change", "failed_in"];
// A job keeps no more of its IDs than this.
const mostKeptIDs = 100;
const listNames = { id: "ids", property: "properties" };

export const isTime = (name) => name === "since" || name === "until";

export const currentFilter = () => Object.fromEntries(Object.entries(query())
  .filter(([name, values]) => Object.hasOwn(filterNames, name) && values.some(Boolean))
  .map(([name, values]) => [name, values.filter(Boolean).slice(0, name in listNames ? undefined : 1)]));

export const narrows = (filter) => Object.keys(filter).some((name) => name !== "state");

const valueOf = (name, [value]) => (numberNames.includes(name) ? Number(value) : value);

/** The part of a request's body that selects what the filter matches. */
export const selecting = (filter) => ({
  all: !narrows(filter),
  filter: Object.fromEntries(Object.entries(filter).map(([name, values]) => (name in listNames ? [listNames[name], values] : [name, valueOf(name, values)]))),
});

/** Reads the filter of a job. */
export const fromRequest = ({ ids, properties, ...rest }) => Object.fromEntries(
  Object.entries({ id: ids, property: properties, ...rest }).filter(([, value]) => value).map(([name, value]) => [name, [value].flat()]));

export function describeTerm(name, values) {
  if (name === "id" && values.length >= mostKeptIDs) return t`Many messages chosen by ID`;
  if (name === "id" && values.length > 3) return t`${plural(values.length, t`message`)} chosen by ID`;
  return `${filterNames[name]}: ${isTime(name) ? local(values[0]) : values.map(name === "state" ? label : String).join(", ")}`;
}

export const describe = (filter) => (narrows(filter) ? "" : t`Every route`) +
  Object.entries(filter).filter(([name]) => name !== "state").map(([name, values]) => describeTerm(name, values)).join(" · ");
