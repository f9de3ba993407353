// Numbers and values as people read them. A figure that the broker did not give is a dash, never a zero.

/** @import { MessageStats } from "../types.js" */
import { toJson } from "./json.js";

/** @typedef {(value: number | bigint | null | undefined) => string} Format */

export const missing = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const abbreviated = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @param {(value: number) => string} format
 * @returns {Format}
 */
const orMissing = (format) => (value) => (typeof value === "number" || typeof value === "bigint" ? format(Number(value)) : missing);

/**
 * Returns a format that uses the largest unit which fits.
 * @param {[size: number, name: string][]} units Largest first.
 */
const inUnits = (units) =>
  orMissing((value) => {
    const [size, name] = units.find(([size]) => value >= size) ?? units.at(-1) ?? [1, ""];
    return `${decimal(value / size)} ${name}`;
  });

/** @type {Format} The only one that shows every digit. */
export const count = (value) => (typeof value === "number" || typeof value === "bigint" ? whole.format(value) : missing);
export const compact = orMissing(abbreviated.format);
export const decimal = orMissing((value) => (value >= 100 ? whole : rounded).format(Math.round(value * 1000) / 1000));
export const perSecond = orMissing((value) => `${decimal(Math.round(value * 10) / 10)}/s`);
export const bytes = inUnits([[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]]);
export const bytesPerSecond = orMissing((value) => `${bytes(Math.round(value))}/s`);
export const milliseconds = inUnits([[86_400_000, "d"], [3_600_000, "h"], [60_000, "min"], [1000, "s"], [1, "ms"]]);
export const dateTime = orMissing((ms) => new Date(ms).toLocaleString());

/**
 * @param {number | undefined} n
 * @param {string} noun A singular whose plural ends in "s".
 */
export function plural(n, noun) {
  if (n === undefined) return `an unknown number of ${noun}s`;
  return `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/**
 * Returns a counter's rate. The API leaves out counters that have never moved.
 * @param {{message_stats?: MessageStats}} owner
 * @param {string} counter
 */
export function rateOf(owner, counter) {
  return owner.message_stats?.[`${counter}_details`]?.rate ?? 0;
}

/** @param {unknown} value A value from a field table. */
export function fieldValue(value) {
  return typeof value === "string" ? value : toJson(value);
}

/** @param {unknown} error Whatever was thrown. */
export function errorText(error) {
  return error instanceof Error ? error.message : String(error);
}
