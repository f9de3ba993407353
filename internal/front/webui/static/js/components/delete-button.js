import { go } from "../lib/links.js";
import { button } from "./layout.js";
import { confirmRequest } from "./review.js";

/**
 * Returns the button that deletes the object whose page this is, and then goes back to its list.
 * @param {string} target The object's API path.
 * @param {string} kind Such as "queue".
 * @param {string} name
 */
export function deleteButton(target, kind, name) {
  function leave() {
    go(target.slice(0, target.indexOf("/")));
    return `The ${kind} was deleted.`;
  }
  return button("Delete", () => confirmRequest(`Delete ${kind}`, `“${name}” will be deleted for good.`, { method: "DELETE", target }, leave), "danger");
}
