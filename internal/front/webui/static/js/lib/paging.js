// Fetches one page of a list.

import { ApiError, get } from "./api.js";

/** @typedef {{page: number, size: number, search: string, sort: string, reverse: boolean}} Query */

/**
 * @template Row
 * @typedef {{items: Row[], page: number, filtered_count: number}} Page
 */

/**
 * @template Row
 * @typedef {object} Searchable
 * @property {(row: Row) => string[]} [searchIn] The texts that a search looks at. The API can filter by name alone, so
 *   with this set a search fetches every row and filters here.
 * @property {Record<string, (row: Row) => number | undefined>} [figures] What a search may also compare, as in "NAME > 10".
 */

/**
 * @typedef {object} Endpoint
 * @property {string} path
 * @property {Record<string, string>} [query] Further parameters of the request.
 * @property {string[]} [fields] The only fields to fetch.
 */

/**
 * @template Row
 * @typedef {Endpoint & Searchable<Row>} Source
 */

/**
 * Returns the page asked for, or the last one if the list has shrunk.
 * @template Row
 * @param {Source<Row>} source
 * @param {Query} query
 * @param {AbortSignal} signal
 * @returns {Promise<Page<Row>>}
 */
export async function fetchPage(source, query, signal) {
  const params = new URLSearchParams({ ...source.query, sort: query.sort, sort_reverse: String(query.reverse) });
  if (source.fields) params.set("columns", source.fields.join(","));

  if (source.searchIn && query.search) {
    /** @type {Row[]} */
    const rows = await get(`${source.path}?${params}`, signal);
    return pageOf(matching(source, rows, query.search), query);
  }

  params.set("page", String(query.page));
  params.set("page_size", String(query.size));
  if (query.search) params.set("name", query.search);
  try {
    /** @type {Page<Row> | Row[]} */
    const answer = await get(`${source.path}?${params}`, signal);
    return Array.isArray(answer) ? pageOf(answer, query) : answer; // some lists are always sent whole
  } catch (error) {
    if (!(error instanceof ApiError && error.code === "page_out_of_range" && query.page > 1)) throw error;
    const first = await fetchPage(source, { ...query, page: 1 }, signal);
    return fetchPage(source, { ...query, page: Math.min(query.page - 1, lastPage(first.filtered_count, query)) }, signal);
  }
}

/**
 * Returns the rows that a search finds.
 * @template Row
 * @param {Searchable<Row>} searchable
 * @param {Row[]} rows
 * @param {string} search
 */
export function matching({ searchIn, figures = {} }, rows, search) {
  const wanted = search.toLowerCase();
  const [, name, sign = "", amount] = /^\s*(\w+)\s*([<>]=?|=)\s*(\d+\.?\d*)\s*$/.exec(wanted) ?? [];
  const figure = Object.entries(figures).find(([known]) => known === name)?.[1];
  if (!figure) return rows.filter((row) => searchIn?.(row).some((text) => text.toLowerCase().includes(wanted)));
  return rows.filter((row) => {
    const value = figure(row);
    return value !== undefined && sign.includes(value < Number(amount) ? "<" : value > Number(amount) ? ">" : "=");
  });
}

/**
 * @param {number} rows
 * @param {{size: number}} query
 */
export function lastPage(rows, { size }) {
  return Math.max(1, Math.ceil(rows / size));
}

/**
 * Cuts a page from rows that are all at hand.
 * @template Row
 * @param {Row[]} rows
 * @param {{page: number, size: number}} query
 * @returns {Page<Row>}
 */
export function pageOf(rows, query) {
  const page = Math.min(query.page, lastPage(rows.length, query));
  return { items: rows.slice((page - 1) * query.size, page * query.size), page, filtered_count: rows.length };
}
