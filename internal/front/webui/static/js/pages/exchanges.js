/** @import { ListSpec } from "../components/list.js" */
/** @import { Exchange } from "../types.js" */
import { featureFields, features } from "../components/badges.js";
import { formDialog } from "../components/dialog.js";
import { checkField, durabilityField, fieldRow, nameField, selectField, vhostField } from "../components/form.js";
import { button, pageHeader } from "../components/layout.js";
import { pageList } from "../components/list.js";
import { exchangeArguments, tableField } from "../components/table-field.js";
import { vhostColumn } from "../components/table.js";
import { rateColumn } from "../components/traffic.js";
import { create } from "../lib/api.js";
import { exchangeTypes } from "../lib/broker.js";
import { count } from "../lib/format.js";
import { exchangeLink, exchangePath, inChosenVhost } from "../lib/links.js";

/** @param {AbortSignal} lifetime */
export function exchangesPage(lifetime) {
  /** @type {ListSpec<Exchange>} */
  const spec = {
    source: { path: inChosenVhost("exchanges"), fields: ["name", "vhost", "type", "message_stats", "messages_delayed", ...featureFields] },
    key: (row) => [row.vhost, row.name],
    columns: [
      { title: "Name", sort: "name", cell: exchangeLink },
      vhostColumn,
      { title: "Type", sort: "type", cell: (row) => (row.messages_delayed ? `${row.type} (${count(row.messages_delayed)} waiting)` : row.type) },
      { title: "Features", cell: features },
      rateColumn("In", "publish_in"),
      rateColumn("Out", "publish_out"),
    ],
    empty: ["No exchanges", "You have no permissions in a virtual host."],
  };
  return [
    pageHeader("Exchanges", "Where publishers send messages to be routed.", button("Add a new exchange", addExchange, "primary")),
    pageList(lifetime, "Search exchanges", spec),
  ];
}

async function addExchange() {
  const vhost = await vhostField();
  const name = nameField("Name", { required: true, autofocus: true });
  const type = selectField("Type", exchangeTypes(), "direct");
  const durable = durabilityField();
  const autoDelete = checkField("Auto delete", "Delete it when its last binding goes.");
  const internal = checkField("Internal", "Only other exchanges may send to it.");
  const args = tableField("Arguments", exchangeArguments());
  formDialog("Add a new exchange", {
    fields: [fieldRow(name, vhost), fieldRow(type, durable), fieldRow(autoDelete, internal), args],
    submit: "Add exchange",
    async action() {
      await create(exchangePath({ vhost: vhost.value(), name: name.value() }), {
        type: type.value(),
        durable: durable.value(),
        auto_delete: autoDelete.value(),
        internal: internal.value(),
        arguments: args.value(),
      });
      return `Exchange “${name.value()}” added.`;
    },
  });
}
