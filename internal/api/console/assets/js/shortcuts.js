// Keyboard shortcuts. They rest while a field or a dialog has the keyboard.
import { h } from "./dom.js";
import { t } from "./language.js";
import { go } from "./router.js";
import { ask } from "./ui/dialog.js";
import { refresh } from "./ui/live.js";
import { facts } from "./ui/parts.js";

/** @type {(within: ParentNode | null, selector: string) => HTMLElement | null} */
const find = (within, selector) => within?.querySelector(selector);

const currentRow = () => document.activeElement.closest("tbody tr");

function moveRow(step) {
  const rows = [...document.querySelectorAll("main tbody tr:has(a)")];
  rows[Math.max(0, rows.indexOf(currentRow()) + step)]?.querySelector("a").focus();
}

function search() {
  if (!document.querySelector("[type=search]")) go("/dead-letters");
  find(document, "[type=search]")?.focus();
}

const keys = {
  "/": [t`Search`, search],
  j: [t`Next row; Enter opens it`, () => moveRow(1)],
  k: [t`Previous row`, () => moveRow(-1)],
  x: [t`Select the row`, () => find(currentRow(), "[type=checkbox]")?.click()],
  r: [t`Refresh`, refresh],
};

export function showShortcuts(sections) {
  ask({
    title: t`Keyboard shortcuts`,
    body: facts([
      ...Object.entries(keys).map(([key, [meaning]]) => [h("kbd", null, key), meaning]),
      ...sections.map(({ key, title }) => [[h("kbd", null, "g"), " ", h("kbd", null, key)], title]),
    ]),
  });
}

export function listenForShortcuts(sections) {
  let previous = "";
  addEventListener("keydown", (event) => {
    const isTyping = /** @type {Element} */ (event.target).closest("dialog, select, textarea, input:not([type=checkbox])");
    if (event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
    const section = previous === "g" && sections.find(({ key }) => key === event.key);
    previous = event.key;
    if (section) go(section.path);
    else if (event.key === "?") showShortcuts(sections);
    else if (Object.hasOwn(keys, event.key)) keys[event.key][1]();
    else return;
    event.preventDefault();
  });
}
