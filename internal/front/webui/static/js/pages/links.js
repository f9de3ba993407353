/** @import { ListSpec } from "../components/list.js" */
/** @import { Link, Upstream } from "../types.js" */
import { button, card, code, pageHeader, pairs } from "../components/layout.js";
import { shovelDialog, upstreamDialog } from "../components/link-forms.js";
import { linkTable } from "../components/link-status.js";
import { cardList, pageList } from "../components/list.js";
import { confirmRequest } from "../components/review.js";
import { vhostColumn } from "../components/table.js";
import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { fieldValue } from "../lib/format.js";
import { inChosenVhost } from "../lib/links.js";
import { vhostFilter } from "../lib/preferences.js";
import { may } from "../lib/session.js";

/** @param {AbortSignal} lifetime */
export function linksPage(lifetime) {
  /** @type {ListSpec<Link>} */
  const spec = {
    ...linkTable,
    source: { path: inChosenVhost("links") },
    empty: ["No links yet", "A shovel moves one queue's messages. An upstream and a policy federate many queues or exchanges."],
  };
  return [
    pageHeader("Links", "Shovels and federation links, which move messages within this broker and between brokers.",
      may("policymaker") && [button("Add a shovel", shovelDialog, "primary"), button("Add an upstream", upstreamDialog)]),
    pageList(lifetime, "Search links", spec),
    may("policymaker") && card("Federation upstreams", cardList(lifetime, upstreamList())),
  ];
}

/** @returns {ListSpec<Upstream>} */
function upstreamList() {
  const within = vhostFilter.get() ? [vhostFilter.get()] : [];
  return {
    source: { path: path("parameters", "federation-upstream", ...within), query: { hide_passwords: "true" } },
    key: (row) => [row.vhost, row.name],
    columns: [
      { title: "Name", sort: "name", cell: (row) => row.name },
      vhostColumn,
      { title: "URI", cell: ({ value }) => [value?.uri ?? ""].flat().map((uri) => h("div", { class: "roomy" }, code(fieldValue(uri)))) },
      { title: "Settings", cell: ({ value }) => pairs(Object.fromEntries(Object.entries(value ?? {}).filter(([key]) => key !== "uri"))) },
    ],
    actions: [{ label: "Delete", run: removeUpstream }],
    empty: ["No upstreams", "An upstream is a broker that federated queues and exchanges get messages from."],
  };
}

/** @param {Upstream} upstream */
function removeUpstream({ vhost, name }) {
  return confirmRequest("Delete upstream", `All links from “${name}” will stop.`,
    { method: "DELETE", target: path("parameters", "federation-upstream", vhost, name) }, () => "The upstream was deleted.");
}
