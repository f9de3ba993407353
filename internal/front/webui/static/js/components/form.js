// Fields and forms. A field is its element and a way to read it.

/** @import { Attributes, Content } from "../lib/dom.js" */
/** @import { NameKind } from "../lib/names.js" */
import { namesAt } from "../lib/broker.js";
import { h, uniqueId, update } from "../lib/dom.js";
import { errorText } from "../lib/format.js";
import { warningAbout } from "../lib/names.js";
import { vhostFilter } from "../lib/preferences.js";
import { banner } from "./notices.js";

/** @typedef {{element: HTMLElement}} Field */
/** @typedef {string | [value: string, label: string]} Choice */

/**
 * @template {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control
 * @param {string} label
 * @param {Control} control
 * @param {string} [hint]
 */
function field(label, control, hint) {
  control.id = uniqueId();
  const help = hint ? h("small", { id: uniqueId() }, hint) : undefined;
  if (help) control.setAttribute("aria-describedby", help.id);
  const element = h("div", { class: "field" }, h("label", { for: control.id }, label), control, help);
  return { element, control, value: () => control.value };
}

/**
 * @param {string} label
 * @param {Attributes} [attributes]
 * @param {string} [hint]
 */
export function textField(label, attributes = {}, hint) {
  return field(label, h("input", { autocomplete: "off", spellcheck: "false", ...attributes }), hint);
}

/**
 * Returns a text field that warns, while it is typed, of a name that cannot work or cannot be seen.
 * @param {string} label
 * @param {Attributes} [attributes]
 * @param {{hint?: string, kind?: NameKind}} [more]
 */
export function nameField(label, attributes = {}, { hint, kind = "name" } = {}) {
  const name = textField(label, { autocapitalize: "none", ...attributes }, hint);
  const warning = fieldWarning();
  name.control.after(warning);
  name.control.addEventListener("input", () => update(warning, warningAbout(name.value(), kind)));
  return name;
}

/** Returns the place for a remark that does not stop a form from being sent. */
export const fieldWarning = () => h("small", { class: "warning", "aria-live": "polite" });

/**
 * @param {string} label
 * @param {Attributes} [attributes]
 */
export function textAreaField(label, attributes = {}) {
  return field(label, h("textarea", { rows: 6, spellcheck: "false", ...attributes }));
}

/**
 * @param {string} label
 * @param {Choice[]} choices
 * @param {string} [chosen]
 * @param {string} [hint]
 */
export function selectField(label, choices, chosen, hint) {
  return field(label, h("select", {}, options(choices, chosen)), hint);
}

/**
 * @param {Choice[]} choices
 * @param {string} [chosen]
 */
export function options(choices, chosen) {
  return choices.map((choice) => {
    const [value, label] = typeof choice === "string" ? [choice, choice] : choice;
    return h("option", { value, selected: value === chosen }, label);
  });
}

/**
 * @param {string} label
 * @param {string} hint
 */
export function checkField(label, hint, checked = false) {
  const { element, control } = field(label, h("input", { type: "checkbox", checked }), hint);
  element.classList.add("check");
  return { element, value: () => control.checked };
}

/** Offers the vhosts that the user can see, starting at the one that lists are limited to. */
export async function vhostField() {
  const vhost = selectField("Virtual host", await namesAt("vhosts"), vhostFilter.get() || "/");
  vhost.control.required = true;
  return vhost;
}

export function durabilityField(durable = true) {
  const { element, value } = selectField("Durability", ["Durable", "Transient"], durable ? "Durable" : "Transient");
  return { element, value: () => value() === "Durable" };
}

/**
 * Sets fields side by side.
 * @param {...Field} fields
 */
export function fieldRow(...fields) {
  return { element: h("div", { class: "field-row" }, fields.map(({ element }) => element)) };
}

/**
 * @typedef {object} FormSpec
 * @property {Field[]} fields
 * @property {string} submit The button's label.
 * @property {() => Promise<void>} action If it throws, the form says why and keeps what was typed.
 * @property {boolean} [danger]
 */

/**
 * @param {FormSpec} spec
 * @param {Content} [otherButtons]
 */
export function form({ fields, submit, action, danger }, otherButtons) {
  const problem = h("div");
  const send = h("button", { class: `button primary ${danger ? "danger" : ""}` }, submit);

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (send.ariaDisabled) return;
    send.ariaDisabled = "true";
    update(problem);
    try {
      await action();
    } catch (error) {
      update(problem, banner("bad", errorText(error)));
      problem.scrollIntoView({ block: "nearest" });
    } finally {
      send.ariaDisabled = null;
    }
  }
  return h("form", { onsubmit }, fields.map(({ element }) => element), problem, h("footer", {}, otherButtons, send));
}
