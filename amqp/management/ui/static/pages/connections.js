import { path, remove } from "../lib/api.js";
import { confirmDialog } from "../lib/dialog.js";
import { count, fieldValue, quoted, UNKNOWN } from "../lib/format.js";
import { listPage } from "../lib/list.js";
import { empty, link, rowButton, status } from "../lib/parts.js";
import { vhostColumn } from "../lib/table.js";

export const connectionState = ({ state }) => status(state, state === "running" ? "good" : "warn");

const clientName = ({ client_properties: client }) => fieldValue(client?.connection_name ?? client?.product ?? UNKNOWN);

export const connectionsPage = () =>
  listPage({
    title: "Connections",
    subtitle: "The clients of every node.",
    url: "connections",
    vhostURL: (vhost) => path`vhosts/${vhost}/connections`,
    columns: [
      { title: "Name", sort: "name", cell: ({ name }) => link(name, "connections", name) },
      { title: "Client", cell: clientName },
      { title: "User", sort: "user", cell: (connection) => connection.user },
      vhostColumn,
      { title: "Node", sort: "node", cell: (connection) => connection.node },
      { title: "State", cell: connectionState },
      { title: "Channels", sort: "channels", numeric: true, cell: (connection) => count(connection.channels) },
    ],
    key: (connection) => [connection.node, connection.name],
    actions: ({ name }) => rowButton("Close", name, () => closeConnection(name)),
    whenEmpty: empty("No clients are connected", "Point any RabbitMQ client at a node's AMQP address."),
  });

export function closeConnection(name, afterwards) {
  confirmDialog({
    title: `Close connection ${quoted(name)}?`,
    text: "Its unacknowledged messages are requeued and its exclusive queues deleted. The client may reconnect.",
    verb: "Close connection",
    done: "Closed the connection.",
    action: () => remove(path`connections/${name}`).then(afterwards),
  });
}
