import { h } from "../dom.js";
import { t } from "../language.js";
import { here, parameter } from "../router.js";
import { linkButton } from "./parts.js";

/**
 * Each column is [heading, row => content, classes], or false to leave it out.
 * keyOf, if given, names each row, so that its focus and its buttons move with it when the order changes.
 */
export function table(columns, rows, keyOf = null) {
  const shown = columns.filter(Boolean);
  return h("div.scroll", null, h("table", null,
    h("thead", null, h("tr", null, shown.map(([title, , classes = ""]) => h(`th${classes}`, { scope: "col" }, title)))),
    h("tbody", null, rows.map((row) => h("tr", { "data-key": keyOf?.(row) }, shown.map(([title, cell, classes = ""]) =>
      h(`td${classes}`, { "data-title": typeof title === "string" && title }, cell(row))))))));
}

// A cursor leads only forward, so the way back is remembered.
const cursorBefore = new Map();

/** The links to the pages around this one, if there are any. */
export function pager(next) {
  const cursor = parameter("cursor");
  if (next) cursorBefore.set(next, cursor);
  return Boolean(cursor || next) && h("footer", null,
    h("div.row", null,
      cursor && linkButton(here({}), t`First`, ".small"),
      cursorBefore.has(cursor) && linkButton(here({ cursor: cursorBefore.get(cursor) }), t`Previous`, ".small")),
    next && linkButton(here({ cursor: next }), t`Next`, ".small"));
}
