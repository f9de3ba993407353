// Why a message died, and sending dead letters back.

/** @import { Browsed, Death, Named } from "../types.js" */
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { queueLink, queuePath } from "../lib/links.js";
import { refreshAll } from "../lib/live.js";
import { badge } from "./badges.js";
import { formDialog } from "./dialog.js";
import { fieldRow, selectField, textField } from "./form.js";
import { button } from "./layout.js";

const reasons = new Map([
  ["rejected", "Rejected"], ["expired", "Expired"], ["maxlen", "Length limit"], ["delivery_limit", "Delivery limit"],
]);

/** Why a message that was asked for can have stayed. */
const obstacles = Object.entries({
  queue_gone: "their queue does not exist",
  queue_full: "their queue is full",
  queue_unreachable: "their queue did not confirm",
  not_permitted: "you may not publish to their exchange",
  damaged: "they are unreadable",
});

/** @param {Death} death */
export const deathBadge = ({ reason }) => badge(reasons.get(reason) ?? reason, "warn");

/**
 * Returns where and why a message died, with a button that sends it back if it is ready, or nothing if it is no dead letter.
 * @param {Named} queue
 * @param {Browsed} message
 */
export function deathNote(queue, { id, state, last_death: last, first_death: first }) {
  /**
   * @param {string} label
   * @param {Death} death
   * @param {"last" | "first"} which
   */
  const line = (label, death, which) => h("div", { class: "death" },
    h("span", { class: "name" }, deathBadge(death), ` ${label} `, queueLink({ ...queue, name: death.queue })),
    state === "ready" && button("Redrive", () => formDialog("Redrive message?", {
      fields: [{ element: h("p", { class: "name" }, `It will leave “${queue.name}” for the end of “${death.queue}”.`) }],
      submit: "Redrive message",
      action: () => redrive(queue, { id, death: which }),
    }), "small"));
  return [last && line("died in", last, "last"), first && first.queue !== last?.queue && line("first died in", first, "first")];
}

/** @param {Named} queue */
export function redriveDialog(queue) {
  const summary = h("p", { class: "name" }, `Dead letters leave “${queue.name}” for the queues that they died in. All other messages stay.`);
  const death = selectField("Send each to", [["last", "Where it died last"], ["first", "Where it died first"]]);
  const origin = textField("Only if that is the queue", { placeholder: "Any" });
  const reason = selectField("Only for the reason", [["", "Any"], ...reasons]);
  const most = textField("At most", { type: "number", min: 1, placeholder: "All" });
  formDialog("Redrive dead letters", {
    fields: [{ element: summary }, fieldRow(death, most), fieldRow(origin, reason)],
    submit: "Redrive messages",
    action: () => redrive(queue, {
      death: death.value(),
      origin: origin.value() || undefined,
      reason: reason.value() || undefined,
      count: most.value() ? Number(most.value()) : undefined,
    }),
  });
}

/**
 * Returns what it did, and throws if it could not do all that was asked.
 * @param {Named} queue
 * @param {object} filter
 */
async function redrive(queue, filter) {
  /** @type {Record<string, number>} */
  const counts = await post(`${queuePath(queue)}/redrive`, filter);
  const stuck = obstacles.filter(([field]) => counts[field]).map(([field, why]) => `${count(counts[field])} stayed: ${why}.`);
  const moved = `Moved ${plural(counts.moved ?? 0, "message")}.`;
  if (counts.moved && stuck.length === 0) return moved;
  refreshAll();
  throw new Error(stuck.length ? [moved, ...stuck].join(" ") : "No ready dead letter matches.");
}
