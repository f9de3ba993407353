// The limits card that a user's page and a vhost's page share.

/** @import { Integer } from "../types.js" */
import { get, path, send } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { parseNumber } from "../lib/json.js";
import { watch } from "../lib/live.js";
import { formDialog } from "./dialog.js";
import { fieldRow, textField } from "./form.js";
import { button, card, facts, muted } from "./layout.js";
import { errorState } from "./notices.js";

/** Each kind's limits, with their labels. */
const labels = {
  "user-limits": { "max-connections": "Connections", "max-channels": "Channels" },
  "vhost-limits": { "max-connections": "Connections", "max-queues": "Queues" },
};

/**
 * @param {AbortSignal} lifetime
 * @param {keyof typeof labels} collection
 * @param {string} owner
 */
export function limitsCard(lifetime, collection, owner) {
  const state = h("div", { class: "list-state" });
  const values = h("dl", { class: "facts padded" });

  /** @param {AbortSignal} [signal] */
  async function load(signal) {
    /** @type {{value: Record<string, Integer>}[]} */
    const [found] = await get(path(collection, owner), signal);
    return Object.entries(labels[collection]).map(([name, label]) => {
      const limit = found?.value[name] ?? -1;
      return { name, label, limit: limit < 0 ? undefined : limit };
    });
  }

  async function change() {
    const fields = (await load()).map((old) => ({ ...old, ...textField(old.label, { type: "number", min: 0, value: old.limit, placeholder: "No limit" }) }));
    formDialog("Set limits", {
      fields: [{ element: h("p", {}, "A limit refuses new ones and closes none. 0 refuses all.") }, fieldRow(...fields)],
      submit: "Save",
      async action() {
        for (const { name, limit, value } of fields) {
          const wanted = parseNumber(value());
          const target = path(collection, owner, name);
          if (wanted !== limit) await (wanted === undefined ? send("DELETE", target) : send("PUT", target, { body: { value: wanted } }));
        }
        return "Limits saved.";
      },
    });
  }

  watch(lifetime, {
    load,
    show(limits) {
      update(state);
      update(values, facts(limits.map(({ label, limit }) => [label, limit === undefined ? muted("No limit") : count(limit)])));
    },
    fail: (error) => update(state, errorState(error)),
  });
  return card("Limits", [state, values], button("Set limits", change, "small"));
}
