// A table whose rows keep their elements from one refresh to the next. On a small screen each row is a block of labelled values.

/** @import { Content } from "../lib/dom.js" */
import { h, keepingFocus, update } from "../lib/dom.js";
import { toJson } from "../lib/json.js";
import { button } from "./layout.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Content} cell
 * @property {string} [sort] The API field to sort by.
 * @property {boolean} [numeric]
 * @property {boolean} [descending] Whether it sorts from the largest at first, as numeric ones do.
 * @property {boolean} [wide] On a small screen it has a line to itself, as the first column has.
 */

/**
 * @template Row
 * @typedef {{label: string, run: (row: Row) => unknown, when?: (row: Row) => boolean}} RowAction
 */

/**
 * @template Row
 * @typedef {object} TableSpec
 * @property {Column<Row>[]} columns
 * @property {(row: Row) => unknown[]} key What tells a row from all others.
 * @property {RowAction<Row>[]} [actions]
 */

/**
 * @template Row
 * @param {TableSpec<Row>} spec
 * @param {(column: Column<Row>) => void} [onSort] Without it, headings are not buttons.
 */
export function table({ columns, key, actions = [] }, onSort) {
  const headings = columns.map((column) =>
    h("th", { scope: "col", class: column.numeric && "numeric" },
      column.sort && onSort ? h("button", { type: "button", onclick: () => onSort(column) }, column.title) : column.title));
  const actionsHeading = actions.length > 0 && h("th", { scope: "col" }, h("span", { class: "unseen" }, "Actions"));
  const body = h("tbody");
  const element = h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, headings, actionsHeading)), body));

  /** @typedef {{row: Row, element: HTMLTableRowElement}} Line */
  /** @type {Map<string, Line>} */
  let lines = new Map();

  /** @param {Line} line Buttons outlive refreshes, so they read its row only when pressed. */
  function draw(line) {
    const buttons = actions
      .filter(({ when }) => when?.(line.row) ?? true)
      .map(({ label, run }) => button(label, () => run(line.row), "quiet small"));
    update(line.element,
      columns.map((column) => h("td", { class: column.numeric ? "numeric" : "name", "data-label": column.title, "data-wide": column.wide }, column.cell(line.row))),
      actionsHeading && h("td", { class: "row-actions" }, buttons));
  }

  /** @param {Row[]} rows */
  function show(rows) {
    const previous = lines;
    lines = new Map(rows.map((row) => {
      const id = toJson(key(row));
      return [id, Object.assign(previous.get(id) ?? { element: h("tr") }, { row })];
    }));
    keepingFocus(body, () => {
      for (const [id, line] of previous) if (!lines.has(id)) line.element.remove();
      [...lines.values()].forEach((line, i) => {
        draw(line);
        if (body.children[i] !== line.element) body.insertBefore(line.element, body.children[i] ?? null);
      });
    });
    element.hidden = rows.length === 0;
  }

  /** @param {{sort: string, reverse: boolean}} order */
  function markSorted({ sort, reverse }) {
    headings.forEach((heading, i) => {
      heading.ariaSort = columns[i]?.sort === sort ? (reverse ? "descending" : "ascending") : null;
    });
  }

  show([]);
  return { element, show, markSorted };
}

/** @type {Column<{vhost: string}>} */
export const vhostColumn = { title: "Virtual host", sort: "vhost", cell: (row) => row.vhost };
