import { create, path, remove } from "../lib/api.js";
import { confirmDelete, formDialog } from "../lib/dialog.js";
import { checksField, nameField, selectField, vhostField } from "../lib/form.js";
import { quoted } from "../lib/format.js";
import { listPage } from "../lib/list.js";
import { pairsField } from "../lib/pairs-field.js";
import { addButton, empty, exchangeLink, flags, pairs, rowButton } from "../lib/parts.js";
import { vhostColumn } from "../lib/table.js";

const TYPES = ["direct", "topic", "fanout", "headers", "x-consistent-hash", "x-delayed-message"];
const ARGUMENTS = { "alternate-exchange": "text", "x-delayed-type": "text", "hash-header": "text" };

export const isBuiltIn = (name) => name === "" || name.startsWith("amq.");

export const exchangeFeatures = (exchange) =>
  flags({
    "built in": isBuiltIn(exchange.name),
    transient: !exchange.durable,
    "auto-delete": exchange.auto_delete,
    internal: exchange.internal,
    policy: exchange.policy,
  });

export const exchangesPage = () =>
  listPage({
    title: "Exchanges",
    subtitle: "Open one to publish to it, or to test where a message would go.",
    buttons: addButton("Add exchange", addExchange),
    url: "exchanges",
    vhostURL: (vhost) => path`exchanges/${vhost}`,
    columns: [
      { title: "Name", sort: "name", cell: (exchange) => exchangeLink(exchange.vhost, exchange.name) },
      vhostColumn,
      { title: "Type", sort: "type", cell: (exchange) => exchange.type },
      { title: "Features", cell: exchangeFeatures },
      { title: "Arguments", cell: (exchange) => pairs(exchange.arguments) },
    ],
    key: (exchange) => [exchange.vhost, exchange.name],
    actions: (exchange) => !isBuiltIn(exchange.name) && rowButton("Delete", exchange.name, () => deleteExchange(exchange)),
    whenEmpty: empty("No exchanges", "You have no permissions in any virtual host."),
  });

function addExchange() {
  const hints = {
    durable: "survives a restart of the whole cluster",
    "auto-delete": "goes when its last binding does",
    internal: "takes messages only from other exchanges",
  };
  formDialog({
    title: "Add an exchange",
    verb: "Add exchange",
    fields: [
      nameField(),
      vhostField(),
      selectField("type", "Type", TYPES),
      checksField("options", "Options", hints, ["durable"]),
      pairsField("args", "Arguments", { known: ARGUMENTS }),
    ],
    async action({ vhost, name, type, options, args }) {
      const [durable, autoDelete, internal] = Object.keys(hints).map((option) => options.includes(option));
      await create(path`exchanges/${vhost}/${name}`, { type, durable, auto_delete: autoDelete, internal, arguments: args });
      return `Added exchange ${quoted(name)}.`;
    },
  });
}

export function deleteExchange({ vhost, name }, afterwards) {
  const text = "Its bindings go with it, and so do any messages it is delaying. Publishing to it will fail.";
  confirmDelete("exchange", name, text, () => remove(path`exchanges/${vhost}/${name}`).then(afterwards));
}
