// Consumers, as their own page and a queue's page show them.

/** @import { Searchable } from "../lib/paging.js" */
/** @import { Consumer } from "../types.js" */
/** @import { TableSpec } from "./table.js" */
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, perSecond } from "../lib/format.js";
import { link } from "../lib/links.js";
import { matching } from "../lib/paging.js";
import { badge, badges, status } from "./badges.js";
import { card, code } from "./layout.js";
import { localList, searchBox } from "./list.js";
import { figure, figureColumn } from "./traffic.js";

/** @param {Consumer} consumer */
const ackRate = (consumer) => (consumer.ack_required ? consumer.message_stats?.ack_details?.rate : undefined);

/** @type {TableSpec<Consumer>} */
export const consumerTable = {
  key: (row) => [row.channel_details.name, row.consumer_tag],
  columns: [
    { title: "Client", sort: "client_name", wide: true, cell: client },
    { title: "Tag", sort: "consumer_tag", wide: true, cell: (row) => code(row.consumer_tag) },
    {
      title: "State",
      sort: "slow",
      descending: true,
      cell: (row) => badges(status(row.active ? "active" : "waiting"), row.slow && badge("slow", "warn", "Acks far less often than the others of its queue")),
    },
    {
      title: "Mode",
      cell: (row) => badges(row.ack_required ? badge("manual ack") : badge("auto ack", "warn"), row.exclusive && badge("exclusive", "info")),
    },
    figureColumn("Unacked", "messages_unacknowledged"),
    { title: "Acks", numeric: true, sort: "message_stats.ack_details.rate", cell: (row) => figure(ackRate(row), perSecond) },
    figureColumn("Prefetch", "prefetch_count", (limit) => (limit ? count(limit) : "unlimited")),
  ],
};

/** @type {Searchable<Consumer>} */
export const consumerSearch = {
  searchIn: (row) => [row.client_name ?? "", row.channel_details.connection_name ?? "", row.consumer_tag, row.queue.name, row.slow ? "slow" : ""],
  figures: { unacked: (row) => row.messages_unacknowledged, acks: ackRate },
};

/** @param {Consumer} consumer */
function client({ client_name: name, channel_details: { connection_name: address } }) {
  return address && [link(path("connections", address), name ?? address), name && h("small", {}, address)];
}

/**
 * Returns the card of one queue's consumers. The slow ones come first, and the rest keep their places.
 * @param {AbortSignal} lifetime
 */
export function consumersCard(lifetime) {
  /** @type {Consumer[]} */
  let all = [];
  let search = "";
  const list = localList(consumerTable, () => (search ? `Nothing matches “${search}”` : "No consumers"));
  const box = searchBox(lifetime, "Search consumers", "", (text) => {
    search = text;
    show(all);
  });

  /** @param {Consumer[]} consumers */
  function show(consumers) {
    all = consumers;
    box.hidden = all.length < 2 && !search;
    list.show(matching(consumerSearch, all, search).sort((a, b) =>
      Number(b.slow ?? false) - Number(a.slow ?? false) || (a.client_name ?? "").localeCompare(b.client_name ?? "", "en", { numeric: true })));
  }
  return { element: card("Consumers", list.parts, box), show };
}
