// Edits a field table: arguments, headers or a policy's definition.

/** @import { Table } from "../types.js" */
import { h } from "../lib/dom.js";
import { fieldValue } from "../lib/format.js";
import { options } from "./form.js";
import { icon } from "./icons.js";
import { button } from "./layout.js";

/** @typedef {"String" | "Number" | "Boolean" | "JSON"} Kind */
/** @typedef {[label: string, key: string, kind: Kind]} Preset */

/** @type {Record<string, (text: string) => unknown>} Each returns undefined for text that is not of its kind. */
const parsers = {
  String: (text) => text,
  // Larger numbers would be rounded on the way.
  Number: (text) => (text.trim() && Math.abs(Number(text)) <= Number.MAX_SAFE_INTEGER ? Number(text) : undefined),
  Boolean: (text) => (text === "true" ? true : text === "false" ? false : undefined),
  JSON(text) {
    try {
      return JSON.parse(text);
    } catch {
      return undefined;
    }
  },
};

/** @type {Record<string, Kind>} */
const kindsByType = { string: "String", number: "Number", boolean: "Boolean" };

/** @type {Preset[]} Queue settings by their policy keys. As arguments they start with "x-". */
export const queueSettings = [
  ["Message TTL (ms)", "message-ttl", "Number"],
  ["Dead-letter exchange", "dead-letter-exchange", "String"],
  ["Dead-letter routing key", "dead-letter-routing-key", "String"],
  ["Max length", "max-length", "Number"],
  ["Max bytes", "max-length-bytes", "Number"],
  ["Overflow", "overflow", "String"],
  ["Delivery limit", "delivery-limit", "Number"],
  ["First retry after (ms)", "delayed-retry-min", "Number"],
  ["Longest retry wait (ms)", "delayed-retry-max", "Number"],
  ["Retry multiplier", "delayed-retry-multiplier", "Number"],
  ["Retry type", "delayed-retry-type", "String"],
  ["Order by header", "message-group-header", "String"],
  ["Deduplication", "message-deduplication", "Boolean"],
  ["Deduplication window (ms)", "cache-ttl", "Number"],
  ["Deduplication ids", "cache-size", "Number"],
  ["Auto expire (ms)", "expires", "Number"],
];

/** @type {Preset[]} The arguments that a queue may gain or lose at any time. */
export const queueArguments = [
  ...queueSettings.map(([label, key, kind]) => /** @type {Preset} */ ([label, `x-${key}`, kind])),
  ["Single active consumer", "x-single-active-consumer", "Boolean"],
];

/** @type {Preset} */
export const alternateExchange = ["Alternate exchange", "alternate-exchange", "String"];

/**
 * @param {string} label
 * @param {Preset[]} [presets] Well-known keys, each added with one press.
 * @param {Table} [initial]
 */
export function tableField(label, presets = [], initial = {}) {
  /** @type {Set<{key: HTMLInputElement, value: HTMLInputElement, kind: HTMLSelectElement}>} */
  const entries = new Set();
  const lines = h("div", { class: "entries" });
  const addBlank = button("Add", () => add("", "String", "").key.focus(), "small");

  /**
   * @param {string} key
   * @param {Kind} kind
   * @param {string} text
   */
  function add(key, kind, text) {
    const entry = {
      key: h("input", { value: key, "aria-label": "Key", placeholder: "Key", spellcheck: "false" }),
      value: h("input", { value: text, "aria-label": "Value", placeholder: "Value", spellcheck: "false" }),
      kind: h("select", { "aria-label": "Kind of value" }, options(Object.keys(parsers), kind)),
    };
    function onclick() {
      entries.delete(entry);
      line.remove();
      addBlank.focus();
    }
    const line = h("div", { class: "entry" }, entry.key, entry.value, entry.kind,
      h("button", { type: "button", class: "button quiet", "aria-label": "Remove", onclick }, icon("close")));
    entries.add(entry);
    lines.append(line);
    return entry;
  }

  /** @returns {Table} */
  function value() {
    /** @type {Map<string, unknown>} */
    const table = new Map();
    for (const { key, value, kind } of entries) {
      if (!key.value && !value.value) continue;
      if (!key.value) throw new Error(`${label}: the value “${value.value}” has no key.`);
      if (table.has(key.value)) throw new Error(`${label}: ${key.value} is given twice.`);
      const parsed = parsers[kind.value]?.(value.value);
      if (parsed === undefined) throw new Error(`${label}: ${key.value} is not a valid ${kind.value} value.`);
      table.set(key.value, parsed);
    }
    return Object.fromEntries(table);
  }

  for (const [key, given] of Object.entries(initial)) add(key, kindsByType[typeof given] ?? "JSON", fieldValue(given));
  const shortcuts = presets.map(([name, key, kind]) =>
    button(name, () => add(key, kind, kind === "Boolean" ? "true" : "").value.focus(), "chip small"));
  const element = h("fieldset", {}, h("legend", {}, label), lines, h("div", { class: "presets" }, addBlank, shortcuts));
  return { element, value };
}
