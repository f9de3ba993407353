/** @import { ListSpec } from "../components/list.js" */
/** @import { Vhost } from "../types.js" */
import { deleteButton } from "../components/delete-button.js";
import { detailPage } from "../components/detail.js";
import { formDialog } from "../components/dialog.js";
import { nameField, selectField, textField } from "../components/form.js";
import { button, pageHeader, tiles } from "../components/layout.js";
import { limitsCard } from "../components/limits.js";
import { pageList } from "../components/list.js";
import { permissionsCard } from "../components/permissions.js";
import { saveReviewed } from "../components/review.js";
import { topicPermissionsCard } from "../components/topic-permissions.js";
import { figureColumn } from "../components/traffic.js";
import { get, path } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { link } from "../lib/links.js";

/** @param {AbortSignal} lifetime */
export function vhostsPage(lifetime) {
  /** @type {ListSpec<Vhost>} */
  const spec = {
    source: { path: "vhosts" },
    key: (row) => [row.name],
    columns: [
      { title: "Name", sort: "name", cell: (row) => link(path("vhosts", row.name), row.name) },
      { title: "Description", cell: (row) => row.description },
      { title: "Default queue type", cell: queueType },
      figureColumn("Ready", "messages_ready"),
      figureColumn("Unacked", "messages_unacknowledged"),
    ],
    empty: ["No virtual hosts", "Clients need one to connect to."],
  };
  return [
    pageHeader("Virtual hosts", "Separate spaces for exchanges, queues and permissions.",
      button("Add a virtual host", () => vhostDialog(), "primary")),
    pageList(lifetime, "Search virtual hosts", spec),
  ];
}

/**
 * @param {AbortSignal} lifetime
 * @param {string} name
 */
export function vhostPage(lifetime, name) {
  const target = path("vhosts", name);

  return detailPage(lifetime, target, `Virtual host “${name}”`, () => {
    const summary = h("span", { class: "name" });
    const headline = h("div", { class: "tiles" });
    return {
      content: [
        pageHeader(name, summary,
          button("Edit", async () => vhostDialog(await get(target))), deleteButton(target, "virtual host", name)),
        headline,
        permissionsCard(lifetime, target, { vhost: name }),
        topicPermissionsCard(lifetime, target, { vhost: name }),
        limitsCard(lifetime, "vhost-limits", name),
      ],
      show(/** @type {Vhost} */ vhost) {
        update(summary, vhost.description || "Virtual host");
        update(headline, tiles([
          ["Ready", count(vhost.messages_ready), "in all its queues"],
          ["Unacked", count(vhost.messages_unacknowledged), "in all its queues"],
          ["Default queue type", queueType(vhost), "for queues that name none"],
        ]));
      },
    };
  });
}

const queueTypes = ["classic", "quorum", "stream"];

/** @param {Vhost} [vhost] */
function queueType(vhost) {
  return queueTypes.find((type) => type === vhost?.default_queue_type) ?? "classic";
}

/** @param {Vhost} [existing] */
function vhostDialog(existing) {
  const name = nameField("Name", { required: true, value: existing?.name, disabled: Boolean(existing) });
  const description = textField("Description", { value: existing?.description });
  const type = selectField("Default queue type", queueTypes, queueType(existing));
  formDialog(existing ? "Edit virtual host" : "Add a virtual host", {
    fields: [name, description, type],
    submit: existing ? "Save" : "Add virtual host",
    async action() {
      const body = { description: description.value(), default_queue_type: type.value(), tags: existing?.tags?.join(",") };
      const opened = existing && { description: existing.description, default_queue_type: existing.default_queue_type, tags: existing.tags };
      return (await saveReviewed("Save", path("vhosts", existing?.name ?? name.value()), body, opened)) ? "Virtual host saved." : undefined;
    },
  });
}
