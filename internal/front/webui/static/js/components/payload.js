// A message's body: as text, JSON, hex or base64, in part or whole, and as a file.

import { h, update } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { asBase64, asHex, asJson, asText, isText } from "../lib/payload.js";
import { saveFile } from "../lib/save.js";
import { button, muted } from "./layout.js";

/** How much of a body is shown unless all is asked for. */
export const shownBytes = 50_000;
/** A tab would hang on drawing more, so a larger body is whole only as a file. */
const mostShownBytes = 2 * 2 ** 20;

/**
 * @typedef {object} Body
 * @property {Uint8Array<ArrayBuffer>} start As much as is at hand.
 * @property {number} size
 * @property {() => Promise<Uint8Array<ArrayBuffer>>} fetchWhole
 */

/**
 * @param {Body} body
 * @param {boolean} opensWhole Is for a body that is all at hand.
 */
export function payloadView({ start, size, fetchWhole }, opensWhole) {
  let shown = opensWhole && size <= mostShownBytes ? start : start.subarray(0, shownBytes);
  const isWhole = () => shown.length === size;
  const whole = async () => (start.length === size ? start : fetchWhole());
  /** @type {Record<string, () => string>} */
  const forms = {
    Text: () => asText(shown, isWhole()),
    JSON: () => asJson(shown) ?? (isWhole() ? "This body is not JSON." : "Only a whole body can be shown as JSON."),
    Hex: () => asHex(shown),
    Base64: () => asBase64(shown),
  };
  let chosen = isText(shown, isWhole()) ? "Text" : "Hex";

  const choices = Object.keys(forms).map((form) => button(form, () => {
    chosen = form;
    draw();
  }, "small"));
  const text = h("pre", { tabindex: 0 });
  const remainder = h("div", { class: "payload-bar" });
  const showAll = button("Show all", async () => {
    shown = await whole();
    draw();
    text.focus();
  }, "small");
  const download = button("Download", async () => saveFile(new Blob([await whole()]), "message", "bin"), "small");

  function draw() {
    for (const choice of choices) choice.ariaPressed = String(choice.textContent === chosen);
    update(text, forms[chosen]?.());
    remainder.hidden = isWhole();
    update(remainder, muted(`These are the first ${bytes(shown.length)} of ${bytes(size)}.`),
      size <= mostShownBytes ? showAll : muted("Download it to see all."));
  }
  draw();
  return h("div", { class: "payload" },
    h("div", { class: "payload-bar" }, h("div", { class: "choices", role: "group", "aria-label": "Show the body as" }, choices), download),
    text, remainder);
}
