// Small pieces that every page is made of.

import { h } from "./dom.js";
import { fieldValue, UNKNOWN } from "./format.js";
import { icon } from "./icons.js";
import { href } from "./route.js";

const TOAST_MS = 5000;

export const button = (label, onclick, style = "plain") => h(`button.${style}`, { type: "button", onclick }, label);
export const addButton = (label, onclick) => button([icon("add"), label], onclick, "primary");

export const iconButton = (name, label, onclick) =>
  h("button.square", { type: "button", "aria-label": label, title: label, onclick }, icon(name));

/** A row's button. A screen reader hears what it acts on. */
export const rowButton = (verb, subject, onclick, style = "danger") =>
  h(`button.quiet.${style}`, { type: "button", "aria-label": `${verb} ${subject}`, onclick }, verb);

/** Stays focusable when it has nowhere to go, so that paging by keyboard does not lose its place. */
export const stepButton = (label, enabled, step) =>
  h("button.plain", { type: "button", "aria-disabled": String(!enabled), onclick: enabled ? step : null }, label);

/** tone is neutral, good, warn or bad. */
export const badge = (text, tone = "neutral") => h(`span.badge.${tone}`, {}, text);
export const status = (text, tone) => h(`span.status.${tone}`, {}, text);
export const muted = (text) => h("span.muted", {}, text);
export const code = (text) => (text ? h("code", {}, text) : muted(UNKNOWN));

/** A badge for each label whose value is true. */
export const flags = (labels) => badges(Object.keys(labels).filter((label) => labels[label]));
export const badges = (labels) =>
  labels.length ? h("span.wrap", {}, labels.map((label) => badge(label))) : muted(UNKNOWN);

/** Arguments or a policy's definition, in a line. */
export function pairs(table) {
  const chips = Object.entries(table ?? {}).map(([name, value]) =>
    h("code.pair", {}, muted(`${name}: `), fieldValue(value)),
  );
  return chips.length ? h("span.wrap", {}, chips) : muted(UNKNOWN);
}

export const link = (text, ...parts) => h("a.name", { href: href(...parts) }, text);
export const queueLink = (vhost, name) => link(name, "queues", vhost, name);
export const exchangeLink = (vhost, name) => link(name || "(default)", "exchanges", vhost, name || "amq.default");

export const heading = (title, subtitle, ...actions) =>
  h(
    "header.heading",
    {},
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", {}, subtitle)),
    h("div.actions", {}, actions),
  );

export const card = (title, body, ...actions) =>
  h(
    "section.card",
    { "aria-label": title },
    h("header", {}, h("h2", {}, title), h("div.actions", {}, actions)),
    body,
  );

export const tile = (label, value, note) =>
  h("div.tile", {}, h("span", {}, label), h("strong", {}, value), h("small", {}, note));

/** A list of [label, value]. */
export const facts = (entries) =>
  h("dl.facts", {}, entries.map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]));

export const empty = (title, advice) => h("div.empty", {}, h("strong", {}, title), h("p", {}, advice));
export const notice = (text) => h("p.notice", { role: "alert" }, text);

export function toast(text) {
  const element = h("p.toast", {}, text);
  document.getElementById("toasts").replaceChildren(element);
  setTimeout(() => element.remove(), TOAST_MS);
}
