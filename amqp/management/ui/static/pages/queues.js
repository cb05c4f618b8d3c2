import { create, path, remove } from "../lib/api.js";
import { confirmDelete, formDialog } from "../lib/dialog.js";
import { checksField, nameField, selectField, vhostField } from "../lib/form.js";
import { count, plural, quoted, rate, rateOf } from "../lib/format.js";
import { listPage } from "../lib/list.js";
import { pairsField } from "../lib/pairs-field.js";
import { addButton, empty, flags, queueLink, rowButton, status } from "../lib/parts.js";
import { vhostColumn } from "../lib/table.js";

/** What a policy can set; an argument has "x-" before the name. */
export const QUEUE_SETTINGS = {
  "message-ttl": "number",
  expires: "number",
  "max-length": "number",
  "max-length-bytes": "number",
  overflow: "text",
  "dead-letter-exchange": "text",
  "dead-letter-routing-key": "text",
  "delivery-limit": "number",
  "consumer-timeout": "number",
  "queue-leader-locator": "text",
};

const ARGUMENTS = {
  ...Object.fromEntries(Object.entries(QUEUE_SETTINGS).map(([name, type]) => [`x-${name}`, type])),
  "x-max-priority": "number",
  "x-single-active-consumer": "boolean",
  "x-quorum-initial-group-size": "number",
};

const countColumn = (title, field) => ({ title, sort: field, numeric: true, cell: (queue) => count(queue[field]) });

const rateColumn = (title, counter) => ({
  title,
  sort: `message_stats.${counter}_details.rate`,
  numeric: true,
  cell: (queue) => rate(rateOf(queue, counter)),
});

export const queueColumns = {
  name: { title: "Name", sort: "name", cell: (queue) => queueLink(queue.vhost, queue.name) },
  ready: countColumn("Ready", "messages_ready"),
  consumers: countColumn("Consumers", "consumers"),
};

export function leaderStatus({ leader, members, online }) {
  if (!online.includes(leader)) return status("No leader", "bad");
  return online.length < members.length
    ? status(`${leader} · ${online.length} of ${members.length} up`, "warn")
    : status(leader, "good");
}

export const queueFeatures = (queue) =>
  flags({
    quorum: queue.type === "quorum",
    transient: !queue.durable,
    exclusive: queue.exclusive,
    "auto-delete": queue.auto_delete,
    TTL: "x-message-ttl" in queue.arguments,
    limit: "x-max-length" in queue.arguments || "x-max-length-bytes" in queue.arguments,
    DLX: "x-dead-letter-exchange" in queue.arguments,
    priority: "x-max-priority" in queue.arguments,
    policy: queue.policy || queue.operator_policy,
  });

export const queuesPage = () =>
  listPage({
    title: "Queues",
    subtitle: "Every queue is replicated, whatever its type.",
    buttons: addButton("Add queue", addQueue),
    url: "queues",
    vhostURL: (vhost) => path`queues/${vhost}`,
    columns: [
      queueColumns.name,
      vhostColumn,
      { title: "Features", cell: queueFeatures },
      { title: "Leader", cell: leaderStatus },
      queueColumns.ready,
      countColumn("Unacked", "messages_unacknowledged"),
      queueColumns.consumers,
      rateColumn("In", "publish"),
      rateColumn("Out", "deliver_get"),
    ],
    key: (queue) => [queue.vhost, queue.name],
    actions: (queue) => rowButton("Delete", queue.name, () => deleteQueue(queue)),
    whenEmpty: empty("No queues yet", "Clients declare the queues they need, or you can add one here."),
  });

function addQueue() {
  const hints = { durable: "survives a restart of the whole cluster", "auto-delete": "goes when its last consumer does" };
  formDialog({
    title: "Add a queue",
    verb: "Add queue",
    fields: [
      nameField(),
      vhostField(),
      selectField("type", "Type", ["default", "classic", "quorum"], { hint: "Must match what clients declare." }),
      checksField("options", "Options", hints, ["durable"]),
      pairsField("args", "Arguments", { known: ARGUMENTS }),
    ],
    async action({ vhost, name, type, options, args }) {
      await create(path`queues/${vhost}/${name}`, {
        durable: options.includes("durable"),
        auto_delete: options.includes("auto-delete"),
        arguments: type === "default" ? args : { "x-queue-type": type, ...args },
      });
      return `Added queue ${quoted(name)}.`;
    },
  });
}

export function deleteQueue({ vhost, name, messages }, afterwards) {
  const text = `It holds ${plural(messages, "message")}. Messages and bindings are lost for good, and its consumers are cancelled.`;
  confirmDelete("queue", name, text, () => remove(path`queues/${vhost}/${name}`).then(afterwards));
}
