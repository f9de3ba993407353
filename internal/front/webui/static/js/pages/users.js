/** @import { ListSpec } from "../components/list.js" */
/** @import { User } from "../types.js" */
import { badge, badges } from "../components/badges.js";
import { deleteButton } from "../components/delete-button.js";
import { detailPage } from "../components/detail.js";
import { formDialog } from "../components/dialog.js";
import { checkField, fieldRow, nameField, textField } from "../components/form.js";
import { button, muted, pageHeader } from "../components/layout.js";
import { limitsCard } from "../components/limits.js";
import { pageList } from "../components/list.js";
import { permissionsCard } from "../components/permissions.js";
import { saveReviewed } from "../components/review.js";
import { topicPermissionsCard } from "../components/topic-permissions.js";
import { get, path } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { go, link } from "../lib/links.js";
import { currentUser, setCredentials } from "../lib/session.js";

const knownTags = {
  management: "Use these pages within their virtual hosts.",
  policymaker: "As management, and set policies.",
  monitoring: "As management, and see all connections and totals.",
  administrator: "Do everything, including managing users.",
};

/** @param {AbortSignal} lifetime */
export function usersPage(lifetime) {
  /** @type {ListSpec<User>} */
  const spec = {
    source: { path: "users", fields: ["name", "tags"] },
    key: (row) => [row.name],
    columns: [
      { title: "Name", sort: "name", cell: (row) => link(path("users", row.name), row.name) },
      { title: "Tags", cell: tagBadges },
    ],
    empty: ["No users"],
  };
  return [
    pageHeader("Users", "Accounts for applications and people.", button("Add a user", () => userDialog(), "primary")),
    pageList(lifetime, "Search users", spec),
  ];
}

/**
 * @param {AbortSignal} lifetime
 * @param {string} name
 */
export function userPage(lifetime, name) {
  const target = path("users", name);

  return detailPage(lifetime, target, `User “${name}”`, () => {
    const summary = h("span");
    return {
      content: [
        pageHeader(name, summary, button("Edit", async () => userDialog(await get(target))), deleteButton(target, "user", name)),
        permissionsCard(lifetime, target, { user: name }),
        topicPermissionsCard(lifetime, target, { user: name }),
        limitsCard(lifetime, "user-limits", name),
      ],
      show: (/** @type {User} */ user) => update(summary, tagBadges(user)),
    };
  });
}

/** @param {User} user */
function tagBadges({ tags }) {
  return tags.length ? badges(...tags.map((tag) => badge(tag, "info"))) : muted("No tags: AMQP only");
}

/** @param {User} [existing] */
function userDialog(existing) {
  const secret = { type: "password", autocomplete: "new-password", required: !existing };
  const name = nameField("Username", { required: true, value: existing?.name, disabled: Boolean(existing) }, { kind: "user" });
  const password = textField("Password", secret, existing && "Leave it empty to keep the present one.");
  const repeated = textField("Repeat password", secret);
  const tags = Object.entries(knownTags).map(([tag, hint]) => ({ tag, ...checkField(tag, hint, existing?.tags.includes(tag)) }));
  const otherTags = existing?.tags.filter((tag) => !Object.hasOwn(knownTags, tag)) ?? [];
  const tagGroup = h("fieldset", { class: "stack" }, h("legend", {}, "Tags"), tags.map(({ element }) => element));

  formDialog(existing ? "Edit user" : "Add a user", {
    fields: [name, fieldRow(password, repeated), { element: tagGroup }],
    submit: existing ? "Save" : "Add user",
    async action() {
      if (password.value() !== repeated.value()) throw new Error("The two passwords differ.");
      const chosen = tags.filter((field) => field.value()).map(({ tag }) => tag);
      // With no password in it the broker keeps the present one, which may be newer than this form.
      const body = { password: password.value() || undefined, tags: [...chosen, ...otherTags].join(",") };
      if (!(await saveReviewed("Save", path("users", existing?.name ?? name.value()), body, existing && { tags: existing.tags }))) return undefined;
      if (!existing) {
        go(path("users", name.value()));
        return "User added. Set its permissions so that it can connect.";
      }
      if (existing.name === currentUser().name) {
        if (password.value()) setCredentials(existing.name, password.value());
        location.reload(); // the tags decide what every page shows
      }
      return "User saved.";
    },
  });
}
