// Lists of bindings, and the forms that add and remove them.

/** @import { Binding } from "../types.js" */
/** @import { TableSpec } from "./table.js" */
import { path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { exchangeLink, queueLink } from "../lib/links.js";
import { formDialog } from "./dialog.js";
import { fieldRow, nameField, selectField, vhostField } from "./form.js";
import { icon } from "./icons.js";
import { code, pairs } from "./layout.js";
import { confirmRequest } from "./review.js";
import { tableField } from "./table-field.js";

/** @type {TableSpec<Binding>} */
export const bindingTable = {
  key: (row) => [row.vhost, row.source, row.destination_type, row.destination, row.properties_key],
  columns: [
    { title: "From exchange", sort: "source", cell: ({ vhost, source }) => exchangeLink({ vhost, name: source }) },
    { title: "Routing key", sort: "routing_key", cell: (row) => code(row.routing_key) },
    { title: "To", sort: "destination", cell: destinationOf },
    { title: "Arguments", cell: (row) => pairs(row.arguments) },
  ],
  actions: [{ label: "Unbind", when: (row) => row.source !== "", run: unbind }],
};

/** @param {Pick<Binding, "vhost" | "destination" | "destination_type">} binding */
export function destinationOf({ vhost, destination: name, destination_type: type }) {
  return h("span", { class: "with-icon", title: type },
    icon(type), type === "queue" ? queueLink({ vhost, name }) : exchangeLink({ vhost, name }));
}

/**
 * Opens the form that adds a binding.
 * @param {{vhost?: string, source?: string, queue?: string}} [known] What the page already settles.
 */
export async function bindDialog(known = {}) {
  const vhost = known.vhost === undefined ? await vhostField() : undefined;
  const source = nameField("From exchange", { required: true, value: known.source, autofocus: !known.source });
  const type = selectField("To", [["queue", "Queue"], ["exchange", "Exchange"]]);
  const destination = nameField("Destination", { required: true, value: known.queue, autofocus: Boolean(known.source) });
  const key = nameField("Routing key", {}, { kind: "text", hint: "In a topic exchange, * matches one word and # matches zero or more." });
  const args = tableField("Arguments", [["Header matching", "x-match", ["all", "any", "all-with-x", "any-with-x"]]]);
  formDialog("Add a binding", {
    fields: [vhost ? fieldRow(vhost, source) : source, fieldRow(type, destination), key, args],
    submit: "Bind",
    async action() {
      const target = between(known.vhost ?? vhost?.value() ?? "", source.value(), type.value(), destination.value());
      await send("POST", target, { body: { routing_key: key.value(), arguments: args.value() } });
      return "Binding added.";
    },
  });
}

/** @param {Binding} binding */
function unbind({ vhost, source, destination_type, destination, routing_key, properties_key }) {
  const consequence = `“${source}” will stop routing to “${destination}” by the key “${routing_key}”.`;
  const target = `${between(vhost, source, destination_type, destination)}/${path(properties_key)}`;
  return confirmRequest("Remove binding", consequence, { method: "DELETE", target }, () => "Binding removed.");
}

/**
 * @param {string} vhost
 * @param {string} source
 * @param {string} type
 * @param {string} destination
 */
function between(vhost, source, type, destination) {
  return path("bindings", vhost, "e", source, type === "queue" ? "q" : "e", destination);
}
