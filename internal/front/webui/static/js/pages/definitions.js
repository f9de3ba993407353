// Export and import. The file passes through as text: parsing it here would round large integers.

/** @import { Column } from "../components/table.js" */
/** @import { Change, Problem } from "../types.js" */
import { badge } from "../components/badges.js";
import { confirmDialog } from "../components/dialog.js";
import { form, textField } from "../components/form.js";
import { button, card, columns, padded, pageHeader } from "../components/layout.js";
import { localList } from "../components/list.js";
import { banner } from "../components/notices.js";
import { ApiError, post, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { saveFile } from "../lib/save.js";

/** @type {Column<Change | Problem>[]} */
const objectColumns = [
  { title: "Kind", cell: (row) => row.kind },
  { title: "Virtual host", cell: (row) => row.vhost },
  { title: "Name", cell: (row) => row.name },
];

export function definitionsPage() {
  const outcome = h("div");
  const file = textField("Definitions file", {
    type: "file", accept: ".json,application/json", required: true, onchange: () => outcome.replaceChildren(),
  }, "An export from StowMQ or RabbitMQ. You see what would change before anything does.");

  async function action() {
    outcome.replaceChildren();
    const text = (await file.control.files?.[0]?.text()) ?? "";
    try {
      outcome.replaceChildren(changesCard(text, await post("definitions?dry_run=true", text), () => outcome.replaceChildren()));
    } catch (error) {
      if (!(error instanceof ApiError) || error.problems.length === 0) throw error;
      outcome.replaceChildren(problemsCard(error.problems));
    }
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
 * @param {string} text
 * @param {{changes: Change[], warnings: string[]}} preview
 * @param {() => void} onImported
 */
function changesCard(text, { changes, warnings }, onImported) {
  /** @type {Column<Change>} */
  const actionColumn = { title: "Action", cell: ({ action }) => badge(action, action === "create" ? "good" : "warn") };
  const list = numberedList([actionColumn, ...objectColumns], changes, "The broker already matches this file");
  const amount = plural(changes.length, "change");
  const confirm = () => confirmDialog("Import definitions", `This makes ${amount}, all together or not at all.`, async () => {
    await send("POST", "definitions", { body: text });
    onImported();
    return "Definitions imported.";
  });
  return card(`Preview: ${amount}`,
    [warnings.length > 0 && padded(banner("warn", warnings.map((warning) => h("div", {}, warning)))), ...list],
    changes.length > 0 && button("Import", confirm, "primary"));
}

/** @param {Problem[]} problems */
function problemsCard(problems) {
  /** @type {Column<Problem>} */
  const reasonColumn = { title: "Problem", cell: (row) => row.reason };
  return card(`This file cannot be imported: ${plural(problems.length, "problem")}`,
    numberedList([...objectColumns, reasonColumn], problems, ""));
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
