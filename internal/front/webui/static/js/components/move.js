// Moving a queue's messages to another, with a shovel that deletes itself.

/** @import { Link, Named } from "../types.js" */
import { create, get, hasStatus, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { queuePath } from "../lib/links.js";
import { watch } from "../lib/live.js";
import { formDialog } from "./dialog.js";
import { nameField } from "./form.js";
import { card } from "./layout.js";
import { localUri } from "./link-forms.js";
import { linkTable } from "./link-status.js";
import { localList } from "./list.js";

const longestName = 255;

/**
 * Returns the name that RabbitMQ gives the shovel, cut to the bytes that a name may have.
 * @param {Named} queue
 */
function shovelName({ name }) {
  const whole = `Move from ${name}`;
  return whole.slice(0, new TextEncoder().encodeInto(whole, new Uint8Array(longestName)).read);
}

/**
 * Returns the queue's move, if it has one.
 * @param {Named} queue
 * @param {AbortSignal} [signal]
 */
async function findMoves(queue, signal) {
  const name = shovelName(queue);
  /** @type {Link[]} */
  const alike = await get(`${path("links", queue.vhost)}?${new URLSearchParams({ name })}`, signal);
  return alike.filter((link) => link.kind === "shovel" && link.name === name);
}

/**
 * @param {Named} queue
 * @param {number | undefined} ready
 */
export function moveDialog(queue, ready) {
  const { vhost, name } = queue;
  const summary = `The messages that are ready in “${name}” will go to the end of another queue, in order. It now has ${plural(ready, "message")} ready.`;
  const destination = nameField("Destination queue", { required: true }, { hint: "Each message leaves only once it is safe there." });
  formDialog("Move messages", {
    fields: [{ element: h("p", { class: "name" }, summary) }, destination],
    submit: "Move messages",
    async action() {
      const target = destination.value();
      if (target === name) throw new Error("Choose another queue than this one.");
      await get(`${queuePath({ vhost, name: target })}?columns=name`).catch((/** @type {unknown} */ error) => {
        throw hasStatus(error, 404) ? new Error(`There is no queue “${target}” in this virtual host.`) : error;
      });
      if ((await findMoves(queue)).length > 0) throw new Error("Messages are already being moved from this queue.");
      const value = {
        "src-uri": localUri(vhost), "src-queue": name, "src-predeclared": true, "src-delete-after": "queue-length",
        "dest-uri": localUri(vhost), "dest-queue": target, "dest-predeclared": true,
      };
      await create(path("parameters", "shovel", vhost, shovelName(queue)), { value });
      return `Moving the messages to “${target}”.`;
    },
  });
}

/**
 * Returns a card that shows while a move has not ended, and says what holds it up.
 * @param {AbortSignal} lifetime
 * @param {Named} queue
 */
export function moveCard(lifetime, queue) {
  const moves = localList(linkTable, "Nothing is being moved");
  const element = card("Move in progress", moves.parts);
  element.hidden = true;
  watch(lifetime, {
    load: (signal) => findMoves(queue, signal),
    show(rows) {
      moves.show(rows);
      element.hidden = rows.length === 0;
    },
    fail: () => (element.hidden = true), // the page itself says when the broker does not answer
  });
  return element;
}
