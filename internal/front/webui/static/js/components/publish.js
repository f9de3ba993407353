/** @import { Named } from "../types.js" */
import { post } from "../lib/api.js";
import { exchangePath } from "../lib/links.js";
import { formDialog } from "./dialog.js";
import { fieldRow, selectField, textAreaField, textField } from "./form.js";
import { tableField } from "./table-field.js";

/**
 * Opens the form that publishes a message.
 * @param {Named} exchange
 * @param {string} [fixedKey] The routing key, if the user has no say in it.
 */
export function publishDialog(exchange, fixedKey) {
  const key = textField("Routing key");
  const payload = textAreaField("Payload");
  const mode = selectField("Delivery mode", [["2", "Persistent"], ["1", "Transient"]]);
  const encoding = selectField("Encoding", [["string", "Text"], ["base64", "Base64"]]);
  const headers = tableField("Headers", [["Delay (ms)", "x-delay", "Number"]]);
  const properties = tableField("Properties", [
    ["Content type", "content_type", "String"],
    ["Message ID", "message_id", "String"],
    ["Correlation ID", "correlation_id", "String"],
    ["Reply to", "reply_to", "String"],
    ["Priority", "priority", "Number"],
    ["Expiration (ms)", "expiration", "String"],
  ]);
  formDialog("Publish a message", {
    fields: [...(fixedKey === undefined ? [key] : []), payload, fieldRow(mode, encoding), headers, properties],
    submit: "Publish",
    async action() {
      /** @type {{routed: boolean}} */
      const { routed } = await post(`${exchangePath(exchange)}/publish`, {
        routing_key: fixedKey ?? key.value(),
        payload: payload.value(),
        payload_encoding: encoding.value(),
        properties: { delivery_mode: Number(mode.value()), headers: headers.value(), ...properties.value() },
      });
      if (!routed) throw new Error("The message was published, but no queue received it. Check the routing key and the bindings.");
      return "Message published.";
    },
  });
}
