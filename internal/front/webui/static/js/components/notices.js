// Toasts, banners, and what shows in place of data.

/** @import { Content } from "../lib/dom.js" */
import { h } from "../lib/dom.js";
import { errorText } from "../lib/format.js";
import { icon } from "./icons.js";

const toastMs = 6000;

/** The live region that holds the toasts. The shell places it. */
export const toasts = h("div", { class: "toasts", role: "status" });

/**
 * @param {string} text
 * @param {"good" | "bad"} [tone]
 */
export function toast(text, tone = "good") {
  const element = h("div", { class: `toast name ${tone}` }, text);
  toasts.append(element);
  window.setTimeout(() => element.remove(), toastMs);
}

/**
 * @param {"bad" | "warn"} tone
 * @param {...Content} content
 */
export function banner(tone, ...content) {
  return h("div", { class: `banner ${tone}`, role: "alert" }, icon("warning"), h("div", { class: "name" }, ...content));
}

/**
 * @param {string} title
 * @param {Content} [advice]
 */
export function emptyState(title, advice) {
  return h("div", { class: "state" }, h("strong", { class: "name" }, title), advice && h("p", { class: "name" }, advice));
}

export function loadingState() {
  return h("div", { class: "state", "aria-busy": "true" }, h("span", { class: "spinner" }), h("p", {}, "Loading…"));
}

/** @param {unknown} error */
export function errorState(error) {
  return banner("bad", h("strong", {}, "Could not load this. "), errorText(error));
}
