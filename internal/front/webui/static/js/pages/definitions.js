// Export and import. The file passes through as text, so the broker's errors can name its lines.

/** @import { Column } from "../components/table.js" */
/** @import { Change, Preview, Problem } from "../types.js" */
import { badge } from "../components/badges.js";
import { form, textField } from "../components/form.js";
import { button, card, columns, padded, pageHeader } from "../components/layout.js";
import { localList } from "../components/list.js";
import { banner } from "../components/notices.js";
import { consequences, oldAndNew } from "../components/preview.js";
import { confirmRequest } from "../components/review.js";
import { ApiError, bodyOf, post, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { saveFile } from "../lib/save.js";

/** @type {Column<Change | Problem>[]} */
const objectColumns = [
  { title: "Kind", cell: (row) => row.kind },
  { title: "Virtual host", cell: (row) => row.vhost },
  { title: "Name", cell: (row) => row.name },
];

/** @type {Column<Problem>[]} */
const problemColumns = [...objectColumns, { title: "Problem", wide: true, cell: (row) => row.reason }];

/** @typedef {{text: string, partial: boolean}} Upload A partial one leaves out what cannot be imported. */
/** @typedef {Preview & {warnings: string[], skipped?: Problem[], empty?: boolean}} Report */

export function definitionsPage() {
  const outcome = h("div", { class: "stack" });
  const file = textField("Definitions file", {
    type: "file", accept: ".json,application/json", required: true, onchange: () => outcome.replaceChildren(),
  }, "An export from StowMQ or RabbitMQ. You see what would change before anything does.");

  async function action() {
    outcome.replaceChildren();
    await preview(outcome, { text: (await file.control.files?.[0]?.text()) ?? "", partial: false });
  }

  return [
    pageHeader("Definitions", "Users, virtual hosts, policies, exchanges, queues and bindings, as one JSON file."),
    columns(
      card("Import", padded(form({ fields: [file], submit: "Preview import", action }))),
      card("Export", padded(
        h("p", {}, "The file holds no messages. It does hold password hashes, so keep it private."),
        button("Download definitions", download)))),
    outcome,
  ];
}

async function download() {
  saveFile(await (await send("GET", "definitions")).blob(), "definitions", "json");
}

/**
 * Shows what an import would do, or why it is refused.
 * @param {HTMLElement} outcome
 * @param {Upload} upload
 */
async function preview(outcome, upload) {
  try {
    /** @type {Report} */
    const report = await post(`definitions?dry_run=true&partial=${upload.partial}`, upload.text);
    if (report.empty) throw new Error("This file has no definitions: no users, virtual hosts, policies, exchanges, queues or bindings. Is it the right one?");
    outcome.replaceChildren(changesCard(outcome, upload, report));
    if (report.skipped) outcome.append(card(`Left out: ${plural(report.skipped.length, "object")}`, numberedList(problemColumns, report.skipped, "")));
  } catch (error) {
    if (!showRefusal(outcome, upload, error)) throw error;
  }
}

/**
 * @param {HTMLElement} outcome
 * @param {Upload} upload
 * @param {Report} report
 */
function changesCard(outcome, upload, report) {
  const { changes, warnings, skipped } = report;
  /** @type {Column<Change>} */
  const actionColumn = { title: "Action", cell: ({ action }) => badge(action, action === "create" ? "good" : "warn") };
  /** @type {Column<Change>} */
  const valuesColumn = { title: "Old and new", wide: true, cell: oldAndNew };
  const list = numberedList([actionColumn, ...objectColumns, valuesColumn], changes, skipped ? "The rest of the file changes nothing" : "The broker already matches this file");
  const amount = plural(changes.length, "change");
  const consequence = skipped ? `This makes ${amount}, and leaves out ${plural(skipped.length, "object")}.` : `This makes ${amount}, all together or not at all.`;
  const target = `definitions?partial=${upload.partial}`;
  const confirm = () => confirmRequest("Import definitions", consequence, { method: "POST", target, body: upload.text }, async (answer) => {
    outcome.replaceChildren();
    /** @type {Partial<Report>} */
    const done = upload.partial ? await bodyOf(answer) : {};
    return done.skipped ? `Definitions imported, without ${plural(done.skipped.length, "object")}.` : "Definitions imported.";
  }).catch((/** @type {unknown} */ error) => {
    if (!showRefusal(outcome, upload, error)) throw error; // the broker has changed since the preview
  });
  const notices = [consequences(report), warnings.length > 0 && banner("warn", warnings.map((warning) => h("div", {}, warning)))];
  return card(`Preview: ${amount}`,
    [notices.some(Boolean) && padded(notices), ...list],
    changes.length > 0 && button("Import", confirm, "primary"));
}

/**
 * Lists what stands in an import's way and offers to go on without it. Returns false if the error is of another kind.
 * @param {HTMLElement} outcome
 * @param {Upload} upload
 * @param {unknown} error
 */
function showRefusal(outcome, upload, error) {
  if (!(error instanceof ApiError) || error.problems.length === 0) return false;
  outcome.replaceChildren(card(`This file cannot be imported: ${plural(error.problems.length, "problem")}`,
    numberedList(problemColumns, error.problems, ""),
    button("Preview a partial import", () => preview(outcome, { ...upload, partial: true }), "primary")));
  return true;
}

/**
 * Lists rows that only their position tells apart, such as two bindings of one queue.
 * @template {object} Row
 * @param {Column<Row>[]} rowColumns
 * @param {Row[]} rows
 * @param {string} emptyTitle
 */
function numberedList(rowColumns, rows, emptyTitle) {
  const list = localList({ columns: rowColumns, key: (row) => [rows.indexOf(row)] }, emptyTitle);
  list.show(rows);
  return list.parts;
}
