/** @import { ListSpec } from "../components/list.js" */
/** @import { Queue } from "../types.js" */
import { featureFields, features } from "../components/badges.js";
import { formDialog } from "../components/dialog.js";
import { checkField, durabilityField, fieldRow, nameField, selectField, vhostField } from "../components/form.js";
import { button, pageHeader } from "../components/layout.js";
import { pageList } from "../components/list.js";
import { nodeColumn, nodeFields } from "../components/members.js";
import { streamArguments } from "../components/stream.js";
import { queueArguments, tableField } from "../components/table-field.js";
import { vhostColumn } from "../components/table.js";
import { figure, figureColumn, rateColumn } from "../components/traffic.js";
import { create } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, milliseconds } from "../lib/format.js";
import { inChosenVhost, queueLink, queuePath } from "../lib/links.js";

/** @param {AbortSignal} lifetime */
export function queuesPage(lifetime) {
  /** @type {ListSpec<Queue>["columns"]} */
  const columns = [
    { title: "Name", sort: "name", cell: queueLink },
    vhostColumn,
    { title: "Type", sort: "type", cell: (row) => row.type },
    nodeColumn,
    { title: "Features", cell: features },
    { ...figureColumn("Ready", "messages_ready"), cell: readyCell },
    figureColumn("Unacked", "messages_unacknowledged"),
    figureColumn("Oldest", "oldest_message_age_ms", (ms) => milliseconds(ms || undefined)),
    figureColumn("Consumers", "consumers"),
    rateColumn("In", "publish"),
    rateColumn("Out", "deliver_get"),
  ];
  return [
    pageHeader("Queues", "Where messages wait for consumers.", button("Add a new queue", addQueue, "primary")),
    pageList(lifetime, "Search queues", {
      source: { path: inChosenVhost("queues"), fields: ["messages_delayed", ...featureFields, ...nodeFields, ...columns.flatMap(({ sort }) => sort ?? [])] },
      key: (row) => [row.vhost, row.name],
      columns,
      empty: ["No queues yet", "Add one here, or let a client declare it."],
    }),
  ];
}

/**
 * @param {Queue} queue
 * @returns {import("../lib/dom.js").Content}
 */
function readyCell({ messages_ready: ready, messages_delayed: delayed }) {
  return [figure(ready, count), delayed ? h("small", {}, `+${count(delayed)} delayed`) : false];
}

async function addQueue() {
  const vhost = await vhostField();
  const name = nameField("Name", { required: true, autofocus: true });
  const type = selectField("Type", [["", "Default for virtual host"], "classic", "quorum", "stream"]);
  const durable = durabilityField();
  const autoDelete = checkField("Auto delete", "Delete it when its last consumer leaves.");
  const args = tableField("Arguments", [...queueArguments, ["Max priority", "x-max-priority", "Number"]]);
  const streamArgs = tableField("Arguments", [...streamArguments, ["Members", "x-initial-cluster-size", "Number"]]);
  const isStream = () => type.value() === "stream";
  function followType() {
    for (const { element } of [durable, autoDelete, args]) element.hidden = isStream();
    streamArgs.element.hidden = !isStream();
  }
  type.control.addEventListener("change", followType);
  followType();
  formDialog("Add a new queue", {
    fields: [fieldRow(name, vhost), fieldRow(type, durable), autoDelete, args, streamArgs],
    submit: "Add queue",
    async action() {
      await create(queuePath({ vhost: vhost.value(), name: name.value() }), {
        durable: isStream() || durable.value(),
        auto_delete: !isStream() && autoDelete.value(),
        arguments: { "x-queue-type": type.value() || undefined, ...(isStream() ? streamArgs : args).value() },
      });
      return `Queue “${name.value()}” added.`;
    },
  });
}
