// Builds elements. A string always becomes a text node, so names and payloads are never parsed as markup.

/** @typedef {Node | string | number | bigint | false | null | undefined} Child */
/** @typedef {Child | Child[]} Content */
/** @typedef {Record<string, string | number | bigint | boolean | undefined | ((event: Event) => void)>} Attributes */

/**
 * Returns an HTML element. A function under `onNAME` listens to the event NAME.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Content} content
 */
export function h(tag, attributes = {}, ...content) {
  return fill(document.createElement(tag), attributes, content);
}

/**
 * Is to SVG what `h` is to HTML.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Content} content
 */
export function svg(tag, attributes, ...content) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, content);
}

/**
 * Sets an element's content. Children that have not changed stay in place, with their focus, selection and listeners.
 * @param {Element} parent
 * @param {...Content} content
 */
export function update(parent, ...content) {
  const fresh = nodes(content);
  const stale = [...parent.childNodes];
  fresh.forEach((node, i) => {
    const old = stale[i];
    if (!old) parent.append(node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  for (const node of stale.slice(fresh.length)) node.remove();
}

/**
 * Runs a change that may move the focused element, or replace a focused link with its like, and gives the focus back.
 * @param {Element} within
 * @param {() => void} change
 */
export function keepingFocus(within, change) {
  const focused = document.activeElement;
  const inside = within.contains(focused);
  change();
  if (!inside || !(focused instanceof HTMLElement) || focused === document.activeElement) return;
  const heir = focused.isConnected ? focused : [...within.querySelectorAll("a")].find((a) => a.isEqualNode(focused));
  heir?.focus({ preventScroll: true });
}

let lastId = 0;

/** Returns an id that no other element has. */
export function uniqueId() {
  return `id${++lastId}`;
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Content[]} content
 */
function fill(element, attributes, content) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const node of nodes(content)) element.append(node);
  return element;
}

/** @param {Content[]} content */
function nodes(content) {
  return content
    .flat()
    .filter((child) => child !== false && child !== null && child !== undefined)
    .map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}
