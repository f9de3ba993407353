// What a shovel or a federation link is doing, and the buttons that restart and delete one.

/** @import { Link, LinkEnd } from "../types.js" */
/** @import { TableSpec } from "./table.js" */
import { path, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, dateTime, missing } from "../lib/format.js";
import { exchangeLink, queueLink } from "../lib/links.js";
import { may } from "../lib/session.js";
import { badge, status } from "./badges.js";
import { confirmDialog, formDialog } from "./dialog.js";
import { muted } from "./layout.js";
import { confirmRequest } from "./review.js";

/** @type {TableSpec<Link>} */
export const linkTable = {
  key: (row) => [row.kind, row.vhost, row.name],
  columns: [
    { title: "Name", sort: "name", cell: nameOf },
    { title: "State", sort: "state", cell: stateOf },
    { title: "From", cell: (row) => endOf(row.source) },
    { title: "To", cell: (row) => endOf(row.destination) },
    { title: "Waiting", sort: "backlog", numeric: true, cell: waitingOf },
    { title: "Moved", sort: "forwarded", numeric: true, cell: (row) => [count(row.forwarded), row.remaining !== undefined && note(`${count(row.remaining)} to go`)] },
  ],
  actions: [
    { label: "Restart", run: restart, when: (row) => row.state !== "stopped" && may("monitoring") },
    { label: "Start", run: start, when: (row) => row.state === "stopped" && may("monitoring") && may("policymaker") },
    { label: "Delete", run: remove, when: (row) => row.kind === "shovel" && !row.protected },
  ],
};

/** @param {string} text */
const note = (text) => h("small", {}, text);

/** @param {Link} link */
const titleOf = (link) => (link.kind === "shovel" ? link.name : (link.destination.queue ?? link.destination.exchange ?? link.name));

/** @param {Link} link */
function nameOf(link) {
  const kind = link.kind === "shovel" ? "Shovel" : `Federated from ${link.upstream} by the policy ${link.policy}`;
  return [
    titleOf(link),
    link.protected && h("span", {}, " ", badge("protected", "info", "Other software manages this shovel")),
    note(`${kind}, in ${link.vhost}`),
  ];
}

/** @param {Link} link */
function stateOf({ state, reason, held_up_by: obstacle, node, since }) {
  const where = node && `On ${node} since ${dateTime(since)}`;
  const why = reason ?? obstacle;
  return h("div", { class: "roomy", title: where }, status(obstacle ? "held up" : state), why && note(why));
}

/** @param {Link} link */
function waitingOf({ backlog, pending = 0, unconfirmed = 0 }) {
  return count(backlog === undefined ? undefined : backlog + pending + unconfirmed);
}

/** @param {LinkEnd} end */
function endOf({ uri, address, queue, exchange, routing_key: key }) {
  if (!uri) return muted(missing);
  const local = /^amqps?:\/\/(?:\/(.*))?$/.exec(uri);
  const vhost = local && vhostIn(local[1]);
  let target;
  if (address !== undefined) target = address;
  else if (queue !== undefined) target = vhost ? queueLink({ vhost, name: queue }) : queue;
  else if (exchange !== undefined) target = vhost ? exchangeLink({ vhost, name: exchange }) : exchange || "(AMQP default)";
  else target = muted("Each message's own exchange");
  const what = [address !== undefined && "AMQP 1.0", exchange !== undefined && "exchange", key !== undefined && `key ${key}`, vhost ? `in ${vhost}` : uri];
  return h("div", { class: "roomy" }, target, note(what.filter(Boolean).join(", ")));
}

/** @param {string} [encoded] The path of a URI, without its slash. */
function vhostIn(encoded) {
  try {
    return decodeURIComponent(encoded || "/");
  } catch {
    return undefined; // its bytes are not UTF-8, so no vhost has that name
  }
}

/** @param {Link} link */
function restartPath({ kind, vhost, name, id = "", node = "none" }) {
  return kind === "shovel" ? path("shovels", "vhost", vhost, name, "restart") : path("federation-links", "vhost", vhost, id, node, "restart");
}

/** @param {Link} link */
function restart(link) {
  const loss = link.kind === "shovel" && link.source.exchange !== undefined ? " What is published to its exchange meanwhile, or waits for it now, will be missed." : "";
  const recount = link.remaining === undefined ? "" : " It will count the messages to move anew.";
  confirmDialog("Restart link", `“${titleOf(link)}” will close its connections and make new ones.${loss}${recount}`, async () => {
    await send("DELETE", restartPath(link));
    return "The link is restarting.";
  });
}

/** @param {Link} link */
function start(link) {
  const subject = link.kind === "shovel" ? `“${link.name}”` : `Every link of the upstream “${link.upstream}”`;
  const warning = `${subject} will begin to move messages, with your rights. If it was copied from another broker, make sure that it no longer runs there.`;
  formDialog("Start link?", {
    fields: [{ element: h("p", { class: "name" }, warning) }],
    submit: "Start link",
    async action() {
      await send("DELETE", restartPath(link));
      return "The link is starting.";
    },
  });
}

/** @param {Link} link */
function remove({ vhost, name, source }) {
  const rest = source.exchange === undefined ? " Messages that it has not moved stay at the source." : "";
  const target = may("monitoring") ? path("shovels", "vhost", vhost, name) : path("parameters", "shovel", vhost, name);
  return confirmRequest("Delete shovel", `“${name}” will stop for good.${rest}`, { method: "DELETE", target }, () => "The shovel was deleted.");
}
