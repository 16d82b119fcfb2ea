// Shows the page for the address. All that a page displays follows from the address, so any view can be shared.
import { url } from "./api.js";
import { nodes } from "./dom.js";

let leaving = new AbortController();

/** The present query, with an array for each name. */
export function query() {
  const parameters = new URLSearchParams(location.search);
  return Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name)]));
}

export const parameter = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** The present address with some parameters changed, back on the first page of results. */
export const here = (changes) => url(location.pathname, { ...query(), cursor: null, ...changes });

export function go(address) {
  if (address !== location.pathname + location.search) history.pushState(null, "", address);
  dispatchEvent(new Event("popstate"));
}

/** Replaces the page. build is given a signal that aborts when the page is left. */
export function show(title, build) {
  leaving.abort();
  leaving = new AbortController();
  const main = document.getElementById("main");
  const focused = main.contains(document.activeElement) && document.activeElement.getAttribute("name");
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  document.title = `${title} · Reprise`;
  main.replaceChildren(...nodes(build(leaving.signal)));
  ((focused && document.getElementsByName(focused)[0]) || main.querySelector("[autofocus]") || main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener("click", (event) => {
  const link = /** @type {Element} */ (event.target).closest("a[href^='/']");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
});
