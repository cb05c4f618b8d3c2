// The form field for an AMQP table: arguments, headers or a policy's definition.

import { parseJSON } from "./api.js";
import { h } from "./dom.js";
import { options, VERBATIM } from "./form.js";
import { quoted } from "./format.js";
import { button, iconButton } from "./parts.js";

const TYPES = {
  text: {},
  number: { expected: "a number", pattern: /^\s*-?\d/ },
  boolean: { expected: "true or false", pattern: /^\s*(true|false)\s*$/ },
  JSON: { expected: "valid JSON", pattern: /\S/ },
};

/** known maps the names worth suggesting to their types. */
export function pairsField(name, label, { known = {}, value = {} } = {}) {
  const rows = h("div.slot", {});
  const suggestions = h("datalist", { id: `${name}-names` }, options(Object.keys(known)));
  const add = button("Add a row", () => addRow("", "").focus(), "quiet");

  function addRow(key, content) {
    const type = h("select", { "aria-label": "Type" }, options(Object.keys(TYPES), typeOf(content)));
    const keyInput = h("input", {
      ...VERBATIM,
      "aria-label": "Name",
      placeholder: "name",
      list: suggestions.id,
      value: key,
      oninput() {
        if (Object.hasOwn(known, keyInput.value)) type.value = known[keyInput.value];
      },
    });
    const text = typeof content === "string" ? content : JSON.stringify(content);
    const valueInput = h("input", { ...VERBATIM, "aria-label": "Value", placeholder: "value", value: text });
    const drop = iconButton("close", "Remove this row", () => {
      row.remove();
      add.focus();
    });
    const row = h("div.pair-row", {}, keyInput, valueInput, type, drop);
    rows.append(row);
    return keyInput;
  }

  for (const [key, content] of Object.entries(value)) addRow(key, content);
  if (!rows.children.length) addRow("", "");
  const element = h("fieldset.field", { name }, h("legend", {}, label), rows, add, suggestions);
  return { name, element, read: () => readRows(label, rows.children) };
}

const typeOf = (value) => ({ string: "text", number: "number", boolean: "boolean" })[typeof value] ?? "JSON";

function readRows(label, rows) {
  const table = new Map();
  for (const row of rows) {
    const [key, text, type] = [...row.children].map((control) => control.value);
    if (!key && !text) continue;
    if (!key) throw new Error(`${label}: the value ${quoted(text)} has no name.`);
    if (table.has(key)) throw new Error(`${label}: ${quoted(key)} is given twice.`);
    const value = parseValue(text, TYPES[type]);
    if (value === undefined) throw new Error(`${label}: ${quoted(key)} must be ${TYPES[type].expected}.`);
    table.set(key, value);
  }
  return Object.fromEntries(table);
}

function parseValue(text, { pattern }) {
  if (!pattern) return text;
  try {
    return pattern.test(text) ? parseJSON(text) : undefined;
  } catch {
    return undefined;
  }
}
