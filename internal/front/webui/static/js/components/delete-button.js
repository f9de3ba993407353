import { send } from "../lib/api.js";
import { go } from "../lib/links.js";
import { confirmDialog } from "./dialog.js";
import { button } from "./layout.js";

/**
 * Returns the button that deletes the object whose page this is, and then goes back to its list.
 * @param {string} target The object's API path.
 * @param {string} kind Such as "queue".
 * @param {() => string} consequence
 */
export function deleteButton(target, kind, consequence) {
  async function remove() {
    await send("DELETE", target);
    go(target.slice(0, target.indexOf("/")));
    return `The ${kind} was deleted.`;
  }
  return button("Delete", () => confirmDialog(`Delete ${kind}`, consequence(), remove), "danger");
}
