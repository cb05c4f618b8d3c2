// Tables. A column is { title, cell(row), numeric, sort }, where sort names the API's field.

import { h } from "./dom.js";

/**
 * key(row) lists what identifies a row, so that focus follows it when rows move. actions(row) gives
 * its buttons, and order = { sort, reversed, choose(column) } makes the headings sort.
 */
export function table({ columns, key, actions, whenEmpty }, rows, order) {
  if (!rows.length) return whenEmpty?.cloneNode(true); // patch would turn the original into the next table.
  const headings = columns.map((column) => columnHeading(column, order));
  const line = (row) =>
    h(
      "tr",
      { "data-key": JSON.stringify(key(row)) },
      columns.map((column) => h(column.numeric ? "td.numeric" : "td", {}, column.cell(row))),
      actions && h("td.row-actions", {}, actions(row)),
    );
  return h(
    "div.scroll",
    {},
    h(
      "table",
      {},
      h("thead", {}, h("tr", {}, headings, actions && h("th", { "aria-label": "Actions" }))),
      h("tbody", {}, rows.map(line)),
    ),
  );
}

function columnHeading(column, order) {
  const sortable = order && column.sort;
  const direction = sortable && order.sort === column.sort && (order.reversed ? "descending" : "ascending");
  return h(
    column.numeric ? "th.numeric" : "th",
    { scope: "col", "aria-sort": direction },
    sortable ? h("button", { type: "button", onclick: () => order.choose(column) }, column.title) : column.title,
  );
}

export const vhostColumn = { title: "Virtual host", sort: "vhost", cell: (row) => row.vhost };
