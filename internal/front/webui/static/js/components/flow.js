// Draws where an exchange's messages go, following bindings through other exchanges.
// The drawing is nested lists that CSS joins with lines, so it works with a keyboard and a screen reader.

/** @import { Page } from "../lib/paging.js" */
/** @import { Binding, Exchange, Named } from "../types.js" */
import { get } from "../lib/api.js";
import { h, keepingFocus, update } from "../lib/dom.js";
import { fieldValue, plural } from "../lib/format.js";
import { exchangePath } from "../lib/links.js";
import { watch } from "../lib/live.js";
import { nameClasses } from "../lib/names.js";
import { fetchPage } from "../lib/paging.js";
import { destinationOf } from "./bindings.js";
import { icon } from "./icons.js";
import { code, muted } from "./layout.js";
import { errorState, loadingState } from "./notices.js";

export const delayedType = "x-delayed-message";

// Limits that keep the drawing legible and its requests few. The list below it has every binding.
const mostExchanges = 6;
const mostBindings = 12;

/** @typedef {{type: string, routing: string, alternate: string | undefined, lacksAlternate: boolean, bindings: Page<Binding>}} Routes */

/**
 * @param {AbortSignal} lifetime
 * @param {Named} root
 */
export function flowDiagram(lifetime, root) {
  const element = h("div", { class: "flow" }, loadingState());
  watch(lifetime, {
    load: (signal) => explore(root, signal),
    show: (found) => keepingFocus(element, () => update(element, exchangeBranch(root, found))),
    fail: (error) => update(element, errorState(error)),
  });
  return element;
}

/**
 * Loads the routes of an exchange and of the nearest ones that it feeds.
 * @param {Named} root
 * @param {AbortSignal} signal
 */
async function explore({ vhost, name: rootName }, signal) {
  /** @type {Map<string, Routes>} */
  const found = new Map();
  const reached = new Set([rootName]);
  for (const name of reached) {
    const loading = loadRoutes({ vhost, name }, signal);
    // An exchange further on may have just gone or be off limits. It is then drawn without its routes.
    const routes = await (name === rootName ? loading : loading.catch(() => undefined));
    if (!routes) continue;
    found.set(name, routes);
    const onward = routes.bindings.items.filter((row) => row.destination_type === "exchange").map((row) => row.destination);
    if (routes.alternate && !routes.lacksAlternate) onward.push(routes.alternate);
    for (const next of onward) if (reached.size < mostExchanges) reached.add(next);
  }
  return found;
}

/**
 * @param {Named} named
 * @param {AbortSignal} signal
 * @returns {Promise<Routes>}
 */
async function loadRoutes(named, signal) {
  const query = { page: 1, size: mostBindings, search: "", sort: "destination", reverse: false };
  /** @type {[Exchange, Page<Binding>]} */
  const [exchange, bindings] = await Promise.all([
    /** @type {Promise<Exchange>} */ (get(exchangePath(named), signal)),
    /** @type {Promise<Page<Binding>>} */ (fetchPage({ path: `${exchangePath(named)}/bindings/source` }, query, signal)),
  ]);
  const alternate = exchange.arguments?.["alternate-exchange"] ?? exchange.effective_policy_definition?.["alternate-exchange"];
  const routing = exchange.type === delayedType ? String(exchange.arguments?.["x-delayed-type"]) : exchange.type;
  const lacksAlternate = Boolean(exchange.missing_exchanges);
  return { type: exchange.type, routing, alternate: typeof alternate === "string" ? alternate : undefined, lacksAlternate, bindings };
}

/**
 * @param {Named} exchange
 * @param {Map<string, Routes>} undrawn Each exchange is taken out as it is drawn, which ends cycles.
 * @returns {HTMLElement}
 */
function exchangeBranch({ vhost, name }, undrawn) {
  const routes = undrawn.get(name);
  undrawn.delete(name);
  const node = h("div", { class: "node exchange" },
    destinationOf({ vhost, destination: name, destination_type: "exchange" }), h("small", {}, routes?.type ?? "exchange"));
  if (!routes) return node;

  const { items, filtered_count: total } = routes.bindings;
  const edges = byDestination(items).map(({ first, all }) =>
    edge(all.map((binding) => condition(routes.routing, binding)), first.destination_type === "queue"
      ? h("div", { class: "node" }, destinationOf(first), h("small", {}, "queue"))
      : exchangeBranch({ vhost, name: first.destination }, undrawn)));
  if (total > items.length) edges.push(edge([], ending(`and ${plural(total - items.length, "more binding")}`)));
  if (routes.alternate !== undefined) {
    const target = routes.lacksAlternate ? missingExchange(routes.alternate) : exchangeBranch({ vhost, name: routes.alternate }, undrawn);
    edges.push(edge([muted("if unrouted")], target, "fallback"));
  }
  if (edges.length === 0) edges.push(edge([], ending("No bindings: messages are dropped or returned"), "fallback"));
  return h("div", { class: "branch" }, node, h("ul", {}, edges));
}

/** @param {string} name */
function missingExchange(name) {
  return h("div", { class: "node missing" },
    h("span", { class: "with-icon" }, icon("warning"), h("span", { class: nameClasses(name) }, name)),
    h("small", {}, "does not exist: messages are dropped or returned"));
}

/** @param {Binding[]} bindings */
function byDestination(bindings) {
  /** @type {Map<string, {first: Binding, all: Binding[]}>} */
  const groups = new Map();
  for (const binding of bindings) {
    const id = `${binding.destination_type} ${binding.destination}`;
    const group = groups.get(id) ?? { first: binding, all: [] };
    group.all.push(binding);
    groups.set(id, group);
  }
  return [...groups.values()];
}

/**
 * Says which messages take a binding.
 * @param {string} type The type that the source exchange routes by.
 * @param {Binding} binding
 */
function condition(type, binding) {
  if (type === "fanout" || type === "x-recent-history") return muted("every message");
  if (type === "x-consistent-hash") return muted(`weight ${binding.routing_key}`);
  const headers = Object.entries(binding.arguments).map(([key, value]) => `${key}=${fieldValue(value)}`);
  if (type === "headers") return headers.length ? code(headers.join(" ")) : muted("every message");
  return binding.routing_key ? code(binding.routing_key) : muted("empty key");
}

/**
 * @param {HTMLElement[]} labels
 * @param {HTMLElement} target
 * @param {string} [look]
 */
function edge(labels, target, look) {
  return h("li", { class: look }, h("div", { class: "edge" }, h("div", {}, labels)), target);
}

/** @param {string} text */
function ending(text) {
  return h("div", { class: "node ending" }, text);
}
