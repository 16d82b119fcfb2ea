// The list of pages, the sidebar, and start-up.
import { h, patch } from "./dom.js";
import { isChinese, switchLanguage, t } from "./language.js";
import { finishSignIn, returnPath } from "./oidc.js";
import { alertsPage } from "./pages/alerts.js";
import { auditPage } from "./pages/audit.js";
import { causesPage } from "./pages/causes.js";
import { findPage } from "./pages/find.js";
import { jobPage } from "./pages/job.js";
import { jobsPage } from "./pages/jobs.js";
import { deadLettersPage, retriesPage } from "./pages/lists.js";
import { messagePage } from "./pages/message.js";
import { overviewPage } from "./pages/overview.js";
import { show } from "./router.js";
import { askName, forget, identify, identity, mayRead, signInPage } from "./session.js";
import { listenForShortcuts, showShortcuts } from "./shortcuts.js";
import { icon } from "./ui/icons.js";
import { liveObstacles } from "./ui/obstacles.js";
import { button, card, empty, linkButton } from "./ui/parts.js";

const sections = [
  { path: "/", title: t`Overview`, key: "o", symbol: "chart", page: overviewPage },
  { path: "/causes", title: t`Causes`, key: "c", symbol: "layers", page: causesPage },
  { path: "/dead-letters", title: t`Dead letters`, key: "d", symbol: "inbox", page: deadLettersPage },
  { path: "/retries", title: t`Retries`, key: "r", symbol: "clock", page: retriesPage },
  { path: "/find", title: t`Find a message`, key: "f", symbol: "search", page: findPage },
  { path: "/jobs", title: t`Redrive jobs`, key: "j", symbol: "redo", page: jobsPage },
  { path: "/alerts", title: t`Alerts`, key: "l", symbol: "bell", page: alertsPage },
  { path: "/audit", title: t`Audit trail`, key: "a", symbol: "list", page: auditPage, showsContent: true },
];
const details = new Map([["messages", { noun: t`Message`, page: messagePage }], ["jobs", { noun: t`Job`, page: jobPage }]]);
const withObstacles = ["/causes", "/dead-letters", "/retries", "/jobs"];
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
    h("nav", null, identity && sections.filter(({ showsContent }) => !showsContent || mayRead()).map(({ path, title, symbol }) =>
      h("a.nav-item", { href: path, "aria-current": path === current && "page" }, icon(symbol), title))),
    h("footer", null,
      tool("theme", t`Light or dark`, switchTheme),
      tool("globe", isChinese ? "English" : "中文", switchLanguage),
      tool("keyboard", t`Shortcuts`, () => showShortcuts(sections)),
      identity && (identity.tokens ? tool("person", t`Sign out ${identity.actor}`, signOut) : tool("person", t`Acting as ${identity.actor}`, () => askName(() => render())))),
  ];
}

/** Shows the page of the address. signInError is why the person is not signed in, if they tried. */
function render(signInError = null) {
  const [, name, id] = location.pathname.split("/");
  const section = sections.find(({ path }) => path === `/${name}`);
  patch(document.getElementById("sidebar"), sidebar(section?.path));
  if (!identity) return show(t`Sign in`, () => signInPage(() => render(), signInError));
  if (id && details.has(name)) {
    const { noun, page } = details.get(name);
    return show(`${noun} ${id}`, (signal) => [page === jobPage && liveObstacles(signal), page(signal, id)]);
  }
  if (section) return show(section.title, (signal) => [withObstacles.includes(section.path) && liveObstacles(signal), section.page(signal)]);
  show(t`Not found`, () => card(null, empty("search", t`There is no such page`, t`Check the address.`, linkButton("/", t`Go to the overview`))));
}

async function start() {
  const returning = location.pathname === returnPath;
  try {
    if (returning) await finishSignIn();
    await identify();
  } catch (error) {
    if (returning || error.status === 403 && sessionStorage.getItem("token")) return render(error);
    if (error.status !== 401) {
      return show(t`Unavailable`, () => card(null, empty("warning", t`The console could not start`, error.message, button(t`Try again`, start))));
    }
  }
  render();
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
root.lang = isChinese ? "zh-CN" : "en";
addEventListener("popstate", () => render());
addEventListener("unauthorized", signOut);
const skipLink = document.querySelector(".skip");
skipLink.textContent = t`Skip to content`;
skipLink.addEventListener("click", (event) => {
  event.preventDefault();
  document.getElementById("main").focus();
});
listenForShortcuts(sections);
start();
