// The rows of Browse: a line for each message, which opens to all of it and to what can be done with it.

/** @import { Browsed, Named } from "../types.js" */
/** @import { Content } from "../lib/dom.js" */
import { path, send } from "../lib/api.js";
import { outcomes } from "../lib/browsing.js";
import { h, keepingFocus } from "../lib/dom.js";
import { bytes, dateTime } from "../lib/format.js";
import { queuePath } from "../lib/links.js";
import { asHexLine, asText, fromBase64, isText } from "../lib/payload.js";
import { badge, badges } from "./badges.js";
import { confirmDialog, formDialog } from "./dialog.js";
import { nameField } from "./form.js";
import { button, code } from "./layout.js";
import { messageFacts } from "./messages.js";
import { payloadView } from "./payload.js";
import { deathBadge, deathNote } from "./redrive.js";
import { replayOneDialog } from "./replay.js";

const excerptBytes = 200;

/**
 * Returns a list whose rows stay as they are, open or shut, for as long as their messages do.
 * @param {Named} queue
 */
export function browsedList(queue) {
  const element = h("div", { class: "messages" });
  /** @type {Map<string, HTMLElement>} */
  let rows = new Map();

  /** @param {Browsed[]} messages */
  function show(messages) {
    rows = new Map(messages.map((message) => {
      const key = [message.id, message.state, message.retry_at, message.redelivered].join();
      return [key, rows.get(key) ?? row(queue, message)];
    }));
    const wanted = [...rows.values()];
    if (wanted.length === element.children.length && wanted.every((row, i) => row === element.children[i])) return;
    keepingFocus(element, () => element.replaceChildren(...wanted));
  }
  return { element, show };
}

/**
 * @param {Named} queue
 * @param {Browsed} message
 */
function row(queue, message) {
  const start = fromBase64(message.payload);
  const excerpt = start.subarray(0, excerptBytes);
  const isWhole = excerpt.length === message.payload_bytes;
  const { message_id: name } = message.properties;
  const details = h("details", { class: "browsed" }, h("summary", {},
    h("span", { class: "muted" }, dateTime(time(message.ended_at ?? message.arrived_at))),
    h("span", { class: "name" }, typeof name === "string" ? name : message.routing_key),
    h("code", { class: "excerpt" }, isText(excerpt, isWhole) ? asText(excerpt, isWhole) : asHexLine(excerpt)),
    badges(
      message.state !== "ready" && badge(outcomes.get(message.state) ?? "Waiting", message.state === "waiting" ? "warn" : "info"),
      message.last_death && deathBadge(message.last_death),
      message.redelivered && badge("redelivered", "warn"),
      badge(bytes(message.payload_bytes)))));
  details.addEventListener("toggle", () => details.append(opened(queue, message, start)), { once: true });
  return details;
}

/** @param {string} [text] */
const time = (text) => (text ? Date.parse(text) : undefined);

/**
 * @param {Named} queue
 * @param {Browsed} message
 * @param {Uint8Array<ArrayBuffer>} start
 */
function opened(queue, message, start) {
  const target = `${queuePath(queue)}/${path("messages", message.id)}`;
  const fetchWhole = async () => new Uint8Array(await (await send("GET", `${target}/body`)).arrayBuffer());
  /** @type {[label: string, value: Content][]} */
  const life = [["Id", code(message.id)], ["Arrived", dateTime(time(message.arrived_at))]];
  if (message.retry_at) life.push(["Next try", dateTime(time(message.retry_at))]);
  if (message.ended_at) life.push([outcomes.get(message.state) ?? "Ended", dateTime(time(message.ended_at))]);
  const actions = message.ended_at
    ? [button("Replay", () => replayOneDialog(queue, message.id), "small")]
    : [button("Move", () => moveDialog(queue, target), "small"), button("Remove", () => removeDialog(queue, target), "small danger")];
  return h("article", { class: "message" },
    deathNote(queue, message),
    messageFacts(queue.vhost, message, life),
    payloadView({ start, size: message.payload_bytes, fetchWhole }, false),
    h("div", { class: "actions" }, actions));
}

/**
 * @param {Named} queue
 * @param {string} target
 */
function removeDialog(queue, target) {
  const consequence = `This message will leave “${queue.name}”, and will not be dead-lettered. Unless the queue has retention, it is lost for good.`;
  confirmDialog("Remove message", consequence, async () => {
    await send("DELETE", target);
    return "The message was removed.";
  });
}

/**
 * @param {Named} queue
 * @param {string} target
 */
function moveDialog(queue, target) {
  const to = nameField("To the queue", { required: true });
  formDialog("Move message", {
    fields: [{ element: h("p", { class: "name" }, `It will leave “${queue.name}” once it is safe at the end of the other queue.`) }, to],
    submit: "Move message",
    async action() {
      await send("DELETE", `${target}?to=${encodeURIComponent(to.value())}`);
      return `The message was moved to “${to.value()}”.`;
    },
  });
}
