// Edits a field table: arguments, headers or a policy's definition.

/** @import { Table } from "../types.js" */
import { exchangeTypes } from "../lib/broker.js";
import { h, update } from "../lib/dom.js";
import { fieldValue } from "../lib/format.js";
import { parseJson, parseNumber } from "../lib/json.js";
import { warningAbout } from "../lib/names.js";
import { fieldWarning, options } from "./form.js";
import { icon } from "./icons.js";
import { button } from "./layout.js";

/** @typedef {"String" | "Number" | "Boolean" | "JSON"} Kind */
/** @typedef {[label: string, key: string, kind: Kind | string[]]} Preset A list has the only strings that the key takes. */

/** @type {Record<string, (text: string) => unknown>} Each returns undefined for text that is not of its kind. */
const parsers = {
  String: (text) => text,
  Number: parseNumber,
  Boolean: (text) => (text === "true" ? true : text === "false" ? false : undefined),
  JSON(text) {
    try {
      return parseJson(text);
    } catch {
      return undefined;
    }
  },
};

/** @type {Record<string, Kind>} */
const kindsByType = { string: "String", number: "Number", bigint: "Number", boolean: "Boolean" };

/** @type {Preset[]} Queue settings by their policy keys. As arguments they start with "x-". */
export const queueSettings = [
  ["Message TTL (ms)", "message-ttl", "Number"],
  ["Dead-letter exchange", "dead-letter-exchange", "String"],
  ["Dead-letter routing key", "dead-letter-routing-key", "String"],
  ["Dead-letter strategy", "dead-letter-strategy", ["at-least-once", "at-most-once"]],
  ["Max length", "max-length", "Number"],
  ["Max bytes", "max-length-bytes", "Number"],
  ["Overflow", "overflow", ["drop-head", "reject-publish", "reject-publish-dlx"]],
  ["Delivery limit", "delivery-limit", "Number"],
  ["First retry after (ms)", "delayed-retry-min", "Number"],
  ["Longest retry wait (ms)", "delayed-retry-max", "Number"],
  ["Retry multiplier", "delayed-retry-multiplier", "Number"],
  ["Retry type", "delayed-retry-type", ["all", "failed", "returned", "disabled"]],
  ["Order by header", "message-group-header", "String"],
  ["Find by header", "id-header", "String"],
  ["Deduplication", "message-deduplication", "Boolean"],
  ["Deduplication window (ms)", "cache-ttl", "Number"],
  ["Deduplication ids", "cache-size", "Number"],
  ["Retention age (such as 7D)", "retention-age", "String"],
  ["Retention bytes", "retention-bytes", "Number"],
  ["Auto expire (ms)", "expires", "Number"],
];

/** @type {Preset[]} The arguments that a queue may gain or lose at any time. */
export const queueArguments = [
  ...queueSettings.map(([label, key, kind]) => /** @type {Preset} */ ([label, `x-${key}`, kind])),
  ["Single active consumer", "x-single-active-consumer", "Boolean"],
];

/** @type {Preset} */
export const alternateExchange = ["Alternate exchange", "alternate-exchange", "String"];

/** @returns {Preset[]} */
export const exchangeArguments = () => [
  alternateExchange,
  ["Delayed type", "x-delayed-type", exchangeTypes().filter((type) => type !== "x-delayed-message")],
  ["Hash by header", "hash-header", "String"],
  ["Hash by property", "hash-property", ["message_id", "correlation_id", "timestamp"]],
];

/**
 * @param {string} label
 * @param {Preset[]} [presets] Well-known keys, each added with one press.
 * @param {Table} [initial]
 */
export function tableField(label, presets = [], initial = {}) {
  /** @type {Set<ReturnType<typeof entryLine>>} */
  const entries = new Set();
  const lines = h("div", { class: "entries" });
  const addBlank = button("Add", () => add("", "String", "").key.focus(), "small");

  /**
   * @param {string} key
   * @param {Kind} kind
   * @param {string} text
   */
  function add(key, kind, text) {
    const entry = entryLine({ key, kind, text }, presets, () => {
      entries.delete(entry);
      entry.element.remove();
      addBlank.focus();
    });
    entries.add(entry);
    lines.append(entry.element);
    return entry;
  }

  /** @returns {Table} */
  function value() {
    /** @type {Map<string, unknown>} */
    const table = new Map();
    for (const { key, kind, text } of [...entries].map((entry) => entry.read())) {
      if (!key && !text) continue;
      if (!key) throw new Error(`${label}: the value “${text}” has no key.`);
      if (table.has(key)) throw new Error(`${label}: ${key} is given twice.`);
      const parsed = parsers[kind]?.(text);
      if (parsed === undefined) throw new Error(`${label}: ${key} is not a valid ${kind} value.`);
      table.set(key, parsed);
    }
    return Object.fromEntries(table);
  }

  for (const [key, given] of Object.entries(initial)) add(key, kindsByType[typeof given] ?? "JSON", fieldValue(given));
  const shortcuts = presets.map(([name, key, kind]) =>
    button(name, () => add(key, Array.isArray(kind) ? "String" : kind, "").focusValue(), "chip small"));
  const element = h("fieldset", {}, h("legend", {}, label), lines, h("div", { class: "presets" }, addBlank, shortcuts));
  return { element, value };
}

/**
 * Returns one key with its value. The value is a choice whenever its key or its kind allows only certain ones.
 * @param {{key: string, kind: Kind, text: string}} initial
 * @param {Preset[]} presets
 * @param {() => void} onRemove
 */
function entryLine(initial, presets, onRemove) {
  const key = growingInput("Key", initial.key);
  key.addEventListener("input", followKey);
  const typed = growingInput("Value", initial.text);
  const kind = h("select", { "aria-label": "Kind of value", onchange: offerValues }, options(Object.keys(parsers), initial.kind));
  const warning = fieldWarning();
  const element = h("div", { class: "entry", oninput: warn }, key, typed, kind,
    h("button", { type: "button", class: "button quiet", "aria-label": "Remove", onclick: onRemove }, icon("close")), warning);
  /** @type {HTMLTextAreaElement | HTMLSelectElement} */
  let control = typed;
  const presetKind = () => presets.find(([, name]) => name === key.value)?.[2];

  function followKey() {
    const wanted = presetKind();
    if (wanted) kind.value = Array.isArray(wanted) ? "String" : wanted;
    offerValues();
  }

  function offerValues() {
    const fixed = kind.value === "Boolean" ? ["true", "false"] : kind.value === "String" && presetKind();
    // What was there stays on offer, so that opening a form never changes a value.
    const next = Array.isArray(fixed)
      ? h("select", { "aria-label": "Value" }, options([...new Set([...fixed, typed.value].filter(Boolean))], typed.value))
      : typed;
    if (next !== control) control.replaceWith(next);
    control = next;
  }

  function warn() {
    const aboutKey = warningAbout(key.value, "text");
    const aboutValue = kind.value === "String" && warningAbout(control.value, "text");
    update(warning, aboutKey ? `Check the key. ${aboutKey}` : aboutValue && `Check the value. ${aboutValue}`);
  }

  offerValues();
  return { element, key, focusValue: () => control.focus(), read: () => ({ key: key.value, kind: kind.value, text: control.value }) };
}

/**
 * Returns a field that wraps its text, where an input would hide the end. Enter still sends the form.
 * @param {string} label
 * @param {string} text
 */
function growingInput(label, text) {
  const area = h("textarea", { rows: 1, "aria-label": label, placeholder: label, spellcheck: "false", autocapitalize: "none" });
  area.value = text;
  area.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    area.form?.requestSubmit();
  });
  return area;
}
