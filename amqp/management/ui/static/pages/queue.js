import { get, path, post, remove } from "../lib/api.js";
import { trafficCharts } from "../lib/chart.js";
import { confirmDialog, formDialog } from "../lib/dialog.js";
import { h, patch, slot } from "../lib/dom.js";
import { textField } from "../lib/form.js";
import { byName, bytes, count, plural, quoted } from "../lib/format.js";
import { button, card, code, empty, facts, heading, link, notice, pairs, status, tile } from "../lib/parts.js";
import { go } from "../lib/route.js";
import { table } from "../lib/table.js";
import { bindingsCard } from "./bindings.js";
import { messageBrowser } from "./messages.js";
import { policyFacts } from "./policies.js";
import { publishDialog } from "./publish.js";
import { deleteQueue, leaderStatus, queueFeatures } from "./queues.js";

const consumerTable = {
  columns: [
    { title: "Tag", cell: (consumer) => code(consumer.consumer_tag) },
    { title: "Connection", cell: ({ channel_details: { connection_name: name } }) => link(name, "connections", name) },
    { title: "User", cell: (consumer) => consumer.channel_details.user },
    { title: "Acknowledges", cell: (consumer) => (consumer.ack_required ? "manually" : "automatically") },
    { title: "Prefetch", numeric: true, cell: (consumer) => consumer.prefetch_count || "no limit" },
  ],
  key: (consumer) => [consumer.channel_details.name, consumer.consumer_tag],
  whenEmpty: empty("No consumers", "Messages wait here until a client takes them."),
};

export function queuePage(vhost, name) {
  const url = () => path`queues/${vhost}/${name}`;
  const [warning, tiles, consumers, details] = [slot(), h("div.tiles", {}), slot(), slot()];
  const charts = trafficCharts();
  const browser = messageBrowser(vhost, name);
  const bindings = bindingsCard("Bindings", "Only the default exchange routes here, by the queue's name.", {
    vhost,
    destination: name,
    type: "queue",
  });
  let queue;

  async function refresh() {
    [queue] = await Promise.all([get(url()), bindings.load(`${url()}/bindings`)]);
    patch(warning, queue.state === "down" && notice("This queue has no leader. It works again once most of its replicas are up."));
    patch(
      tiles,
      tile("Ready", count(queue.messages_ready)),
      tile("Unacknowledged", count(queue.messages_unacknowledged)),
      queue.messages_delayed > 0 && tile("Delayed", count(queue.messages_delayed)),
      tile("Size", bytes(queue.message_bytes)),
      tile("Consumers", count(queue.consumers)),
    );
    charts.add(queue, queue);
    patch(consumers, table(consumerTable, queue.consumer_details));
    patch(details, queueFacts(queue));
  }

  const buttons = [
    button("Publish", () => publishDialog({ vhost, exchange: "amq.default", queue: name }, browser.reload)),
    button("Redrive", () => redrive(url(), browser.reload)),
    button("Purge", () => purge(url(), queue, browser.reload), "plain.danger"),
    button("Delete", () => deleteQueue(queue, () => go("queues")), "plain.danger"),
  ];
  const view = [
    heading(name, [link("Queue", "queues"), ` in virtual host ${vhost}`], buttons),
    warning,
    tiles,
    charts.element,
    browser.element,
    bindings.element,
    card("Consumers", consumers),
    card("Details", details),
  ];
  return { title: name, refresh, view };
}

function queueFacts(queue) {
  const replica = (node) => (queue.online.includes(node) ? status(node, "good") : status(`${node} (offline)`, "bad"));
  return facts([
    ["Leader", leaderStatus(queue)],
    ["Replicas", h("span.actions", {}, queue.members.toSorted(byName).map(replica))],
    ["Features", queueFeatures(queue)],
    ["Arguments", pairs(queue.arguments)],
    ...policyFacts(queue),
  ]);
}

function purge(url, { name, messages_ready: ready }, afterwards) {
  confirmDialog({
    title: `Purge queue ${quoted(name)}?`,
    text: `It has ${plural(ready, "message")} ready. All ready messages are lost for good; unacknowledged ones stay.`,
    verb: "Purge queue",
    done: `Purged queue ${quoted(name)}.`,
    action: () => remove(`${url}/contents`).then(afterwards),
  });
}

function redrive(url, afterwards) {
  formDialog({
    title: "Redrive dead letters",
    text: "Each goes back to the queue it died in, and leaves this one only once it is safely there. Other messages stay.",
    verb: "Redrive messages",
    fields: [textField("limit", "At most", { type: "number", min: 1, placeholder: "all" })],
    async action({ limit }) {
      const { moved, skipped, remaining } = await post(`${url}/redrive`, { count: Number(limit) });
      afterwards();
      return `Moved ${plural(moved, "message")} back, skipped ${count(skipped)}; ${count(remaining)} left here.`;
    },
  });
}
