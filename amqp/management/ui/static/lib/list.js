// A page that lists one kind of object. The server searches, sorts and pages, so the browser holds one page of rows.

import { get } from "./api.js";
import { h, patch, slot } from "./dom.js";
import { count, quoted } from "./format.js";
import { empty, heading, stepButton } from "./parts.js";
import { refreshNow } from "./poll.js";
import { routeQuery, setRouteQuery } from "./route.js";
import { session } from "./session.js";
import { table } from "./table.js";

const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 200;

/**
 * layout is as for table. url lists everything; vhostURL(vhost), if given, lists one virtual host.
 * buttons go beside the title.
 */
export function listPage({ title, subtitle, buttons, url, vhostURL, ...layout }) {
  const rows = slot();
  const pager = h("div.pager", {});
  const noun = title.toLowerCase();

  async function refresh() {
    const { vhost, ...query } = routeQuery();
    const page = await fetchPage(vhost && vhostURL ? vhostURL(vhost) : url, query);
    const whenEmpty = query.name ? empty(`No ${noun} match ${quoted(query.name)}`, "Try a shorter search.") : layout.whenEmpty;
    patch(rows, table({ ...layout, whenEmpty }, page.items, sortOrder(query)));
    patch(pager, pagerContent(page));
  }

  const toolbar = h("header", {}, h("div.filters", {}, searchBox(noun), vhostURL && vhostFilter()), pager);
  return { title, refresh, view: [heading(title, subtitle, buttons), h("section.card", {}, toolbar, rows)] };
}

async function fetchPage(url, query) {
  try {
    return await get(url, { page: 1, ...query, page_size: PAGE_SIZE });
  } catch (error) {
    // Deletions can leave the chosen page past the end.
    if (error.status !== 400 || !query.page) throw error;
    setRouteQuery({ page: "" });
    return get(url, { ...query, page: 1, page_size: PAGE_SIZE });
  }
}

function filter(changes) {
  setRouteQuery({ page: "", ...changes });
  refreshNow();
}

function searchBox(noun) {
  let timer;
  const label = `Search ${noun}`;
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    value: routeQuery().name,
    oninput() {
      clearTimeout(timer);
      timer = setTimeout(() => input.isConnected && filter({ name: input.value }), TYPING_PAUSE_MS);
    },
  });
  return input;
}

function vhostFilter() {
  return h(
    "select",
    { "aria-label": "Virtual host", onchange: (event) => filter({ vhost: event.target.value }) },
    h("option", { value: "" }, "All virtual hosts"),
    session.vhosts.map((name) => h("option", { value: name, selected: name === routeQuery().vhost }, name)),
  );
}

function sortOrder({ sort, sort_reverse: reverse }) {
  const reversed = reverse === "true";
  const choose = (column) =>
    filter({ sort: column.sort, sort_reverse: column.sort === sort ? !reversed : column.numeric });
  return { sort, reversed, choose };
}

function pagerContent({ page, page_count: pages, filtered_count: total, items }) {
  const before = (page - 1) * PAGE_SIZE;
  return [
    total > 0 && h("span", {}, `${count(before + 1)}–${count(before + items.length)} of ${count(total)}`),
    pages > 1 && [
      stepButton("Previous", page > 1, () => filter({ page: page - 1 })),
      stepButton("Next", page < pages, () => filter({ page: page + 1 })),
    ],
  ];
}
