// What every page may need to know about the broker. The shell keeps it fresh, so charts fill while other pages show.

/** @import { Overview } from "../types.js" */
import { get } from "./api.js";
import { History } from "./history.js";

/** @type {History<Overview>} */
export const overviews = new History();

/** Sends "overview" after each new one. */
export const brokerEvents = new EventTarget();

/** Returns the types that an exchange may have. */
export const exchangeTypes = () => overviews.latest?.exchange_types.map((type) => type.name) ?? ["direct", "fanout", "headers", "topic"];

/**
 * Returns the names in a collection, for a form to offer.
 * @param {string} target
 * @param {AbortSignal} [signal]
 */
export async function namesAt(target, signal) {
  /** @type {{name: string}[]} */
  const rows = await get(`${target}?columns=name&sort=name`, signal);
  return rows.map((row) => row.name);
}
