// The list of pages, the sidebar, and start-up.
import { h, patch } from "./dom.js";
import { alertsPage } from "./pages/alerts.js";
import { auditPage } from "./pages/audit.js";
import { causesPage } from "./pages/causes.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { deadLettersPage, retriesPage } from "./pages/lists.js";
import { messagePage } from "./pages/message.js";
import { overviewPage } from "./pages/overview.js";
import { show } from "./router.js";
import { askName, forget, identify, identity, signInPage } from "./session.js";
import { listenForShortcuts, showShortcuts } from "./shortcuts.js";
import { icon } from "./ui/icons.js";
import { button, card, empty, linkButton } from "./ui/parts.js";

const sections = [
  { path: "/", title: "Overview", key: "o", symbol: "chart", page: overviewPage },
  { path: "/causes", title: "Causes", key: "c", symbol: "layers", page: causesPage },
  { path: "/dead-letters", title: "Dead letters", key: "d", symbol: "inbox", page: deadLettersPage },
  { path: "/retries", title: "Retries", key: "r", symbol: "clock", page: retriesPage },
  { path: "/jobs", title: "Redrive jobs", key: "j", symbol: "redo", page: jobsPage },
  { path: "/alerts", title: "Alerts", key: "l", symbol: "bell", page: alertsPage },
  { path: "/audit", title: "Audit trail", key: "a", symbol: "list", page: auditPage },
];
const details = new Map([["messages", ["Message", messagePage]], ["jobs", ["Job", jobPage]]]);
const root = document.documentElement;

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = dark ? "light" : "dark"));
}

function signOut() {
  if (forget()) render();
}

function sidebar(current) {
  const tool = (symbol, text, onclick) => h("button.nav-item", { onclick, title: text }, icon(symbol), h("span", null, text));
  return [
    h("a.brand", { href: "/" }, h("img", { src: "/assets/icon.svg", alt: "", width: 26, height: 26 }), "Reprise"),
    h("nav", null, identity && sections.map(({ path, title, symbol }) =>
      h("a.nav-item", { href: path, "aria-current": path === current && "page" }, icon(symbol), title))),
    h("footer", null,
      tool("theme", "Light or dark", switchTheme),
      tool("keyboard", "Shortcuts", () => showShortcuts(sections)),
      identity && (identity.tokens ? tool("person", `Sign out ${identity.actor}`, signOut) : tool("person", `Acting as ${identity.actor}`, () => askName(render)))),
  ];
}

function render() {
  const [, name, id] = location.pathname.split("/");
  const section = sections.find(({ path }) => path === `/${name}`);
  patch(document.getElementById("sidebar"), sidebar(section?.path));
  if (!identity) return show("Sign in", () => signInPage(render));
  if (id && details.has(name)) {
    const [noun, page] = details.get(name);
    return show(`${noun} ${id}`, (signal) => page(signal, id));
  }
  if (section) return show(section.title, section.page);
  show("Not found", () => card(null, empty("search", "There is no such page", "Check the address.", linkButton("/", "Go to the overview"))));
}

function start() {
  identify().then(render, (error) => (error.status === 401 ? render()
    : show("Unavailable", () => card(null, empty("warning", "The console could not start", error.message, button("Try again", start))))));
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("popstate", render);
addEventListener("unauthorized", signOut);
document.querySelector(".skip").onclick = (event) => {
  event.preventDefault();
  document.getElementById("main").focus();
};
listenForShortcuts(sections);
start();
