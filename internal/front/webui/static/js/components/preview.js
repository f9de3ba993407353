// Shows what the broker says that a request would do.

/** @import { Column } from "./table.js" */
/** @import { Losses, Preview, Values } from "../types.js" */
import { h } from "../lib/dom.js";
import { count, fieldValue } from "../lib/format.js";
import { code, muted } from "./layout.js";
import { localList } from "./list.js";
import { banner } from "./notices.js";

/** Up to this many rows are shown at once. More are folded, so that the buttons stay in sight. */
const openRows = 3;

/**
 * Returns the sentences that a user should read before agreeing.
 * @param {Preview} preview
 */
export function consequences(preview) {
  const isGrave = preview.messages_lost + preview.retained_lost > 0 || preview.may_be_more || preview.locks_out;
  return preview.consequences.length > 0 && banner(isGrave ? "bad" : "warn", preview.consequences.map((sentence) => h("p", {}, sentence)));
}

/**
 * Returns the consequences, and under them the lists that they sum up.
 * @param {Preview} preview
 */
export function previewView(preview) {
  const updates = preview.changes.filter(({ action }) => action === "update");
  return h("div", { class: "preview" },
    consequences(preview) || h("p", { class: "muted" }, "No message will be lost."),
    section("Changes", updates, [{ title: "Name", cell: nameOf }, { title: "Old and new", wide: true, cell: oldAndNew }]),
    section("Queues affected", preview.queues, [
      { title: "Name", cell: (row) => row.name },
      { title: "Effect", cell: (row) => [row.effect, oldAndNew(row)] },
      { title: "Lost", numeric: true, cell: lostFrom },
    ], preview.queue_count),
    section("Consumers cut off", preview.consumers, [
      { title: "Queue", cell: (row) => row.queue },
      { title: "Client", cell: (row) => `${row.user} from ${row.from}` },
      { title: "Consumers", numeric: true, cell: (row) => count(row.count) },
    ], preview.consumers_cut_off),
    section("What depends on it", preview.dependents, [{ title: "Name", cell: nameOf }, { title: "Effect", wide: true, cell: (row) => row.effect }],
      preview.dependent_count));
}

/** @param {Values} values */
export function oldAndNew({ old: before = {}, new: after = {} }) {
  /** @type {(table: Record<string, unknown>, key: string) => HTMLElement} */
  const shown = (table, key) => (Object.hasOwn(table, key) ? code(fieldValue(table[key]) || '""') : muted("none"));
  const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])];
  return keys.length > 0 && h("ul", { class: "pairs" },
    keys.map((key) => h("li", { class: "name" }, muted(`${key}: `), shown(before, key), " → ", shown(after, key))));
}

/** @param {Losses} losses */
function lostFrom({ messages_lost: lost, retained_lost: retained, may_be_more: mayBeMore }) {
  return [`${count(lost)}${mayBeMore ? " or more" : ""}`, retained > 0 && h("div", { class: "muted" }, `and ${count(retained)} retained`)];
}

/** @param {{kind: string, name: string}} object */
const nameOf = ({ kind, name }) => [muted(`${kind.replaceAll("_", " ")} `), name];

/**
 * @template {object} Row
 * @param {string} title
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {number} [total] The broker lists only so many.
 */
function section(title, rows, columns, total = rows.length) {
  if (rows.length === 0) return undefined;
  const list = localList({ columns, key: (row) => [rows.indexOf(row)] }, "");
  list.show(rows);
  return h("details", { open: rows.length <= openRows }, h("summary", {}, `${title} (${count(total)})`), list.parts);
}
