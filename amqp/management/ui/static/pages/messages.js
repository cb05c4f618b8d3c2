// Browses a queue. It reads only when asked, so that a message stays put while it is being read.

import { get, path } from "../lib/api.js";
import { h, patch, slot } from "../lib/dom.js";
import { bytes, count, fieldValue } from "../lib/format.js";
import { badge, button, card, code, empty, exchangeLink, facts, muted, notice, stepButton } from "../lib/parts.js";

const PAGE_SIZE = 20;
const MAX_BODY_BYTES = 50_000;
const PREVIEW_CHARACTERS = 200;

export function messageBrowser(vhost, queue) {
  const list = slot();
  const controls = h("div.pager", {});
  let shownOffset = null;

  async function load(offset) {
    shownOffset = offset;
    try {
      const query = { offset, count: PAGE_SIZE, truncate: MAX_BODY_BYTES };
      const messages = await get(path`queues/${vhost}/${queue}/messages`, query);
      if (offset !== shownOffset) return;
      if (!messages.length && offset) return load(0);
      show(messages, offset);
    } catch (error) {
      list.replaceChildren(h("div.result", {}, notice(error.message)));
    }
  }

  function show(messages, offset) {
    const more = messages.at(-1)?.message_count > 0;
    const views = messages.map((message, i) => messageView(vhost, message, offset + i + 1));
    list.replaceChildren(...(views.length ? views : [empty("No messages are ready", "Unacknowledged messages are not shown.")]));
    patch(
      controls,
      button("Refresh", () => load(offset)),
      (more || offset > 0) && [
        stepButton("Previous", offset > 0, () => load(Math.max(0, offset - PAGE_SIZE))),
        stepButton("Next", more, () => load(offset + messages.length)),
      ],
    );
  }

  patch(controls, h("span", {}, "Browsing takes nothing and keeps the order."), button("Browse", () => load(0)));
  return { element: card("Messages", list, controls), reload: () => void (shownOffset !== null && load(shownOffset)) };
}

function messageView(vhost, message, position) {
  const { headers = {}, ...properties } = message.properties;
  const binary = message.payload_encoding === "base64";
  const death = headers["x-last-death-reason"];
  const summary = h(
    "summary",
    {},
    muted(count(position)),
    h("span.name", {}, message.routing_key || muted("no routing key")),
    h("code", {}, binary ? "binary" : message.payload.slice(0, PREVIEW_CHARACTERS)),
    death && badge(`dead letter: ${fieldValue(death)}`, "warn"),
    message.redelivered && badge("redelivered"),
    muted(bytes(message.payload_bytes)),
  );
  const values = (table) => Object.entries(table).map(([name, value]) => [name, code(fieldValue(value))]);
  const notes = [
    binary && "Shown as Base64, because it is not UTF-8 text.",
    message.payload_bytes > MAX_BODY_BYTES && `Only the first ${count(MAX_BODY_BYTES)} bytes are shown.`,
  ];
  return h(
    "details.message",
    {},
    summary,
    h("pre", { tabindex: 0 }, message.payload || muted("empty body")),
    notes.map((note) => note && h("p", {}, muted(note))),
    facts([
      ["Exchange", exchangeLink(vhost, message.exchange)],
      ["Routing key", code(message.routing_key)],
      ...values(properties),
      ...values(headers),
    ]),
  );
}
