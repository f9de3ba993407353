// Fetches one page of a queue's messages, with no effect on them.

/** @import { Browsed, Named } from "../types.js" */
import { bodyOf, get, send } from "./api.js";
import { queuePath } from "./links.js";
import { lastPage } from "./paging.js";

/** @typedef {{search: string, state: string, since: string, until: string}} Filter As the user has typed it. An empty text sets no condition. */

export const pageSize = 20;
/** How long one request of a search may take, and so how often its progress is known. */
const stepMs = 500;

/** How a queue can have finished with a message. */
export const outcomes = new Map([
  ["acked", "Acked"], ["dead_lettered", "Dead-lettered"], ["expired", "Expired"], ["purged", "Purged"], ["removed", "Removed"], ["dropped", "Dropped"],
]);

/**
 * Tells whether the broker has to read messages to know which of them a filter takes.
 * @param {Filter} filter
 */
export const isSearch = ({ search, state, since, until }) => Boolean(search || since || until) || !["", "ready", "waiting"].includes(state);

/**
 * Returns a filter as the API takes it. A date is in the browser's time zone, which the broker does not know.
 * @param {Filter} filter
 */
export function conditions({ search, state, since, until }) {
  const instant = (/** @type {string} */ text) => {
    const [, day, time = "00:00"] = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?$/.exec(text) ?? [];
    return (day && new Date(`${day}T${time}`).toJSON()) || text;
  };
  const all = { search, state, since: instant(since.trim()), until: instant(until.trim()) };
  return Object.fromEntries(Object.entries(all).filter(([, value]) => value));
}

/** Pages through the messages that one filter takes. */
export class Browsing {
  /** @type {Map<number, string>} Where the pages of a search begin, so that turning one does not read those before it again. */
  #cursors = new Map();
  #target;

  /**
   * @param {Named} queue
   * @param {Filter} filter
   * @param {number} truncate
   */
  constructor(queue, filter, truncate) {
    const query = new URLSearchParams({ ...conditions(filter), truncate: String(truncate), encoding: "base64", details: "true" });
    this.#target = `${queuePath(queue)}/messages?${query}`;
  }

  /**
   * Is for a filter that is no search. Returns the page asked for, or the last one if the queue has shrunk.
   * @param {number} page
   * @param {AbortSignal} signal
   * @returns {Promise<import("./paging.js").Page<Browsed>>}
   */
  async list(page, signal) {
    const offset = (page - 1) * pageSize;
    /** @type {Browsed[]} */
    const items = await get(`${this.#target}&offset=${offset}&count=${pageSize}`, signal);
    if (items[0]) return { items, page, filtered_count: offset + 1 + (items[0].message_count ?? 0) };
    if (page === 1) return { items, page, filtered_count: 0 };
    const first = await this.list(1, signal);
    return this.list(Math.min(page - 1, lastPage(first.filtered_count, { size: pageSize })), signal);
  }

  /**
   * Searches step by step, and yields after each all that it has found of a page.
   * @param {number} page
   * @param {AbortSignal} signal
   */
  async *search(page, signal) {
    /** @type {Browsed[]} */
    const items = [];
    let cursor = this.#cursors.get(page);
    do {
      const from = cursor ? `cursor=${cursor}` : `offset=${(page - 1) * pageSize}`;
      const answer = await send("GET", `${this.#target}&${from}&count=${pageSize - items.length}&max_ms=${stepMs}`, { signal });
      items.push(.../** @type {Browsed[]} */ (await bodyOf(answer)));
      cursor = answer.headers.get("X-Cursor") ?? undefined;
      if (cursor && items.length === pageSize) this.#cursors.set(page + 1, cursor);
      yield { items, scanned: Number(answer.headers.get("X-Scanned")), mayBeMore: Boolean(cursor) };
    } while (cursor && items.length < pageSize);
  }
}
