import { get, path } from "../lib/api.js";
import { h, patch, slot } from "../lib/dom.js";
import { count, dateTime, fieldValue } from "../lib/format.js";
import { button, card, empty, facts, flags, heading, link } from "../lib/parts.js";
import { go } from "../lib/route.js";
import { table } from "../lib/table.js";
import { closeConnection, connectionState } from "./connections.js";

const channelTable = {
  columns: [
    { title: "Number", cell: (channel) => channel.number },
    { title: "Mode", cell: (channel) => flags({ confirms: channel.confirm, transactions: channel.transactional }) },
    { title: "Consumers", numeric: true, cell: (channel) => count(channel.consumer_count) },
    { title: "Prefetch", numeric: true, cell: (channel) => channel.prefetch_count || "no limit" },
    { title: "Unacked", numeric: true, cell: (channel) => count(channel.messages_unacknowledged) },
  ],
  key: (channel) => [channel.number],
  whenEmpty: empty("No channels", "The client has not opened one."),
};

export function connectionPage(name) {
  const [details, client, channels] = [slot(), slot(), slot()];

  async function refresh() {
    const url = path`connections/${name}`;
    const [connection, channelList] = await Promise.all([get(url), get(`${url}/channels`)]);
    patch(
      details,
      facts([
        ["State", connectionState(connection)],
        ["User", connection.user],
        ["Virtual host", connection.vhost],
        ["Node", connection.node],
        ["Connected", dateTime(connection.connected_at)],
        ["TLS", connection.ssl ? "yes" : "no"],
        ["Heartbeat", connection.timeout ? `${connection.timeout} s` : "off"],
      ]),
    );
    const { capabilities, ...properties } = connection.client_properties;
    const entries = Object.entries(properties).map(([property, value]) => [property, fieldValue(value)]);
    patch(client, facts([...entries, ["capabilities", flags(capabilities ?? {})]]));
    patch(channels, table(channelTable, channelList));
  }

  const close = button("Close", () => closeConnection(name, () => go("connections")), "plain.danger");
  const view = [
    heading(name, link("Connection", "connections"), close),
    h("div.columns", {}, card("Details", details), card("Client", client)),
    card("Channels", channels),
  ];
  return { title: name, refresh, view };
}
