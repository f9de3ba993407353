// The blocks that pages are made of.

/** @import { Content } from "../lib/dom.js" */
import { h, uniqueId } from "../lib/dom.js";
import { errorText, fieldValue, missing } from "../lib/format.js";
import { nameClasses } from "../lib/names.js";
import { toast } from "./notices.js";

/**
 * @param {string} title
 * @param {Content} summary
 * @param {...Content} actions
 */
export function pageHeader(title, summary, ...actions) {
  return h("header", { class: "page-header" },
    h("div", {}, h("h1", { class: nameClasses(title) }, title), h("div", { class: "summary" }, summary)),
    h("div", { class: "actions" }, ...actions));
}

/**
 * @param {string} title
 * @param {Content} body
 * @param {...Content} actions
 */
export function card(title, body, ...actions) {
  const id = uniqueId();
  return h("section", { class: "card", "aria-labelledby": id },
    h("header", {}, h("h2", { id }, title), h("div", { class: "actions" }, ...actions)),
    body);
}

/**
 * Sets cards side by side, where there is room.
 * @param {...Content} cards
 */
export const columns = (...cards) => h("div", { class: "columns" }, ...cards);

/** @param {...Content} content */
export const padded = (...content) => h("div", { class: "padded" }, ...content);

/** @param {string} text */
export const muted = (text) => h("span", { class: "muted" }, text);

/** @param {string} text */
export const code = (text) => (text ? h("code", { class: nameClasses(text) }, text) : muted(missing));

/**
 * Returns a button. If its action fails, a toast says why. A press while the action runs does nothing.
 * @param {string} label
 * @param {() => unknown} action
 * @param {string} [look] Any of "primary", "danger", "quiet" and "small".
 */
export function button(label, action, look = "") {
  let running = false;
  async function onclick() {
    if (running) return;
    running = true;
    try {
      await action();
    } catch (error) {
      toast(errorText(error), "bad");
    } finally {
      running = false;
    }
  }
  return h("button", { type: "button", class: `button ${look}`, onclick }, label);
}

/**
 * Returns headline figures, for an element of class "tiles".
 * @param {[label: string, value: string, note: string][]} figures
 */
export function tiles(figures) {
  return figures.map(([label, value, note]) =>
    h("div", { class: "tile" }, h("span", {}, label), h("strong", {}, value), h("small", {}, note)));
}

/**
 * Returns labelled values, for a `dl` of class "facts".
 * @param {[label: string, value: Content][]} entries
 */
export function facts(entries) {
  return entries.flatMap(([label, value]) => [h("dt", {}, label), h("dd", { class: "name" }, value || muted(missing))]);
}

/**
 * Shows a field table, one key a line, with inner tables indented.
 * @param {unknown} table
 * @param {(key: string) => Content} [remark]
 * @returns {HTMLElement}
 */
export function pairs(table, remark) {
  const lines = Object.entries(table ?? {}).map(([key, value]) => {
    const nested = typeof value === "object" && value !== null && Object.values(value).length > 0 && !isFlatArray(value);
    return h("li", {},
      h("code", { class: "name" }, muted(`${key}: `), !nested && fieldValue(value)), remark?.(key), nested && pairs(value));
  });
  return lines.length ? h("ul", { class: "pairs" }, lines) : muted(missing);
}

/** @param {object} value */
function isFlatArray(value) {
  return Array.isArray(value) && value.every((item) => typeof item !== "object");
}
