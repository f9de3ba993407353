/** @import { Named, Table } from "../types.js" */
/** @import { Preset } from "./table-field.js" */
import { post } from "../lib/api.js";
import { exchangePath } from "../lib/links.js";
import { formDialog } from "./dialog.js";
import { fieldRow, nameField, selectField, textAreaField } from "./form.js";
import { tableField } from "./table-field.js";

/** @type {Preset[]} All that AMQP has, but for the two with fields of their own. */
const knownProperties = [
  ["Content type", "content_type", "String"],
  ["Message ID", "message_id", "String"],
  ["Correlation ID", "correlation_id", "String"],
  ["Reply to", "reply_to", "String"],
  ["Priority", "priority", "Number"],
  ["Expiration (ms)", "expiration", "String"],
  ["Timestamp (s)", "timestamp", "Number"],
  ["Type", "type", "String"],
  ["Content encoding", "content_encoding", "String"],
  ["App ID", "app_id", "String"],
  ["User ID", "user_id", "String"],
  ["Cluster ID", "cluster_id", "String"],
];

/**
 * Refuses a key that is no property. The API would publish the message without it, as RabbitMQ's does.
 * @param {Table} properties
 */
function checked(properties) {
  const keys = knownProperties.map(([, key]) => key);
  const unknown = Object.keys(properties).find((key) => !keys.includes(key));
  if (unknown === undefined) return properties;
  const letters = (/** @type {string} */ key) => key.toLowerCase().replace(/[^a-z]/g, "");
  if (["headers", "deliverymode"].includes(letters(unknown))) throw new Error(`Properties: ${unknown} has a field of its own.`);
  const meant = keys.find((key) => letters(key) === letters(unknown));
  const advice = meant ? `Did you mean ${meant}?` : `Put it under Headers, or use one of ${keys.join(", ")}.`;
  throw new Error(`Nothing was published, because “${unknown}” is not a property. ${advice}`);
}

/**
 * Opens the form that publishes a message.
 * @param {Named} exchange
 * @param {string} [fixedKey] The routing key, if the user has no say in it.
 */
export function publishDialog(exchange, fixedKey) {
  const key = nameField("Routing key", {}, { kind: "text" });
  const payload = textAreaField("Payload");
  const mode = selectField("Delivery mode", [["2", "Persistent"], ["1", "Transient"]]);
  const encoding = selectField("Encoding", [["string", "Text"], ["base64", "Base64"]]);
  const headers = tableField("Headers", [["Delay (ms)", "x-delay", "Number"]]);
  const properties = tableField("Properties", knownProperties);
  formDialog("Publish a message", {
    fields: [...(fixedKey === undefined ? [key] : []), payload, fieldRow(mode, encoding), headers, properties],
    submit: "Publish",
    async action() {
      /** @type {{routed: boolean}} */
      const { routed } = await post(`${exchangePath(exchange)}/publish`, {
        routing_key: fixedKey ?? key.value(),
        payload: payload.value(),
        payload_encoding: encoding.value(),
        properties: { delivery_mode: Number(mode.value()), headers: headers.value(), ...checked(properties.value()) },
      });
      if (!routed) throw new Error("The message was published, but no queue received it. Check the routing key and the bindings.");
      return "Message published.";
    },
  });
}
