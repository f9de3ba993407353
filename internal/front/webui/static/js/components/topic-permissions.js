// The topic permissions card that a user's page and a vhost's page share.

/** @import { TopicPermission } from "../types.js" */
/** @import { ListSpec } from "./list.js" */
import { path } from "../lib/api.js";
import { namesAt } from "../lib/broker.js";
import { exchangeLink, link } from "../lib/links.js";
import { formDialog } from "./dialog.js";
import { fieldRow, nameField, selectField } from "./form.js";
import { button, card, code } from "./layout.js";
import { cardList } from "./list.js";
import { confirmRequest, saveReviewed } from "./review.js";

/**
 * @param {AbortSignal} lifetime
 * @param {string} ownerPath The API path of the user or the vhost.
 * @param {{user: string} | {vhost: string}} owner
 */
export function topicPermissionsCard(lifetime, ownerPath, owner) {
  /** @type {ListSpec<TopicPermission>} */
  const spec = {
    source: { path: `${ownerPath}/topic-permissions` },
    key: (row) => [row.user, row.vhost, row.exchange],
    columns: [
      "user" in owner
        ? { title: "Virtual host", sort: "vhost", cell: (row) => link(path("vhosts", row.vhost), row.vhost) }
        : { title: "User", sort: "user", cell: (row) => link(path("users", row.user), row.user) },
      { title: "Exchange", cell: ({ vhost, exchange }) => exchangeLink({ vhost, name: exchange }) },
      { title: "Write", cell: (row) => code(row.write) },
      { title: "Read", cell: (row) => code(row.read) },
    ],
    actions: [{ label: "Change", run: topicDialog }, { label: "Lift", run: lift }],
    empty: ["No topic permissions", "Without one, any routing key may be used with a topic exchange."],
  };
  return card("Topic permissions", cardList(lifetime, spec), button("Restrict an exchange", () => topicDialog(owner), "small"));
}

/** @param {Partial<TopicPermission>} given */
async function topicDialog(given) {
  const exists = given.exchange !== undefined;
  const user = selectField("User", given.user === undefined ? await namesAt("users") : [given.user]);
  const vhost = selectField("Virtual host", given.vhost === undefined ? await namesAt("vhosts") : [given.vhost]);
  const exchange = nameField("Exchange", { required: true, value: given.exchange, disabled: exists });
  const write = nameField("Write", { value: given.write }, { kind: "text", hint: "Routing keys that the user may publish with." });
  const read = nameField("Read", { value: given.read }, { kind: "text", hint: "Keys that the user may bind with. Each is a regular expression; an empty one allows nothing." });
  formDialog(exists ? "Change topic permission" : "Restrict an exchange", {
    fields: [fieldRow(user, vhost), exchange, write, read],
    submit: "Save",
    async action() {
      const target = path("topic-permissions", vhost.value(), user.value(), given.exchange ?? exchange.value());
      const body = { exchange: given.exchange ?? exchange.value(), write: write.value(), read: read.value() };
      return (await saveReviewed("Save", target, body, exists ? given : undefined)) ? "Topic permission saved." : undefined;
    },
  });
}

/** @param {TopicPermission} permission */
function lift({ user, vhost, exchange }) {
  return confirmRequest("Lift restriction", `“${user}” will be free to use any routing key with “${exchange}”.`,
    { method: "DELETE", target: path("topic-permissions", vhost, user, exchange) }, () => "The restriction was lifted.");
}
