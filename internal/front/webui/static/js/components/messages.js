// Getting messages from a queue, and showing them.

/** @import { Content } from "../lib/dom.js" */
/** @import { Message, Named, Table } from "../types.js" */
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, dateTime, plural } from "../lib/format.js";
import { exchangeLink, queuePath } from "../lib/links.js";
import { refreshAll } from "../lib/live.js";
import { fromBase64 } from "../lib/payload.js";
import { badge, badges } from "./badges.js";
import { confirmDialog } from "./dialog.js";
import { fieldRow, form, selectField, textField } from "./form.js";
import { card, code, facts, padded, pairs } from "./layout.js";
import { emptyState } from "./notices.js";
import { payloadView } from "./payload.js";

const requeue = "ack_requeue_true";

/** The headers in which the broker writes a time as a number of milliseconds. */
const millisecondHeaders = ["timestamp_in_ms", "x-opt-rabbitmq-sent-time"];

/** @param {Named} queue */
export function getMessagesCard(queue) {
  const results = h("div", { class: "messages" });
  const amount = textField("Messages", { type: "number", min: 1, max: 100, value: 1, required: true });
  const mode = selectField("Afterwards", [
    [requeue, "Put them back, marked redelivered"],
    ["ack_requeue_false", "Acknowledge and remove them"],
    ["reject_requeue_false", "Reject them: dead-letter or drop"],
  ]);

  async function take() {
    const ackmode = mode.value();
    /** @type {Message[]} Never truncated, since this may be the last that anyone sees of them. */
    const messages = await post(`${queuePath(queue)}/get?details=true`, { count: Number(amount.value()), ackmode, encoding: "base64" });
    const views = messages.map((message, i) => {
      const start = fromBase64(message.payload);
      return h("article", { class: "message" },
        h("h3", {}, `Message ${i + 1}`, badges(badge(bytes(start.length)), message.redelivered && badge("redelivered", "warn"))),
        messageFacts(queue.vhost, message),
        payloadView({ start, size: start.length, fetchWhole: async () => start }, ackmode !== requeue));
    });
    results.replaceChildren(...(views.length ? views : [emptyState("No messages are ready")]));
    return `Took ${plural(messages.length, "message")} from the queue.`;
  }

  async function action() {
    if (mode.value() !== requeue) {
      const consequence = `Up to ${plural(Number(amount.value()), "message")} will leave “${queue.name}” for good. ` +
        "They stay on this page, whole and for download, until you leave it or get others.";
      return confirmDialog("Remove messages", consequence, take);
    }
    await take();
    refreshAll();
  }
  const controls = form({ fields: [fieldRow(amount, mode)], submit: "Get messages", action });
  controls.classList.add("inline");
  const caution = h("p", {}, "This delivers them, so one that is put back is marked as redelivered. Browsing has no effect on them.");
  return card("Get messages", [padded(caution, controls), results]);
}

/**
 * Returns all of a message but its body.
 * @param {string} vhost
 * @param {Message} message
 * @param {[label: string, value: Content][]} [first] Further facts, which go on top.
 */
export function messageFacts(vhost, message, first = []) {
  const { headers, ...properties } = withDates(message);
  return h("dl", { class: "facts" }, facts([
    ...first,
    ["Exchange", exchangeLink({ vhost, name: message.exchange })],
    ["Routing key", code(message.routing_key)],
    ["Properties", pairs(properties)],
    ["Headers", pairs(headers)],
  ]));
}

/**
 * Returns a message's properties with each time as a date, followed by its number.
 * @param {Message} message
 */
function withDates({ properties, timestamps = [] }) {
  const dated = structuredClone(properties);
  for (const path of timestamps) writeDate(dated, path, 1000);
  for (const name of millisecondHeaders) writeDate(dated, ["headers", name], 1);
  return dated;
}

/**
 * Leaves a number that is beyond all dates as it is.
 * @param {Table} table
 * @param {string[]} path
 * @param {number} unitMs
 */
function writeDate(table, [key = "", ...rest], unitMs) {
  const value = Object.hasOwn(table, key) ? table[key] : undefined;
  if (rest.length > 0 && typeof value === "object" && value !== null) writeDate(/** @type {Table} */ (value), rest, unitMs);
  if (rest.length === 0 && typeof value === "number" && !Number.isNaN(new Date(value * unitMs).getTime())) {
    table[key] = `${dateTime(value * unitMs)} (${value})`;
  }
}
