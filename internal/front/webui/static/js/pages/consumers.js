import { consumerSearch, consumerTable } from "../components/consumers.js";
import { code, pageHeader } from "../components/layout.js";
import { pageList } from "../components/list.js";
import { inChosenVhost, queueLink } from "../lib/links.js";

/** @param {AbortSignal} lifetime */
export function consumersPage(lifetime) {
  return [
    pageHeader("Consumers", ["Subscriptions that queues deliver to. Search by a name, or as in ", code("unacked > 10"), ", ", code("acks < 1"), " or ", code("slow"), "."]),
    pageList(lifetime, "Search consumers", {
      key: consumerTable.key,
      columns: [
        { title: "Queue", sort: "queue.name", cell: (row) => queueLink(row.queue) },
        { title: "Virtual host", sort: "queue.vhost", cell: (row) => row.queue.vhost },
        ...consumerTable.columns,
      ],
      source: { path: inChosenVhost("consumers"), ...consumerSearch },
      empty: ["No consumers", "They appear here when a client subscribes to a queue."],
    }),
  ];
}
