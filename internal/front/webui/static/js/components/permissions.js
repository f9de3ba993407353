// The permissions card that a user's page and a vhost's page share.

/** @import { Permission } from "../types.js" */
/** @import { ListSpec } from "./list.js" */
import { get, path } from "../lib/api.js";
import { namesAt } from "../lib/broker.js";
import { h, update } from "../lib/dom.js";
import { link } from "../lib/links.js";
import { formDialog } from "./dialog.js";
import { fieldRow, selectField, textField } from "./form.js";
import { button, card, code } from "./layout.js";
import { cardList } from "./list.js";
import { confirmRequest, saveReviewed } from "./review.js";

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
    actions: [{ label: "Edit", run: (row) => permissionDialog(ownerPath, row) }, { label: "Revoke", run: revoke }],
    empty: ["No permissions", "A user needs permissions in a virtual host to connect to it."],
  };
  return card("Permissions", cardList(lifetime, spec), button("Set permissions", () => permissionDialog(ownerPath, owner), "small"));
}

/**
 * Opens the form, which always starts from the rights that the chosen user has in the chosen vhost.
 * @param {string} ownerPath
 * @param {Partial<Permission>} given
 */
async function permissionDialog(ownerPath, given) {
  /** @type {Permission[]} */
  const held = await get(`${ownerPath}/permissions`);
  const user = selectField("User", given.user === undefined ? await namesAt("users") : [given.user], held[0]?.user);
  const vhost = selectField("Virtual host", given.vhost === undefined ? await namesAt("vhosts") : [given.vhost], held[0]?.vhost);
  const standing = h("p", { class: "muted", "aria-live": "polite" });
  const configure = textField("Configure", {}, "Names that the user may declare and delete.");
  const write = textField("Write", {}, "Names that the user may publish to.");
  const read = textField("Read", {}, "Names that the user may consume from. Each is a regular expression; an empty one allows nothing.");
  const present = () => held.find((permission) => permission.user === user.value() && permission.vhost === vhost.value());

  function showPresent() {
    const rights = present();
    update(standing, rights ? "These are the user's present rights there." : "The user has no rights there yet. The pattern .* allows everything.");
    configure.control.value = rights?.configure ?? ".*";
    write.control.value = rights?.write ?? ".*";
    read.control.value = rights?.read ?? ".*";
  }
  showPresent();
  for (const { control } of [user, vhost]) control.addEventListener("change", showPresent);

  formDialog("Set permissions", {
    fields: [fieldRow(user, vhost), { element: standing }, configure, write, read],
    submit: "Save",
    async action() {
      const body = { configure: configure.value(), write: write.value(), read: read.value() };
      return (await saveReviewed("Save", path("permissions", vhost.value(), user.value()), body, present())) ? "Permissions saved." : undefined;
    },
  });
}

/** @param {Permission} permission */
function revoke({ user, vhost }) {
  return confirmRequest("Revoke permissions", `“${user}” will lose access to the virtual host “${vhost}”.`,
    { method: "DELETE", target: path("permissions", vhost, user) }, () => "Permissions revoked.");
}
