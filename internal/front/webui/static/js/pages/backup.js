// Downloading a backup. It is saved only once all of it has arrived.

import { form } from "../components/form.js";
import { card, columns, padded, pageHeader } from "../components/layout.js";
import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { saveFile } from "../lib/save.js";

/** @param {AbortSignal} lifetime */
export function backupPage(lifetime) {
  const status = h("p", { role: "status" });

  async function action() {
    let received = 0;
    const counter = new TransformStream({
      transform(/** @type {Uint8Array} */ chunk, next) {
        received += chunk.length;
        status.textContent = `Received ${bytes(received)}…`;
        next.enqueue(chunk);
      },
    });
    status.textContent = "";
    const response = await send("GET", "backup", { signal: lifetime });
    const file = await new Response(response.body?.pipeThrough(counter)).blob().catch((/** @type {unknown} */ cause) => {
      status.textContent = "";
      throw new Error("The backup broke off, and nothing was saved. If the broker ended it, its log says why.", { cause });
    });
    saveFile(file, "backup", "zst");
    status.textContent = `The backup is complete: ${bytes(file.size)}.`;
  }

  return [
    pageHeader("Backup", "The definitions and all persistent messages, as one file, taken while traffic runs."),
    columns(
      card("Take a backup", padded(
        h("p", {}, "The file holds messages and password hashes, so keep it private. Stay on this page until it is saved."),
        h("p", {}, "The browser holds all of it until then. For a large backlog, use ", h("code", {}, "stowmq ctl backup FILE"), "."),
        form({ fields: [], submit: "Download backup", action }), status)),
      card("Restore", padded(
        h("p", {}, "A backup becomes a new data directory, which must be empty or missing:"),
        h("p", {}, h("code", {}, "stowmq restore --data-dir DIR FILE"))))),
  ];
}
