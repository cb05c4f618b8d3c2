import { get } from "../lib/api.js";
import { trafficCharts } from "../lib/chart.js";
import { h, patch, slot } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { card, empty, heading, link, notice, tile } from "../lib/parts.js";
import { hasTag } from "../lib/session.js";
import { table, vhostColumn } from "../lib/table.js";
import { getCluster, isLed, nodeStatus } from "./cluster.js";
import { queueColumns } from "./queues.js";

const LONGEST_SHOWN = 5;

// Made once, so that the history survives a visit to another page.
const charts = trafficCharts();

const longestQueues = {
  columns: [queueColumns.name, vhostColumn, queueColumns.ready, queueColumns.consumers],
  key: (queue) => [queue.vhost, queue.name],
  whenEmpty: empty("No queues yet", ["Connect a client, or add one under ", link("Queues", "queues"), "."]),
};

const nodeTable = {
  columns: [
    { title: "Name", cell: (node) => link(node.name, "cluster") },
    { title: "State", cell: nodeStatus },
    { title: "Leads", numeric: true, cell: (node) => plural(node.leads, "shard") },
  ],
  key: (node) => [node.name],
};

export function overviewPage() {
  const [subtitle, warning, queues, nodes] = [h("span", {}), slot(), slot(), slot()];
  const tiles = h("div.tiles", {});
  const seesNodes = hasTag("monitoring");

  async function refresh() {
    const [overview, longest, cluster] = await Promise.all([
      get("overview"),
      get("queues", { page: 1, page_size: LONGEST_SHOWN, sort: "messages_ready", sort_reverse: true }),
      seesNodes ? getCluster() : { nodes: [], shards: [] },
    ]);
    const totals = overview.object_totals;
    patch(subtitle, `Cluster ${overview.cluster_name} · version ${overview.product_version} · seen from ${overview.node}`);
    patch(
      tiles,
      tile("Messages", count(overview.queue_totals.messages)),
      tile("Queues", count(totals.queues)),
      tile("Exchanges", count(totals.exchanges)),
      tile("Connections", count(totals.connections)),
      tile("Consumers", count(totals.consumers)),
    );
    charts.add(overview, overview.queue_totals);
    patch(queues, table(longestQueues, longest.items));
    const leads = ({ name }) => cluster.shards.filter((shard) => shard.id !== 0 && isLed(shard) && shard.leader === name).length;
    patch(nodes, table(nodeTable, cluster.nodes.map((node) => ({ ...node, leads: leads(node) }))));
    const down = cluster.shards.reduce((sum, shard) => sum + (isLed(shard) ? 0 : shard.queues), 0);
    patch(warning, down > 0 && notice(`No leader for ${plural(down, "queue")}. Messages there are kept, but not counted here.`));
  }

  const tables = h("div.columns", {}, card("Longest queues", queues), seesNodes && card("Nodes", nodes));
  return { title: "Overview", refresh, view: [heading("Overview", subtitle), warning, tiles, charts.element, tables] };
}
