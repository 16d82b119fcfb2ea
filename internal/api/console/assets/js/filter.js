// A filter selects messages. In the console it has the names of the API's query string, and an array for each.
import { local, plural } from "./format.js";
import { query } from "./router.js";

export const filterNames = {
  id: "ID", route: "Route", state: "State", error: "Error", body: "Body", topic: "Topic", tag: "Tag", key: "Key",
  message_id: "Message ID", property: "Property", cause: "Cause", workflow: "Workflow", reason: "Parked for", since: "Since", until: "Until",
};
const listNames = { id: "ids", property: "properties" };

export const isTime = (name) => name === "since" || name === "until";

export const currentFilter = () => Object.fromEntries(Object.entries(query())
  .map(([name, values]) => [name, values.filter(Boolean).slice(0, name in listNames ? undefined : 1)])
  .filter(([name, values]) => Object.hasOwn(filterNames, name) && values.length));

export const narrows = (filter) => Object.keys(filter).some((name) => name !== "state");

/** The part of a request's body that selects what the filter matches. */
export const selecting = (filter) => ({
  all: !narrows(filter),
  filter: Object.fromEntries(Object.entries(filter).map(([name, values]) => (name in listNames ? [listNames[name], values] : [name, values[0]]))),
});

/** Reads the filter of a job. */
export const fromRequest = ({ ids, properties, ...rest }) => Object.fromEntries(
  Object.entries({ id: ids, property: properties, ...rest }).filter(([, value]) => value).map(([name, value]) => [name, [value].flat()]));

export function describeTerm(name, values) {
  if (name === "id" && values.length > 3) return `${plural(values.length, "message")} chosen by ID`;
  return `${filterNames[name]}: ${isTime(name) ? local(values[0]) : values.join(", ")}`;
}

export const describe = (filter) => (narrows(filter) ? "" : "Every route") +
  Object.entries(filter).filter(([name]) => name !== "state").map(([name, values]) => describeTerm(name, values)).join(" · ");
