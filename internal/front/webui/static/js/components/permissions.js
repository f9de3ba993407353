// The permissions card that a user's page and a vhost's page share.

/** @import { Permission } from "../types.js" */
/** @import { ListSpec } from "./list.js" */
import { path, send } from "../lib/api.js";
import { namesAt } from "../lib/broker.js";
import { link } from "../lib/links.js";
import { confirmDialog, formDialog } from "./dialog.js";
import { fieldRow, selectField, textField } from "./form.js";
import { button, card, code } from "./layout.js";
import { cardList } from "./list.js";

/**
 * @param {AbortSignal} lifetime
 * @param {string} ownerPath The API path of the user or the vhost.
 * @param {{user: string} | {vhost: string}} owner
 */
export function permissionsCard(lifetime, ownerPath, owner) {
  /** @type {ListSpec<Permission>} */
  const spec = {
    source: { path: `${ownerPath}/permissions` },
    key: (row) => [row.user, row.vhost],
    columns: [
      "user" in owner
        ? { title: "Virtual host", sort: "vhost", cell: (row) => link(path("vhosts", row.vhost), row.vhost) }
        : { title: "User", sort: "user", cell: (row) => link(path("users", row.user), row.user) },
      { title: "Configure", cell: (row) => code(row.configure) },
      { title: "Write", cell: (row) => code(row.write) },
      { title: "Read", cell: (row) => code(row.read) },
    ],
    actions: [{ label: "Edit", run: permissionDialog }, { label: "Revoke", run: revoke }],
    empty: ["No permissions", "A user needs permissions in a virtual host to connect to it."],
  };
  return card("Permissions", cardList(lifetime, spec), button("Set permissions", () => permissionDialog(owner), "small"));
}

/** @param {Partial<Permission>} given */
async function permissionDialog(given) {
  const user = selectField("User", given.user === undefined ? await namesAt("users") : [given.user]);
  const vhost = selectField("Virtual host", given.vhost === undefined ? await namesAt("vhosts") : [given.vhost]);
  const configure = textField("Configure", { value: given.configure ?? ".*" }, "Names that the user may declare and delete.");
  const write = textField("Write", { value: given.write ?? ".*" }, "Names that the user may publish to.");
  const read = textField("Read", { value: given.read ?? ".*" }, "Names that the user may consume from. Each is a regular expression; an empty one allows nothing.");
  formDialog("Set permissions", {
    fields: [fieldRow(user, vhost), configure, write, read],
    submit: "Save",
    async action() {
      const body = { configure: configure.value(), write: write.value(), read: read.value() };
      await send("PUT", path("permissions", vhost.value(), user.value()), { body });
      return "Permissions saved.";
    },
  });
}

/** @param {Permission} permission */
function revoke({ user, vhost }) {
  confirmDialog("Revoke permissions", `“${user}” will lose access to the virtual host “${vhost}”.`, async () => {
    await send("DELETE", path("permissions", vhost, user));
    return "Permissions revoked.";
  });
}
