// Tables with paging. The API pages, sorts and searches them, except for `localList`.

/** @import { Page, Query, Source } from "../lib/paging.js" */
/** @import { TableSpec } from "./table.js" */
import { h, update } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { addressQuery, setAddressQuery } from "../lib/links.js";
import { watch } from "../lib/live.js";
import { fetchPage, lastPage, pageOf } from "../lib/paging.js";
import { icon } from "./icons.js";
import { emptyState, errorState, loadingState } from "./notices.js";
import { table } from "./table.js";

const pageListRows = 50;
const cardListRows = 10;
const typingPauseMs = 200;

/**
 * @template Row
 * @typedef {TableSpec<Row> & {source: Source<Row>, empty: [title: string, advice?: string]}} ListSpec
 */

/**
 * Returns a page's main list. Its search, order and page live in the address, so Back and reload keep them.
 * @template Row
 * @param {AbortSignal} lifetime
 * @param {string} searchLabel
 * @param {ListSpec<Row>} spec
 */
export function pageList(lifetime, searchLabel, spec) {
  const saved = addressQuery();
  const query = {
    page: Math.max(1, Number.parseInt(saved.get("page") ?? "", 10) || 1),
    size: pageListRows,
    search: saved.get("search") ?? "",
    sort: saved.get("sort") ?? firstSort(spec),
    reverse: saved.get("reverse") === "true",
  };
  const { parts, change } = liveList(lifetime, spec, query, () => {
    const { search, sort, page, reverse } = query;
    setAddressQuery({ search, sort, reverse: String(reverse), page: String(page) });
  });

  return h("section", { class: "card" },
    h("header", {}, searchBox(lifetime, searchLabel, query.search, (search) => change({ search, page: 1 }))),
    parts);
}

/**
 * Returns a search field that tells its text whenever the typing pauses.
 * @param {AbortSignal} lifetime
 * @param {string} label
 * @param {string} value
 * @param {(text: string) => void} onSearch
 */
export function searchBox(lifetime, label, value, onSearch) {
  let typing = 0;
  const search = h("input", {
    type: "search", value, placeholder: label, "aria-label": label, "aria-keyshortcuts": "/",
    oninput() {
      window.clearTimeout(typing);
      typing = window.setTimeout(() => onSearch(search.value), typingPauseMs);
    },
  });
  lifetime.addEventListener("abort", () => window.clearTimeout(typing));
  return h("div", { class: "search" }, icon("search"), search, h("kbd", { "aria-hidden": "true" }, "/"));
}

/**
 * Returns a short list for a card.
 * @template Row
 * @param {AbortSignal} lifetime
 * @param {ListSpec<Row>} spec
 */
export function cardList(lifetime, spec) {
  const query = { page: 1, size: cardListRows, search: "", sort: firstSort(spec), reverse: false };
  return liveList(lifetime, spec, query).parts;
}

/**
 * Returns a short list of rows that the caller supplies.
 * @template Row
 * @param {TableSpec<Row>} spec
 * @param {string | (() => string)} emptyTitle
 */
export function localList(spec, emptyTitle) {
  /** @type {Row[]} */
  let rows = [];
  let page = 1;
  const grid = table(spec);
  const state = h("div");
  const pages = pager(cardListRows, (wanted) => {
    page = wanted;
    show(rows);
  });

  /** @param {Row[]} latest */
  function show(latest) {
    rows = latest;
    const shown = pageOf(rows, { page, size: cardListRows });
    grid.show(shown.items);
    pages.show(shown);
    update(state, rows.length === 0 && emptyState(typeof emptyTitle === "string" ? emptyTitle : emptyTitle()));
  }
  return { parts: [state, grid.element, pages.element], show };
}

/**
 * @template Row
 * @param {AbortSignal} lifetime
 * @param {ListSpec<Row>} spec
 * @param {Query} query
 * @param {() => void} [onChange]
 */
function liveList(lifetime, spec, query, onChange) {
  const state = h("div", { class: "list-state" }, loadingState());
  const pages = pager(query.size, (page) => change({ page }));
  // Figures sort largest first, since those are the rows that people look for.
  const grid = table(spec, ({ sort, numeric = false, descending = numeric }) =>
    change({ sort, reverse: sort === query.sort ? !query.reverse : descending, page: 1 }));

  const reload = watch(lifetime, {
    load: (signal) => fetchPage(spec.source, query, signal),
    show(page) {
      query.page = page.page;
      grid.show(page.items);
      grid.markSorted(query);
      pages.show(page);
      const nothing = query.search ? emptyState(`Nothing matches “${query.search}”`) : emptyState(...spec.empty);
      update(state, page.items.length === 0 && nothing);
    },
    fail: (error) => update(state, errorState(error)),
  });

  /** @param {Partial<Query>} changed */
  function change(changed) {
    Object.assign(query, changed);
    onChange?.();
    void reload();
  }
  return { parts: [state, grid.element, pages.element], change };
}

/**
 * @template Row
 * @param {TableSpec<Row>} spec
 */
function firstSort({ columns }) {
  return columns.find((column) => column.sort)?.sort ?? "name";
}

/**
 * @param {number} size
 * @param {(page: number) => void} turnTo
 */
export function pager(size, turnTo) {
  let page = 1;
  let last = 1;
  const range = h("span");
  /** @type {Record<string, () => number>} */
  const targets = {
    First: () => 1,
    Previous: () => Math.max(1, page - 1),
    Next: () => Math.min(last, page + 1),
    Last: () => last,
  };
  const steps = Object.entries(targets).map(([label, target]) => ({
    target,
    control: h("button", { type: "button", class: "button small", onclick: () => turnTo(target()) }, label),
  }));
  const element = h("nav", { class: "pager", "aria-label": "Pages", hidden: true },
    range, h("div", { class: "actions" }, steps.map((step) => step.control)));

  /** @param {Page<unknown>} shown */
  function show(shown) {
    page = shown.page;
    last = lastPage(shown.filtered_count, { size });
    const before = (page - 1) * size;
    update(range, `${count(before + 1)}–${count(before + shown.items.length)} of ${count(shown.filtered_count)}`);
    // Not `disabled`, which would drop the keyboard's focus on reaching either end.
    for (const { control, target } of steps) control.ariaDisabled = String(target() === page);
    element.hidden = last === 1;
  }
  return { element, show };
}
