import { get, path, post, remove } from "../lib/api.js";
import { confirmDialog, formDialog } from "../lib/dialog.js";
import { h, patch, slot } from "../lib/dom.js";
import { selectField, textField, vhostField } from "../lib/form.js";
import { count, quoted } from "../lib/format.js";
import { listPage } from "../lib/list.js";
import { pairsField } from "../lib/pairs-field.js";
import { addButton, badge, button, card, code, empty, exchangeLink, pairs, queueLink, rowButton } from "../lib/parts.js";
import { table, vhostColumn } from "../lib/table.js";
import { routingKeyField } from "./publish.js";

const MAX_IN_CARD = 100;

const destinationLink = ({ vhost, destination, destination_type: type }) =>
  type === "queue" ? queueLink(vhost, destination) : [exchangeLink(vhost, destination), " ", badge("exchange")];

const from = { title: "From exchange", cell: (binding) => exchangeLink(binding.vhost, binding.source) };
const to = { title: "To", cell: destinationLink };
const match = [
  { title: "Routing key", cell: (binding) => code(binding.routing_key) },
  { title: "Arguments", cell: (binding) => pairs(binding.arguments) },
];

const rows = {
  key: (binding) => [binding.vhost, binding.source, binding.destination_type, binding.destination, binding.properties_key],
  actions: (binding) =>
    binding.source !== "" && rowButton("Unbind", `${binding.destination} from ${binding.source}`, () => unbind(binding)),
};

export const bindingsPage = () =>
  listPage({
    title: "Bindings",
    subtitle: "Which messages each exchange passes on, and to where.",
    buttons: addButton("Add binding", () => bind({})),
    url: "bindings",
    vhostURL: (vhost) => path`bindings/${vhost}`,
    columns: [from, to, ...match, { ...vhostColumn, sort: null }],
    ...rows,
    whenEmpty: empty("No bindings yet", "A binding leads from an exchange to a queue, or to another exchange."),
  });

/** The bindings that have one end fixed: end is { vhost, source } or { vhost, destination, type }. */
export function bindingsCard(title, advice, end) {
  const body = slot();
  const layout = { columns: [end.source ? to : from, ...match], ...rows, whenEmpty: empty("No bindings", advice) };

  async function load(url) {
    const { items, total_count: total } = await get(url, { page: 1, page_size: MAX_IN_CARD });
    const more = `These are the first of ${count(total)}. Search the Bindings page for the others.`;
    const explicit = items.filter((binding) => binding.source);
    patch(body, table(layout, explicit), total > MAX_IN_CARD && h("p.result.muted", {}, more));
  }

  return { element: card(title, body, button("Add binding", () => bind(end))), load };
}

const pairURL = (vhost, source, type, destination) => path`bindings/${vhost}/e/${source}/${type[0]}/${destination}`;

/** Asks for whatever is not given. */
function bind(given) {
  const fields = [
    vhostField(),
    textField("source", "From exchange", { required: true }),
    selectField("type", "To a", ["queue", "exchange"]),
    textField("destination", "Named", { required: true }),
    routingKeyField(),
    pairsField("args", "Arguments", { known: { "x-match": "text" } }),
  ];
  formDialog({
    title: "Add a binding",
    text: given.vhost && (given.source ? `From ${quoted(given.source)}.` : `To ${quoted(given.destination)}.`),
    verb: "Bind",
    fields: fields.filter(({ name }) => !(name in given)),
    async action(values) {
      const { vhost, source, type, destination, key, args } = { ...given, ...values };
      await post(pairURL(vhost, source, type, destination), { routing_key: key, arguments: args });
      return `Bound ${quoted(destination)} to ${quoted(source)}.`;
    },
  });
}

function unbind({ vhost, source, destination, destination_type: type, routing_key: key, properties_key: id }) {
  confirmDialog({
    title: `Unbind ${quoted(destination)} from ${quoted(source)}?`,
    text: `Messages will no longer reach it through the binding with ${key ? `the key ${quoted(key)}` : "no key"}.`,
    verb: "Unbind",
    done: "Removed the binding.",
    action: () => remove(pairURL(vhost, source, type, destination) + path`/${id}`),
  });
}
