// Draws a column for each node and a row for each shard, and notes what changes while it is open.

import { get } from "../lib/api.js";
import { h, patch, slot } from "../lib/dom.js";
import { byName, clock, count, plural } from "../lib/format.js";
import { card, empty, heading, status, tile } from "../lib/parts.js";

// A failover is over in about a second.
const INTERVAL_MS = 500;
const MAX_CHANGES = 50;
// Under load a healthy follower is always a few entries behind.
const WORRYING_LAG = 1000;

export function clusterPage() {
  const tiles = h("div.tiles", {});
  const [map, log] = [h("div.scroll", {}), slot()];
  let previous;
  let changes = [];

  async function refresh() {
    const cluster = await getCluster();
    changes = [...changesBetween(previous ?? cluster, cluster), ...changes].slice(0, MAX_CHANGES);
    previous = cluster;
    patch(tiles, summary(cluster));
    patch(map, shardMap(cluster));
    patch(log, changeList(changes));
  }

  const subtitle = "Queues live in shards. Each shard has one leader, and works while most of its replicas are up.";
  const watch = h("div.watch", {}, card("Shards and their replicas", map), card("Changes", log));
  const view = [heading("Cluster", subtitle), tiles, watch];
  return { title: "Cluster", refresh, intervalMs: INTERVAL_MS, view };
}

export async function getCluster() {
  const { nodes, shards } = await get("cluster");
  return { nodes: nodes.toSorted((a, b) => byName(a.name, b.name)), shards };
}

function nodeState(node) {
  if (!node.running) return ["Down", "bad"];
  if (node.disk_full) return ["Disk full", "warn"];
  return node.leaving ? ["Leaving", "warn"] : ["Running", "good"];
}

export const nodeStatus = (node) => status(...nodeState(node));

const shardName = (shard) => (shard.id === 0 ? "Metadata" : `Shard ${shard.id}`);
export const isLed = (shard) => shard.replicas.some((replica) => replica.online && replica.node === shard.leader);

function summary({ nodes, shards }) {
  const replicas = shards.flatMap((shard) => shard.replicas);
  const share = (label, all, holds, tone) => {
    const good = all.filter(holds).length;
    const verdict = good === all.length ? status("Healthy", "good") : status(`${all.length - good} missing`, tone);
    return tile(label, `${good} of ${all.length}`, verdict);
  };
  const lag = Math.max(0, ...replicas.filter((replica) => replica.online).map((replica) => replica.lag));
  return [
    share("Nodes running", nodes, (node) => node.running, "bad"),
    share("Shards with a leader", shards, isLed, "bad"),
    share("Replicas online", replicas, (replica) => replica.online, "warn"),
    tile("Greatest lag", count(lag), "log entries behind a leader"),
  ];
}

function shardMap({ nodes, shards }) {
  const nodeHeading = (node) => {
    const [state, tone] = nodeState(node);
    const attributes = { scope: "col", "data-key": node.name, class: !node.running && "down" };
    return h("th", attributes, status(node.name, tone), h("small", {}, state, node.zone && ` · ${node.zone}`));
  };
  return h(
    "table.map",
    {},
    h("thead", {}, h("tr", {}, h("th", { "aria-label": "Shard" }), nodes.map(nodeHeading))),
    h("tbody", {}, shards.map((shard) => shardRow(shard, nodes))),
  );
}

function shardRow(shard, nodes) {
  const replicas = nodes.map((node) => shard.replicas.find((replica) => replica.node === node.name));
  const [first, last] = [replicas.findIndex(Boolean), replicas.findLastIndex(Boolean)];
  const link = (i) => first < last && i >= first && i <= last && (i === first ? "first" : i === last ? "last" : "middle");
  const cell = (node, i) =>
    h("td", { "data-link": link(i), class: !node.running && "down" }, replicas[i] && replicaPill(shard, replicas[i]));
  const holds = shard.id === 0 ? "topology" : plural(shard.queues, "queue");
  const note = isLed(shard) ? `${holds} · term ${shard.term}` : status("No leader", "bad");
  const title = h("th", { scope: "row" }, shardName(shard), h("small", {}, note));
  return h("tr", { "data-key": shard.id }, title, nodes.map(cell));
}

function replicaPill(shard, { node, voter, online, lag }) {
  if (!online) return h("span.replica.bad", {}, "Offline");
  if (node === shard.leader) {
    return h("span.replica.leader", {}, shard.home && shard.home !== node ? `Leader for ${shard.home}` : "Leader");
  }
  const progress = !isLed(shard) ? "Waiting" : lag ? `${count(lag)} behind` : "In sync";
  return h(lag >= WORRYING_LAG ? "span.replica.warn" : "span.replica", {}, progress, !voter && " · no vote");
}

function changesBetween(before, after) {
  const found = [];
  const note = (text, tone) => found.unshift({ time: Date.now(), text, tone });
  for (const node of after.nodes) {
    const old = before.nodes.find(({ name }) => name === node.name);
    const [state, tone] = nodeState(node);
    if (!old) note(`${node.name} joined`, "good");
    else if (nodeState(old)[0] !== state) note(`${node.name}: ${state.toLowerCase()}`, tone);
  }
  for (const old of before.nodes) {
    if (!after.nodes.some(({ name }) => name === old.name)) note(`${old.name} left`, "neutral");
  }
  for (const shard of after.shards) {
    const old = before.shards.find(({ id }) => id === shard.id) ?? shard;
    if (isLed(old) && !isLed(shard)) note(`${shardName(shard)} lost its leader`, "bad");
    if (isLed(shard) && (!isLed(old) || old.leader !== shard.leader)) {
      note(`${shardName(shard)} is now led by ${shard.leader}`, "good");
    }
  }
  return found;
}

function changeList(changes) {
  if (!changes.length) return empty("Nothing has changed", "Failures and elections appear here while this page is open.");
  const line = ({ time, text, tone }) => h("li", { "data-key": time + text }, h("time", {}, clock(time)), status(text, tone));
  return h("ol.changes", { "aria-live": "polite" }, changes.map(line));
}
