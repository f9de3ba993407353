// Getting messages from a queue, and showing them.

/** @import { Content } from "../lib/dom.js" */
/** @import { Message, Named } from "../types.js" */
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes, plural } from "../lib/format.js";
import { exchangeLink, queuePath } from "../lib/links.js";
import { refreshAll } from "../lib/live.js";
import { badge, badges } from "./badges.js";
import { confirmDialog } from "./dialog.js";
import { fieldRow, form, selectField, textField } from "./form.js";
import { card, code, facts, padded, pairs } from "./layout.js";
import { emptyState } from "./notices.js";

export const shownBytes = 50_000;
const requeue = "ack_requeue_true";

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
    /** @type {Message[]} */
    const messages = await post(`${queuePath(queue)}/get`, {
      count: Number(amount.value()), ackmode: mode.value(), encoding: "auto", truncate: shownBytes,
    });
    const views = messages.map((message, i) => messageView(queue.vhost, message, i + 1));
    results.replaceChildren(...(views.length ? views : [emptyState("No messages are ready")]));
    return `Took ${plural(messages.length, "message")} from the queue.`;
  }

  async function action() {
    if (mode.value() !== requeue) {
      const consequence = `Up to ${plural(Number(amount.value()), "message")} will leave “${queue.name}” for good.`;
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
 * @param {string} vhost
 * @param {Message} message
 * @param {number} position
 * @param {Content} [note] Goes under the heading.
 */
export function messageView(vhost, message, position, note) {
  const { headers, ...properties } = message.properties;
  return h("article", { class: "message" },
    h("h3", {}, `Message ${position}`, badges(
      badge(bytes(message.payload_bytes)),
      message.redelivered && badge("redelivered", "warn"),
      message.payload_encoding === "base64" && badge("base64", "info"),
      message.payload_bytes > shownBytes && badge(`first ${bytes(shownBytes)} shown`, "warn"))),
    note,
    h("dl", { class: "facts" }, facts([
      ["Exchange", exchangeLink({ vhost, name: message.exchange })],
      ["Routing key", code(message.routing_key)],
      ["Properties", pairs(properties)],
      ["Headers", pairs(headers)],
    ])),
    h("pre", { tabindex: 0 }, message.payload));
}
