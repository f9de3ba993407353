// Changes the durability and arguments of a queue or an exchange in place.

/** @import { Table } from "../types.js" */
/** @import { Preset } from "./table-field.js" */
import { get } from "../lib/api.js";
import { toJson } from "../lib/json.js";
import { formDialog } from "./dialog.js";
import { durabilityField } from "./form.js";
import { button } from "./layout.js";
import { sendReviewed } from "./review.js";
import { tableField } from "./table-field.js";

/**
 * @param {string} target
 * @param {"queue" | "exchange"} kind
 * @param {Preset[]} presets
 */
export function alterButton(target, kind, presets) {
  async function open() {
    const before = /** @type {{durable: boolean, arguments: Table}} */ (await get(target));
    const durable = durabilityField(before.durable);
    const args = tableField("Arguments", presets, before.arguments);
    formDialog(`Alter this ${kind}`, {
      fields: [durable, args],
      submit: `Alter ${kind}`,
      async action() {
        // Only what was edited is sent, so the rest keeps its AMQP type, and any change made meanwhile.
        const body = {
          durable: durable.value() === before.durable ? undefined : durable.value(),
          arguments: differences(before.arguments, args.value()),
        };
        return (await sendReviewed(`Alter ${kind}`, { method: "PATCH", target, body })) ? `The ${kind} was altered.` : undefined;
      },
    });
  }
  return button("Alter", open, "small");
}

/**
 * @param {Table} before
 * @param {Table} after
 * @returns {Table} The entries to set, and null for those to remove.
 */
function differences(before, after) {
  const removed = Object.keys(before).filter((key) => !Object.hasOwn(after, key)).map((key) => [key, null]);
  const changed = Object.entries(after).filter(([key, value]) => toJson(value) !== toJson(before[key]));
  return Object.fromEntries([...removed, ...changed]);
}
