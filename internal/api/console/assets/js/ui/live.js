// Regions of a page that load their own data and keep it fresh.
import { h, patch } from "../dom.js";
import { sentence } from "../format.js";
import { t } from "../language.js";
import { button, card, empty, notice } from "./parts.js";

// A slow query is repeated less often, so that open tabs do not add to an incident's load.
const restPerWork = 5;

/** Reloads every region on the page. */
export const refresh = () => dispatchEvent(new Event("refresh"));

/**
 * Returns an element that shows draw(await load(), redraw) until signal aborts.
 * every(data) gives the seconds until the next load, or 0 for none.
 * A quiet region shows nothing until it has data: the page has another that reports failures.
 */
export function live(signal, { load, draw, every = (_data) => 0, quiet = false }) {
  const trouble = h("div.stack");
  const content = h("div.stack", null, !quiet && h("div.skeleton", { role: "progressbar", "aria-label": t`Loading` }));
  const redraw = () => patch(content, draw(data, redraw));
  let data, timer, latest = 0;

  async function update() {
    clearTimeout(timer);
    const turn = ++latest;
    const started = performance.now();
    const [result] = await Promise.allSettled([load()]);
    if (signal.aborted || turn !== latest) return;
    const error = result.status === "rejected" && result.reason;
    if (result.status === "fulfilled") data = result.value;
    patch(trouble, !quiet && error && data && notice("warn", t`This may be out of date`, sentence(error.message)));
    if (data) redraw();
    else if (!quiet) patch(content, card(null, empty("warning", error.status === 404 ? t`Not found` : t`This could not be loaded`, sentence(error.message), button(t`Try again`, refresh))));
    const mayPass = error && (error.status === 0 || error.status >= 500);
    const seconds = mayPass ? 3 : data && every(data);
    if (seconds) timer = setTimeout(whenVisible, Math.max(1000 * seconds, restPerWork * (performance.now() - started)));
  }

  function whenVisible() {
    if (signal.aborted) return;
    if (document.hidden) document.addEventListener("visibilitychange", update, { signal, once: true });
    else update();
  }

  addEventListener("refresh", update, { signal });
  update();
  return h("div.stack", null, trouble, content);
}
