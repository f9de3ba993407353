// Charts and columns for the message figures that the broker, its queues and its exchanges all report.

/** @import { History } from "../lib/history.js" */
/** @import { Backlog, Integer, MessageStats } from "../types.js" */
/** @import { Column } from "./table.js" */
import { count, perSecond, rateOf } from "../lib/format.js";
import { chart } from "./chart.js";
import { muted } from "./layout.js";

/** @typedef {{message_stats?: MessageStats}} Counted */

/**
 * @template {Counted} T
 * @param {History<T>} history
 * @param {Record<string, string>} [counters] API counters by label.
 */
export function ratesChart(history, counters = { Publish: "publish", Deliver: "deliver_get", Ack: "ack" }) {
  const series = Object.entries(counters).map(([label, counter]) => ({
    label,
    value: (/** @type {T} */ now) => rateOf(now, counter),
  }));
  return chart(history, { title: "Message rates", series, format: perSecond });
}

/**
 * @template T
 * @param {History<T>} history
 * @param {(value: T) => Backlog | undefined} backlogOf
 */
export function backlogChart(history, backlogOf) {
  return chart(history, {
    title: "Backlog",
    format: count,
    series: [
      { label: "Ready", value: (now) => backlogOf(now)?.messages_ready },
      { label: "Unacked", value: (now) => backlogOf(now)?.messages_unacknowledged },
      { label: "Delayed", value: (now) => backlogOf(now)?.messages_delayed },
    ],
  });
}

/**
 * @param {string} title
 * @param {string} counter
 * @returns {Column<Counted>}
 */
export function rateColumn(title, counter) {
  const cell = (/** @type {Counted} */ row) => figure(rateOf(row, counter), perSecond);
  return { title, numeric: true, sort: `message_stats.${counter}_details.rate`, cell };
}

/**
 * @template {string} Field
 * @param {string} title
 * @param {Field} field
 * @returns {Column<Partial<Record<Field, Integer | null>>>}
 */
export function figureColumn(title, field, format = count) {
  return { title, numeric: true, sort: field, cell: (row) => figure(row[field], format) };
}

/**
 * Dims zeroes, so that busy rows stand out.
 * @param {Integer | null | undefined} value
 * @param {typeof count} format
 */
export function figure(value, format) {
  return value ? format(value) : muted(format(value));
}
