// Every page. A section here gets its place in the sidebar and its addresses.

/** @import { IconName } from "./components/icons.js" */
/** @import { Content } from "./lib/dom.js" */
/** @import { Tag } from "./types.js" */
import { findPath } from "./components/find-box.js";
import { backupPage } from "./pages/backup.js";
import { bindingsPage } from "./pages/bindings.js";
import { browsePage } from "./pages/browse.js";
import { connectionPage, connectionsPage } from "./pages/connections.js";
import { consumersPage } from "./pages/consumers.js";
import { definitionsPage } from "./pages/definitions.js";
import { durabilityPage } from "./pages/durability.js";
import { eventsPage } from "./pages/events.js";
import { exchangePage } from "./pages/exchange.js";
import { exchangesPage } from "./pages/exchanges.js";
import { findPage } from "./pages/find.js";
import { linksPage } from "./pages/links.js";
import { nodesPage } from "./pages/nodes.js";
import { overviewPage } from "./pages/overview.js";
import { operatorPoliciesPage, policiesPage } from "./pages/policies.js";
import { operatorPolicyPage, policyPage } from "./pages/policy.js";
import { queuePage } from "./pages/queue.js";
import { queuesPage } from "./pages/queues.js";
import { userPage, usersPage } from "./pages/users.js";
import { vhostPage, vhostsPage } from "./pages/vhosts.js";

/**
 * A page gets a signal that fires when the user leaves it, then the names in its address.
 * @typedef {(lifetime: AbortSignal, ...names: string[]) => Content} Page
 */

/**
 * @typedef {object} Section
 * @property {string} path The first part of its addresses.
 * @property {string} title
 * @property {IconName} icon
 * @property {Record<number, Page>} pages By how many names follow the path: #/queues has 0, #/queues/VHOST/NAME has 2.
 * @property {Tag | Tag[]} [needs] Of several, one is enough.
 * @property {boolean} [byVhost] Whether the vhost filter applies to its list.
 */

/** @type {Record<string, Section[]>} By sidebar heading. */
export const groups = {
  Monitor: [
    { path: "", title: "Overview", icon: "overview", pages: { 0: overviewPage } },
    { path: findPath, title: "Find a message", icon: "search", byVhost: true, pages: { 0: findPage } },
    { path: "nodes", title: "Nodes", icon: "node", needs: "monitoring", pages: { 0: nodesPage } },
    { path: "connections", title: "Connections", icon: "connection", byVhost: true, pages: { 0: connectionsPage, 1: connectionPage } },
    { path: "consumers", title: "Consumers", icon: "consumer", byVhost: true, pages: { 0: consumersPage } },
    { path: "durability", title: "Durability", icon: "shield", byVhost: true, pages: { 0: durabilityPage } },
    { path: "events", title: "Events", icon: "clock", needs: "administrator", byVhost: true, pages: { 0: eventsPage } },
  ],
  Route: [
    { path: "queues", title: "Queues", icon: "queue", byVhost: true, pages: { 0: queuesPage, 2: queuePage, 3: browsePage } },
    { path: "exchanges", title: "Exchanges", icon: "exchange", byVhost: true, pages: { 0: exchangesPage, 2: exchangePage } },
    { path: "bindings", title: "Bindings", icon: "binding", byVhost: true, pages: { 0: bindingsPage } },
    { path: "links", title: "Links", icon: "link", needs: ["monitoring", "policymaker"], byVhost: true, pages: { 0: linksPage } },
  ],
  Manage: [
    { path: "users", title: "Users", icon: "user", needs: "administrator", pages: { 0: usersPage, 1: userPage } },
    { path: "vhosts", title: "Virtual hosts", icon: "vhost", needs: "administrator", pages: { 0: vhostsPage, 1: vhostPage } },
    { path: "policies", title: "Policies", icon: "policy", needs: "policymaker", byVhost: true, pages: { 0: policiesPage, 2: policyPage } },
    { path: "operator-policies", title: "Operator policies", icon: "shield", needs: "administrator", byVhost: true, pages: { 0: operatorPoliciesPage, 2: operatorPolicyPage } },
    { path: "definitions", title: "Definitions", icon: "file", needs: "administrator", pages: { 0: definitionsPage } },
    { path: "backup", title: "Backup", icon: "archive", needs: "administrator", pages: { 0: backupPage } },
  ],
};

/**
 * Finds the page for an address.
 * @param {string} target
 */
export function resolve(target) {
  const [path, ...encoded] = target.split("/");
  const section = Object.values(groups).flat().find((candidate) => candidate.path === path);
  const page = section?.pages[encoded.length];
  try {
    return section && page && { section, page, names: encoded.map(decodeURIComponent) };
  } catch {
    return undefined; // a stray % in the address
  }
}
