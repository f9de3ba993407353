// JSON that keeps 64-bit integers exact. Those that a number would round are bigints. All the broker's data passes through here.

/** The language has this, and the type checker's library does not yet. */
const { rawJSON } = /** @type {JSON & {rawJSON: (text: string) => object}} */ (JSON);

/** Every integer of fewer digits fits a number, and a text without one is parsed many times faster. */
const longInteger = /\d{16}/;

/**
 * @template T
 * @param {string} text
 * @returns {T}
 */
export function parseJson(text) {
  return JSON.parse(text, longInteger.test(text) ? exactly : undefined);
}

/**
 * @param {unknown} value
 * @param {number} [indent]
 */
export function toJson(value, indent) {
  return JSON.stringify(value, (_, inner) => (typeof inner === "bigint" ? rawJSON(String(inner)) : inner), indent);
}

/**
 * Reads a number as it was typed, or returns undefined if it is none.
 * @param {string} text
 */
export function parseNumber(text) {
  const number = Number(text);
  if (!text.trim() || !Number.isFinite(number)) return undefined;
  return /^[+-]?\d+$/.test(text.trim()) && !Number.isSafeInteger(number) ? BigInt(text) : number;
}

/**
 * @param {string} _key
 * @param {unknown} value
 * @param {{source?: string}} [context]
 */
function exactly(_key, value, { source } = {}) {
  return typeof value === "number" && source ? (parseNumber(source) ?? value) : value;
}
