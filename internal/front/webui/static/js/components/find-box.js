// The one box in which a message is looked for, from any page.

import { h } from "../lib/dom.js";
import { go } from "../lib/links.js";
import { refreshAll } from "../lib/live.js";
import { icon } from "./icons.js";

export const findPath = "find";

export const findInput = h("input", {
  type: "text", required: true, placeholder: "Find a message by id", "aria-label": "Find a message by id", enterkeyhint: "search",
  autocomplete: "off", autocapitalize: "off", spellcheck: "false",
});

/** The shell places it. */
export const findBox = h("form", {
  class: "search find-box", role: "search",
  onsubmit(event) {
    event.preventDefault();
    const before = location.hash;
    go(`${findPath}?${new URLSearchParams({ id: findInput.value })}`);
    if (location.hash === before) refreshAll();
  },
}, icon("search"), findInput);
