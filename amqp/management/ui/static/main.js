// Starts the console: the login, then the frame and whichever page the address names.

import { isLoggedIn, logOut } from "./lib/api.js";
import { dismiss } from "./lib/dialog.js";
import { h, patch, slot } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { empty, heading, iconButton, link, notice } from "./lib/parts.js";
import { startPolling } from "./lib/poll.js";
import { href, routeParts } from "./lib/route.js";
import { hasTag, loadSession, session } from "./lib/session.js";
import { bindingsPage } from "./pages/bindings.js";
import { clusterPage } from "./pages/cluster.js";
import { connectionPage } from "./pages/connection.js";
import { connectionsPage } from "./pages/connections.js";
import { exchangePage } from "./pages/exchange.js";
import { exchangesPage } from "./pages/exchanges.js";
import { brand, loginView } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { policiesPage } from "./pages/policies.js";
import { queuePage } from "./pages/queue.js";
import { queuesPage } from "./pages/queues.js";
import { userPage } from "./pages/user.js";
import { usersPage } from "./pages/users.js";
import { vhostsPage } from "./pages/vhosts.js";

const THEME_KEY = "warren.theme";

// A page is a function from the names in the address to { title, view, refresh(), intervalMs }.
// Within a section, the number of names picks the page.
const SECTIONS = [
  { id: "overview", label: "Overview", pages: [overviewPage] },
  { id: "cluster", label: "Cluster", pages: [clusterPage], tag: "monitoring" },
  { id: "queues", label: "Queues", pages: [queuesPage, queuePage] },
  { id: "exchanges", label: "Exchanges", pages: [exchangesPage, exchangePage] },
  { id: "bindings", label: "Bindings", pages: [bindingsPage] },
  { id: "connections", label: "Connections", pages: [connectionsPage, connectionPage] },
  { id: "policies", label: "Policies", pages: [policiesPage], tag: "policymaker" },
  { id: "users", label: "Users", pages: [usersPage, userPage], tag: "administrator" },
  { id: "vhosts", label: "Virtual hosts", pages: [vhostsPage], tag: "administrator" },
];

const app = document.getElementById("app");
const navigation = h("nav", { "aria-label": "Pages" });
const main = h("main", {});

function navigationLinks(open) {
  return SECTIONS.filter(({ tag }) => !tag || hasTag(tag)).map(({ id, label }) =>
    h("a", { href: href(id), "aria-current": id === open?.id && "page" }, icon(id), label),
  );
}

function notFound(section = SECTIONS[0]) {
  const advice = ["It was deleted, or the address is wrong. Back to ", link(section.label, section.id), "."];
  return h("section.card", {}, empty("Not found", advice));
}

function showPage() {
  const [id, ...names] = routeParts();
  const section = SECTIONS.find((section) => section.id === (id || "overview"));
  const build = section?.pages.find((page) => page.length === names.length);
  const page = build?.(...names) ?? { title: "Not found", view: [heading("Warren"), notFound(section)], refresh: async () => {} };
  const problem = slot();
  const content = h("div.page", { "data-state": "loading" }, page.view);

  document.querySelectorAll("dialog").forEach(dismiss);
  document.title = `${page.title} · Warren`;
  patch(navigation, navigationLinks(section));
  main.replaceChildren(problem, content);
  main.querySelector("h1").focus();
  scrollTo(0, 0);

  let loaded = false;
  startPolling(page, (error) => {
    loaded ||= !error;
    const missing = error?.status === 404;
    if (missing) patch(problem, notFound(section));
    else patch(problem, error && notice(loaded ? `${error.message} What you see may be out of date.` : error.message));
    content.dataset.state = missing ? "missing" : !error ? "live" : loaded ? "stale" : "failed";
  });
}

function toggleTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem(THEME_KEY, root.dataset.theme);
}

function focusSearch(event) {
  const search = main.querySelector("[type=search]");
  if (event.key !== "/" || !search || event.target.closest("input, textarea, select, dialog")) return;
  event.preventDefault();
  search.focus();
}

async function enter() {
  await loadSession();
  const account = h(
    "footer",
    {},
    h("span", { title: session.name }, session.name),
    iconButton("theme", "Switch between light and dark", toggleTheme),
    iconButton("logout", "Log out", logOut),
  );
  app.replaceChildren(h("div.frame", {}, h("aside", {}, brand(), navigation, account), main));
  addEventListener("hashchange", showPage);
  addEventListener("keydown", focusSearch);
  showPage();
}

function showLogin(error) {
  app.replaceChildren(loginView(enter, error));
  app.querySelector("input").focus();
}

document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
if (isLoggedIn()) enter().catch(showLogin);
else showLogin();
