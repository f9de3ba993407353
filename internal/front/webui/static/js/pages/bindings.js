import { bindDialog, bindingTable } from "../components/bindings.js";
import { button, pageHeader } from "../components/layout.js";
import { pageList } from "../components/list.js";
import { vhostColumn } from "../components/table.js";
import { inChosenVhost } from "../lib/links.js";

/** @param {AbortSignal} lifetime */
export function bindingsPage(lifetime) {
  return [
    pageHeader("Bindings", "The rules that take messages from exchanges to queues.", button("Add a binding", bindDialog, "primary")),
    pageList(lifetime, "Search bindings", {
      ...bindingTable,
      columns: [...bindingTable.columns, vhostColumn],
      source: { path: inChosenVhost("bindings"), searchIn: (row) => [row.source, row.routing_key, row.destination] },
      empty: ["No bindings yet", "Bind a queue to an exchange to receive its messages."],
    }),
  ];
}
