// The forms that add a shovel and a federation upstream.

/** @import { Table } from "../types.js" */
/** @import { Choice } from "./form.js" */
/** @import { Preset } from "./table-field.js" */
import { create, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { formDialog } from "./dialog.js";
import { fieldRow, nameField, selectField, textField, vhostField } from "./form.js";
import { tableField } from "./table-field.js";

/** @type {Choice[]} */
const ackModes = [["on-confirm", "Once confirmed"], ["on-publish", "Once sent (may lose messages)"], ["no-ack", "At once (may lose messages)"]];

/** @type {Preset[]} */
const shovelSettings = [
  ["Prefetch", "src-prefetch-count", "Number"],
  ["Reconnect delay (s)", "reconnect-delay", "Number"],
  ["Forward headers", "dest-add-forward-headers", "Boolean"],
  ["Timestamp header", "dest-add-timestamp-header", "Boolean"],
  ["Destination's arguments", "dest-queue-args", "JSON"],
];

/** @type {Preset[]} */
const upstreamSettings = [
  ["Prefetch", "prefetch-count", "Number"],
  ["Reconnect delay (s)", "reconnect-delay", "Number"],
  ["Upstream queue", "queue", "String"],
  ["Upstream exchange", "exchange", "String"],
  ["Max hops", "max-hops", "Number"],
  ["Backlog expires (ms)", "expires", "Number"],
  ["Backlog's TTL (ms)", "message-ttl", "Number"],
  ["Backlog's queue type", "queue-type", ["classic", "quorum"]],
  ["Trust user id", "trust-user-id", "Boolean"],
];

/**
 * Returns the URI of a vhost of this broker.
 * @param {string} vhost
 */
export const localUri = (vhost) => `amqp:///${encodeURIComponent(vhost)}`;

/**
 * Asks for URIs, with a login of its own so that the password is neither shown nor has to be percent-encoded.
 * @param {string} hint
 * @param {boolean} required
 */
function brokerFields(hint, required) {
  const address = textField("URI", { required, placeholder: "amqp://host:5672/vhost" }, `${hint} Put spaces between several.`);
  const user = textField("User");
  const password = textField("Password", { type: "password", autocomplete: "new-password" });

  /** @param {string} uri */
  function withLogin(uri) {
    if (!user.value() && !password.value()) return uri;
    if (!user.value()) throw new Error("A password needs a user.");
    if (uri.includes("@")) throw new Error("Give the login either in the URI or below it.");
    const login = [user.value(), password.value()].filter(Boolean).map(encodeURIComponent).join(":");
    return uri.replace("://", () => `://${login}@`);
  }

  /** @param {string} otherwise The URI if none was typed. */
  function value(otherwise) {
    const uris = (address.value().trim() || otherwise).split(/\s+/).map(withLogin);
    return uris.length === 1 ? uris[0] : uris;
  }
  return { fields: [address, fieldRow(user, password)], value };
}

/**
 * @param {string} title
 * @param {"src" | "dest"} prefix
 * @param {string} keyHint
 */
function shovelEnd(title, prefix, keyHint) {
  const broker = brokerFields("Leave it empty for this virtual host.", false);
  const kind = selectField("Kind", [["queue", "Queue"], ["exchange", "Exchange"], ["address", "AMQP 1.0 address"]]);
  const nameLabel = () => (kind.value() === "address" ? "Address" : "Queue or exchange");
  const name = nameField(nameLabel(), { required: true });
  const key = nameField("Routing key", {}, { kind: "text", hint: keyHint });
  key.element.hidden = true;
  kind.control.addEventListener("change", () => {
    name.element.querySelector("label")?.replaceChildren(nameLabel());
    key.element.hidden = kind.value() !== "exchange";
  });
  const fields = [fieldRow(kind, name), key, ...broker.fields];

  /** @param {string} vhost */
  const value = (vhost) => ({
    [`${prefix}-uri`]: broker.value(localUri(vhost)),
    [`${prefix}-protocol`]: kind.value() === "address" ? "amqp10" : undefined,
    [`${prefix}-${kind.value()}`]: name.value(),
    [`${prefix}-exchange-key`]: (!key.element.hidden && key.value()) || undefined,
  });
  return { element: h("fieldset", { class: "group" }, h("legend", {}, title), fields.map(({ element }) => element)), value };
}

/**
 * Joins what the fields say with the further settings, which must not overrule them unseen.
 * @param {Table} fields
 * @param {Table} more
 */
function joined(fields, more) {
  const twice = Object.keys(more).find((key) => fields[key] !== undefined);
  if (twice) throw new Error(`More settings: ${twice} has a field of its own.`);
  return { ...fields, ...more };
}

export async function shovelDialog() {
  const vhost = await vhostField();
  const name = nameField("Name", { required: true });
  const source = shovelEnd("Source", "src", "The shovel binds a queue of its own with this key.");
  const destination = shovelEnd("Destination", "dest", "Leave it empty to keep each message's own.");
  const ackMode = selectField("Acknowledge", ackModes);
  const deleteAfter = selectField("Run", [["", "Until it is deleted"], ["queue-length", "Until the backlog is moved"]]);
  const more = tableField("More settings", shovelSettings);
  formDialog("Add a shovel", {
    fields: [fieldRow(name, vhost), source, destination, fieldRow(ackMode, deleteAfter), more],
    submit: "Add shovel",
    async action() {
      const value = joined({
        ...source.value(vhost.value()), ...destination.value(vhost.value()),
        "ack-mode": ackMode.value(), "src-delete-after": deleteAfter.value() || undefined,
      }, more.value());
      await create(path("parameters", "shovel", vhost.value(), name.value()), { value });
      return "Shovel added.";
    },
  });
}

export async function upstreamDialog() {
  const vhost = await vhostField();
  const name = nameField("Name", { required: true });
  const broker = brokerFields("The broker that messages come from.", true);
  const ackMode = selectField("Acknowledge", ackModes);
  const more = tableField("More settings", upstreamSettings);
  formDialog("Add an upstream", {
    fields: [fieldRow(name, vhost), ...broker.fields, ackMode, more],
    submit: "Add upstream",
    async action() {
      const value = joined({ uri: broker.value(""), "ack-mode": ackMode.value() }, more.value());
      await create(path("parameters", "federation-upstream", vhost.value(), name.value()), { value });
      return "Upstream added. A policy says which queues and exchanges use it.";
    },
  });
}
