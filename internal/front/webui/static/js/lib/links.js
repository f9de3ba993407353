// Addresses of pages and of the objects behind them.

/** @import { Named } from "../types.js" */
import { path } from "./api.js";
import { h } from "./dom.js";
import { nameClasses } from "./names.js";
import { vhostFilter } from "./preferences.js";

/** The default exchange's name is empty, so paths call it this. */
export const defaultExchange = "amq.default";

/** @param {Named} queue */
export const queuePath = ({ vhost, name }) => path("queues", vhost, name);

/** @param {Named} exchange */
export const exchangePath = ({ vhost, name }) => path("exchanges", vhost, name || defaultExchange);

/**
 * Returns the API path of a collection, within the chosen vhost if there is one.
 * @param {string} collection
 */
export function inChosenVhost(collection) {
  return vhostFilter.get() ? path(collection, vhostFilter.get()) : collection;
}

/**
 * Returns a link to a page. An object's page has the same path as the object has in the API.
 * @param {string} target
 * @param {string} text
 */
export const link = (target, text) => h("a", { class: nameClasses(text), href: `#/${target}` }, text);

/** @param {Named} queue */
export const queueLink = (queue) => link(queuePath(queue), queue.name);

/** @param {Named} exchange */
export const exchangeLink = (exchange) => link(exchangePath(exchange), exchange.name || "(AMQP default)");

/** @param {string} target */
export function go(target) {
  location.hash = `#/${target}`;
}

/** Returns the address bar's path and query, both still encoded. */
export function currentAddress() {
  const [target = "", query = ""] = location.hash.replace(/^#\/?/, "").split("?");
  return { target, query };
}

/** Returns what the page has kept in its address. */
export const addressQuery = () => new URLSearchParams(currentAddress().query);

/**
 * Keeps a page's search or place in its address, for Back and reload. The page stays as it is.
 * @param {Record<string, string>} values Empty ones are left out.
 */
export function setAddressQuery(values) {
  const query = String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));
  history.replaceState(null, "", `#/${currentAddress().target}${query && `?${query}`}`);
}
