/** @import { TableSpec } from "../components/table.js" */
/** @import { Consumer } from "../types.js" */
import { badge, badges, status } from "../components/badges.js";
import { code, pageHeader } from "../components/layout.js";
import { pageList } from "../components/list.js";
import { figureColumn } from "../components/traffic.js";
import { path } from "../lib/api.js";
import { count } from "../lib/format.js";
import { inChosenVhost, link, queueLink } from "../lib/links.js";

/** @type {TableSpec<Consumer>} */
export const consumerTable = {
  key: (row) => [row.channel_details.name, row.consumer_tag],
  columns: [
    { title: "Tag", sort: "consumer_tag", cell: (row) => code(row.consumer_tag) },
    { title: "Connection", cell: ({ channel_details: { connection_name: name } }) => name && link(path("connections", name), name) },
    { title: "State", cell: (row) => status(row.active ? "active" : "waiting") },
    {
      title: "Mode",
      cell: (row) => badges(row.ack_required ? badge("manual ack") : badge("auto ack", "warn"), row.exclusive && badge("exclusive", "info")),
    },
    figureColumn("Prefetch", "prefetch_count", (limit) => (limit ? count(limit) : "unlimited")),
  ],
};

/** @param {AbortSignal} lifetime */
export function consumersPage(lifetime) {
  return [
    pageHeader("Consumers", "Subscriptions that queues deliver to."),
    pageList(lifetime, "Search consumers", {
      key: consumerTable.key,
      columns: [
        { title: "Queue", sort: "queue.name", cell: (row) => queueLink(row.queue) },
        { title: "Virtual host", sort: "queue.vhost", cell: (row) => row.queue.vhost },
        ...consumerTable.columns,
      ],
      source: { path: inChosenVhost("consumers"), searchIn: (row) => [row.consumer_tag, row.queue.name] },
      empty: ["No consumers", "They appear here when a client subscribes to a queue."],
    }),
  ];
}
