import { h } from "./dom.js";

const graceMs = 60_000;

/**
 * Has the browser save a file.
 * @param {Blob} contents
 * @param {string} kind The part of its name between the product and the date.
 * @param {string} extension
 */
export function saveFile(contents, kind, extension) {
  const href = URL.createObjectURL(contents);
  h("a", { href, download: `stowmq-${kind}-${new Date().toISOString().slice(0, 10)}.${extension}` }).click();
  window.setTimeout(() => URL.revokeObjectURL(href), graceMs);
}
