// Draws the way of one message: the queues that it has reached, from the top down in the order of its arrivals.

/** @import { Content } from "../lib/dom.js" */
import { h } from "../lib/dom.js";
import { bytes, count, milliseconds, plural } from "../lib/format.js";
import { exchangeLink, queueLink } from "../lib/links.js";
import { badge } from "./badges.js";
import { icon } from "./icons.js";
import { code, facts } from "./layout.js";

/** @typedef {{queue: string, reason: string, count: number, time?: string}} Death */

/**
 * One copy of a message, as a search by id returns it.
 * @typedef {object} Found
 * @property {string} vhost
 * @property {string} queue
 * @property {string} [delayed_exchange]
 * @property {string} node
 * @property {string} id
 * @property {number} [offset]
 * @property {string} state
 * @property {"retry" | "delay" | "dead_lettering"} [waiting_for]
 * @property {string} [reason]
 * @property {string} arrived_at
 * @property {string} [due_at]
 * @property {string} [ended_at]
 * @property {number} deliveries
 * @property {Death[]} deaths The most recent first.
 * @property {string} exchange
 * @property {string} routing_key
 * @property {string} [message_id]
 * @property {string} [correlation_id]
 * @property {number} payload_bytes
 */

/** @type {Map<string, [label: string, tone: "plain" | "good" | "info" | "warn"]>} */
const states = new Map([
  ["ready", ["Ready", "info"]],
  ["unacked", ["Unacked", "info"]],
  ["waiting", ["Waiting", "warn"]],
  ["acked", ["Acked", "good"]],
  ["dead_lettered", ["Dead-lettered", "warn"]],
  ["expired", ["Expired", "warn"]],
  ["dropped", ["Dropped", "warn"]],
  ["purged", ["Purged", "plain"]],
  ["removed", ["Removed", "plain"]],
]);

const waits = { retry: "A retry", delay: "Its delay to pass", dead_lettering: "Its dead-letter queue" };

/** A Map, since a client can write any reason. */
const reasons = new Map([["rejected", "Rejected"], ["expired", "Expired"], ["maxlen", "Over the length limit"], ["delivery_limit", "Over the delivery limit"]]);

const instants = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "numeric", day: "numeric", hour: "numeric", minute: "numeric", second: "numeric", fractionalSecondDigits: 3,
});

/** The copies of one publish can arrive this far apart, when their queues are on different nodes. */
const togetherMs = 1000;

/** @param {Found[]} copies Of one message, the oldest first. */
export function wayOf(copies) {
  const known = new Set(copies.map((copy) => copy.queue));
  return h("ol", { class: "way" }, stagesOf(copies).flatMap((stage) => {
    const [first] = stage;
    const forgotten = first.deaths.filter((death) => !known.has(death.queue)).reverse();
    for (const death of forgotten) known.add(death.queue);
    return [
      ...forgotten.map((death) => h("li", {}, h("div", { class: "stops" }, pastStop(first.vhost, death)))),
      h("li", {}, routeOf(first), h("div", { class: "stops" }, stage.map(stop))),
    ];
  }));
}

/**
 * Puts side by side the copies that one routing has made.
 * @param {Found[]} copies
 */
function stagesOf(copies) {
  /** @type {[Found, ...Found[]][]} */
  const stages = [];
  for (const copy of copies) {
    const stage = stages.at(-1);
    if (stage?.every((other) => cameTogether(other, copy))) stage.push(copy);
    else stages.push([copy]);
  }
  return stages;
}

/**
 * @param {Found} earlier
 * @param {Found} later
 */
function cameTogether(earlier, later) {
  const deathsOf = (/** @type {Found} */ copy) => copy.deaths.reduce((sum, death) => sum + death.count, 0);
  return earlier.queue !== later.queue && earlier.exchange === later.exchange && earlier.routing_key === later.routing_key &&
    deathsOf(earlier) === deathsOf(later) && Date.parse(later.arrived_at) - Date.parse(earlier.arrived_at) <= togetherMs;
}

/** @param {Found} copy */
function routeOf({ vhost, exchange, routing_key: key }) {
  return h("p", { class: "hop" }, "Through ", exchangeLink({ vhost, name: exchange }), key !== "" && [" with the key ", code(key)]);
}

/** @param {Found} copy */
function stop(copy) {
  const [label, tone] = states.get(copy.state) ?? [copy.state, "plain"];
  const { vhost, queue, delayed_exchange: exchange, ended_at: ended } = copy;
  const place = exchange ? [icon("exchange"), exchangeLink({ vhost, name: exchange })] : [icon("queue"), queueLink({ vhost, name: queue })];
  const stay = ended && milliseconds(Math.max(0, Date.parse(ended) - Date.parse(copy.arrived_at)));
  return stopView(tone, place, badge(label, tone), [
    ["Arrived", instant(copy.arrived_at)],
    ["Waits for", copy.waiting_for && waits[copy.waiting_for]],
    ["Due", copy.due_at && instant(copy.due_at)],
    ["Ended", ended && [instant(ended), h("small", {}, `after ${stay}`)]],
    ["Because", copy.reason && reasonText(copy.reason)],
    copy.offset === undefined ? ["Deliveries", !exchange && count(copy.deliveries)] : ["Offset", count(copy.offset)],
    ["Died before", copy.deaths.length > 0 && h("ul", {}, copy.deaths.map((death) => h("li", {}, deathText(death))))],
    ["Size", bytes(copy.payload_bytes)],
    ["Id here", code(copy.id)],
  ]);
}

/**
 * A queue that only the message's own headers tell of.
 * @param {string} vhost
 * @param {Death} death
 */
function pastStop(vhost, death) {
  return stopView("plain past", [icon("queue"), queueLink({ vhost, name: death.queue })], badge("Known from x-death"), [
    ["Died", death.time && new Date(death.time).toLocaleString()],
    ["Because", reasonText(death.reason)],
  ]);
}

/**
 * @param {string} look
 * @param {Content} place
 * @param {Content} state
 * @param {[label: string, value: Content][]} entries Those without a value are left out.
 */
function stopView(look, place, state, entries) {
  return h("article", { class: `stop ${look}` },
    h("header", {}, h("span", { class: "with-icon" }, place), state),
    h("dl", { class: "facts" }, facts(entries.filter(([, value]) => value))));
}

/** @param {string} time */
const instant = (time) => h("time", { datetime: time }, instants.format(Date.parse(time)));

/** @param {string} reason */
const reasonText = (reason) => reasons.get(reason) ?? reason;

/** @param {Death} death */
const deathText = (death) => `${reasonText(death.reason)} in ${death.queue}${death.count > 1 ? `, ${plural(death.count, "time")}` : ""}`;
