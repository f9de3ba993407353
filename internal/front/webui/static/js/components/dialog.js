// Modal forms and confirmations. The browser's dialog element holds the focus, closes on Escape and hands focus back.

/** @import { FormSpec } from "./form.js" */
import { h, uniqueId } from "../lib/dom.js";
import { errorText } from "../lib/format.js";
import { refreshAll } from "../lib/live.js";
import { form } from "./form.js";
import { button } from "./layout.js";
import { toast } from "./notices.js";

/** @type {Element | null} The dialog, if any, in which the latest run of clicks began. */
let clickedIn = null;

// If the first half of a double click opens or closes a dialog, the second would press whatever has come under the pointer.
document.addEventListener("click", (event) => {
  const within = event.target instanceof Element ? event.target.closest("dialog") : null;
  if (event.detail <= 1) clickedIn = within;
  if (within === clickedIn) return;
  event.preventDefault();
  event.stopPropagation();
}, { capture: true });

/**
 * Opens a form that stays until it is cancelled or its opener closes it.
 * @param {string} title
 * @param {FormSpec} spec
 */
export function openDialog(title, spec) {
  const id = uniqueId();
  // In a question without fields Cancel has the focus, so a stray Enter does no harm.
  const cancel = button("Cancel", () => dialog.close());
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": id, onclose: () => dialog.remove() }, h("h2", { id }, title), form(spec, cancel));
  cancel.autofocus = !dialog.querySelector(".field");
  document.body.append(dialog);
  dialog.showModal();
  if (cancel.autofocus) dialog.scrollTop = 0;
  return dialog;
}

/**
 * Opens a form. When its action returns a text the dialog closes, a toast shows the text, and the page refreshes.
 * An action that returns none has done nothing, and the form stays.
 * @param {string} title
 * @param {Omit<FormSpec, "action"> & {action: () => Promise<string | undefined>}} spec
 */
export function formDialog(title, spec) {
  async function action() {
    const result = await spec.action().catch((/** @type {unknown} */ error) => {
      if (!dialog.open) toast(errorText(error), "bad"); // closed while waiting, so nobody would see the form's error
      throw error;
    });
    if (result === undefined) return;
    toast(result);
    dialog.close();
    refreshAll();
  }
  const dialog = openDialog(title, { ...spec, action });
  return dialog;
}

/**
 * Asks before doing something that cannot be undone, and of which the broker has no preview.
 * @param {string} verb Such as "Delete queue".
 * @param {string} consequence
 * @param {() => Promise<string>} action
 */
export function confirmDialog(verb, consequence, action) {
  const fields = [{ element: h("p", { class: "name" }, consequence) }];
  formDialog(`${verb}?`, { fields, submit: verb, danger: true, action });
}
