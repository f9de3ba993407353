/** @import { ListSpec } from "../components/list.js" */
/** @import { ClusterNode } from "../types.js" */
import { badge, badges, status } from "../components/badges.js";
import { confirmDialog } from "../components/dialog.js";
import { button, pageHeader } from "../components/layout.js";
import { pageList } from "../components/list.js";
import { figureColumn } from "../components/traffic.js";
import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, milliseconds } from "../lib/format.js";
import { may } from "../lib/session.js";

/** @param {AbortSignal} lifetime */
export function nodesPage(lifetime) {
  /** @type {ListSpec<ClusterNode>} */
  const spec = {
    source: { path: "nodes" },
    key: (row) => [row.name],
    columns: [
      { title: "Name", sort: "name", cell: (row) => [row.name, row.cluster_address && h("small", {}, row.cluster_address)] },
      { title: "State", sort: "running", cell: state },
      figureColumn("Leads", "queue_leaders"),
      figureColumn("Replicas", "queue_replicas"),
      figureColumn("Unreplicated", "unreplicated_queues"),
      figureColumn("Connections", "sockets_used"),
      figureColumn("Memory", "mem_used", bytes),
      figureColumn("Free disk", "disk_free", bytes),
      figureColumn("Uptime", "uptime", milliseconds),
    ],
    empty: ["No nodes"],
  };
  return [
    pageHeader("Nodes", "The cluster as this node sees it, and the queues on each.", may("administrator") && button("Rebalance", rebalance)),
    pageList(lifetime, "Search nodes", spec),
  ];
}

/** @param {ClusterNode} node */
function state(node) {
  return badges(
    status(node.running ? "running" : node.joined ? "down" : "yet to join"),
    node.metadata_leader && badge("definitions", "info", "Leads the group that holds the definitions"),
    node.being_drained && badge("drained", "warn", "Takes no clients and leads nothing"),
    node.mem_alarm && badge("memory alarm", "warn"),
    node.disk_free_alarm && badge("disk alarm", "warn"),
    !node.running && node.failure ? h("small", {}, node.failure) : false,
  );
}

function rebalance() {
  confirmDialog("Rebalance leaders", "Leaders will be spread evenly over the nodes. A queue that moves delivers its unacked messages again.", async () => {
    await send("POST", "rebalance/queues");
    return "The leaders were rebalanced.";
  });
}
