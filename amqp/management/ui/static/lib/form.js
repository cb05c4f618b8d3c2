// Forms. A field is { name, element, read() }; read throws if what was typed makes no sense.

import { h } from "./dom.js";
import { notice } from "./parts.js";
import { routeQuery } from "./route.js";
import { session } from "./session.js";

function field(name, label, control, hint) {
  const element = h("label.field", {}, h("span", {}, label), control, hint && h("small", {}, hint));
  return { name, element, read: () => control.value };
}

export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };

export const textField = (name, label, { hint, ...attributes } = {}) =>
  field(name, label, h("input", { name, ...VERBATIM, ...attributes }), hint);

export const nameField = () => textField("name", "Name", { required: true });

export const areaField = (name, label) => field(name, label, h("textarea", { name, rows: 5, ...VERBATIM }));

export const options = (choices, chosen) =>
  choices.map((choice) => h("option", { value: choice, selected: choice === chosen }, choice));

export const selectField = (name, label, choices, { value, hint } = {}) =>
  field(name, label, h("select", { name, required: true }, options(choices, value)), hint);

export const vhostField = () => selectField("vhost", "Virtual host", session.vhosts, { value: routeQuery().vhost });

/** Reads as the list of ticked choices. hints maps each choice to its explanation. */
export function checksField(name, label, hints, ticked = []) {
  const box = ([value, hint]) =>
    h("label.check", {}, h("input", { type: "checkbox", name, value, checked: ticked.includes(value) }), value, h("small", {}, hint));
  const element = h("fieldset.field", {}, h("legend", {}, label), Object.entries(hints).map(box));
  return { name, element, read: () => [...element.querySelectorAll(":checked")].map((input) => input.value) };
}

/** Calls submit with the fields' values by name, once at a time, and shows what it throws. */
export function form(fields, buttons, submit) {
  const problem = h("div.slot", {});
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    problem.replaceChildren();
    try {
      await submit(Object.fromEntries(fields.map((field) => [field.name, field.read()])));
    } catch (error) {
      problem.replaceChildren(notice(error.message));
    }
    element.ariaBusy = null;
  }
  const element = h("form", { onsubmit }, fields.map((field) => field.element), problem, h("div.actions", {}, buttons));
  return element;
}
