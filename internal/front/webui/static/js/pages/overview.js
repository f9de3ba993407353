/** @import { Overview, Storage } from "../types.js" */
import { chart } from "../components/chart.js";
import { card, columns, facts, pageHeader, tiles } from "../components/layout.js";
import { loadingState } from "../components/notices.js";
import { backlogChart, ratesChart } from "../components/traffic.js";
import { brokerEvents, overviews } from "../lib/broker.js";
import { h, update } from "../lib/dom.js";
import { bytes, count, decimal, milliseconds, perSecond, plural, rateOf } from "../lib/format.js";

/** @param {AbortSignal} lifetime */
export function overviewPage(lifetime) {
  const summary = h("span");
  const headline = h("div", { class: "tiles" }, loadingState());
  const broker = h("dl", { class: "facts padded" });
  const storage = h("dl", { class: "facts padded" });
  const charts = [
    ratesChart(overviews),
    backlogChart(overviews, (overview) => overview.queue_totals),
    chart(overviews, {
      title: "Sync time",
      format: milliseconds,
      axis: milliseconds,
      series: [{ label: "Mean", value: perSync((counters) => counters.sync_seconds * 1000) }],
    }),
    chart(overviews, {
      title: "Messages per sync",
      format: decimal,
      series: [{ label: "Mean", value: perSync((counters) => counters.synced_messages) }],
    }),
  ];

  function show() {
    const overview = overviews.latest;
    if (!overview) return;
    update(summary, `${overview.cluster_name} · ${overview.product_name} ${overview.product_version}`);
    update(headline, headlineFigures(overview));
    update(broker, brokerFacts(overview));
    update(storage, storageFacts(overview.storage));
    for (const { draw } of charts) draw();
  }
  brokerEvents.addEventListener("overview", show, { signal: lifetime });
  show();

  return [
    pageHeader("Overview", summary),
    headline,
    columns(charts.map(({ element }) => element), card("Broker", broker), card("Storage", storage)),
  ];
}

/**
 * Returns a series of how much a counter grew per sync between two overviews. With no sync, or a restart, it has a gap.
 * @param {(counters: Storage) => number} counter
 * @returns {(now: Overview, before: Overview | undefined) => number | undefined}
 */
function perSync(counter) {
  return ({ storage: now }, earlier) => {
    const before = earlier?.storage;
    if (!now || !before || now.syncs <= before.syncs || counter(now) < counter(before)) return undefined;
    return (counter(now) - counter(before)) / (now.syncs - before.syncs);
  };
}

/** @param {Overview} overview */
function headlineFigures(overview) {
  const { queue_totals: backlog, object_totals: totals } = overview;
  const unread = backlog?.queues_without_figures;
  const queues = `in ${plural(totals.queues, "queue")}${unread ? `, of which ${count(unread)} cannot be read` : ""}`;
  return tiles([
    ["Publishing", perSecond(rateOf(overview, "publish")), `${perSecond(rateOf(overview, "confirm"))} confirmed`],
    ["Delivering", perSecond(rateOf(overview, "deliver_get")), `${perSecond(rateOf(overview, "redeliver"))} redelivered`],
    ["Ready", count(backlog?.messages_ready), queues],
    ["Unacked", count(backlog?.messages_unacknowledged), `with ${plural(totals.consumers, "consumer")}`],
    ["Connections", count(totals.connections), plural(totals.channels, "channel")],
  ]);
}

/** @param {Overview} overview */
function brokerFacts(overview) {
  const unroutable = rateOf(overview, "drop_unroutable") + rateOf(overview, "return_unroutable");
  return facts([
    ["Alarms", overview.alarms?.map(({ resource }) => resource).join(", ") || "None"],
    ["Exchanges", count(overview.object_totals.exchanges)],
    ["Unroutable messages", perSecond(unroutable)],
    ["Listeners", overview.listeners?.map(({ protocol, ip_address: ip, port }) =>
      h("div", {}, `${protocol} on ${ip.includes(":") ? `[${ip}]` : ip}:${port}`))],
  ]);
}

/** @param {Storage | undefined} storage */
function storageFacts(storage) {
  return facts([
    ["On disk", bytes(storage?.disk_bytes)],
    ["Written since start", bytes(storage?.stored_bytes)],
    ["Compression", storage?.stored_bytes ? `${decimal(storage.raw_bytes / storage.stored_bytes)} to 1` : undefined],
    ["Syncs since start", count(storage?.syncs)],
  ]);
}
