/** @import { ListSpec } from "../components/list.js" */
/** @import { Channel, Connection, SessionLink } from "../types.js" */
import { badge, badges, status } from "../components/badges.js";
import { detailPage } from "../components/detail.js";
import { button, card, columns, facts, padded, pageHeader, pairs } from "../components/layout.js";
import { cardList, pageList } from "../components/list.js";
import { confirmRequest } from "../components/review.js";
import { vhostColumn } from "../components/table.js";
import { figureColumn, rateColumn } from "../components/traffic.js";
import { path } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { bytes, bytesPerSecond, dateTime } from "../lib/format.js";
import { go, link } from "../lib/links.js";
import { vhostFilter } from "../lib/preferences.js";
import { currentUser, may } from "../lib/session.js";

/** @param {AbortSignal} lifetime */
export function connectionsPage(lifetime) {
  /** @type {ListSpec<Connection>} */
  const spec = {
    source: {
      path: vhostFilter.get() ? path("vhosts", vhostFilter.get(), "connections") : "connections",
      fields: [
        "name", "vhost", "user", "state", "ssl", "protocol", "channels", "recv_oct_details", "send_oct_details",
        "client_properties.connection_name",
      ],
      searchIn: (row) => [row.name, row.user, clientName(row)],
    },
    key: (row) => [row.name],
    columns: [
      { title: "Name", sort: "name", cell: (row) => [link(path("connections", row.name), clientName(row) || row.name), clientName(row) && h("small", {}, row.name)] },
      vhostColumn,
      { title: "User", sort: "user", cell: (row) => row.user },
      { title: "State", sort: "state", cell: (row) => badges(status(row.state), row.ssl && badge("TLS", "good"), hasSessions(row) && badge("AMQP 1.0", "info")) },
      figureColumn("Channels", "channels"),
      { title: "From client", numeric: true, sort: "recv_oct_details.rate", cell: (row) => bytesPerSecond(row.recv_oct_details?.rate) },
      { title: "To client", numeric: true, sort: "send_oct_details.rate", cell: (row) => bytesPerSecond(row.send_oct_details?.rate) },
    ],
    actions: [{ label: "Close", when: mayClose, run: close }],
    empty: ["No connections", "Clients appear here when they connect."],
  };
  return [pageHeader("Connections", "Clients that are connected now."), pageList(lifetime, "Search connections", spec)];
}

/**
 * @param {AbortSignal} lifetime
 * @param {string} name
 */
export function connectionPage(lifetime, name) {
  const target = path("connections", name);
  /** @type {ListSpec<Channel>} */
  const channels = {
    source: { path: `${target}/channels` },
    key: (row) => [row.number],
    columns: [
      { title: "Number", sort: "number", cell: (row) => row.number },
      { title: "Mode", cell: (row) => badges(row.confirm && badge("confirms", "good"), row.transactional && badge("transactions", "info")) },
      figureColumn("Consumers", "consumer_count"),
      figureColumn("Prefetch", "prefetch_count"),
      figureColumn("Unacked", "messages_unacknowledged"),
      rateColumn("Publish", "publish"),
      rateColumn("Deliver", "deliver_get"),
    ],
    empty: ["No channels are open"],
  };

  return detailPage(lifetime, target, `Connection “${name}”`, (/** @type {Connection} */ first) => {
    const summary = h("span");
    const details = h("dl", { class: "facts padded" });
    return {
      content: [
        pageHeader(clientName(first) || name, summary, mayClose(first) && button("Close", () => close(first), "danger")),
        columns(card("Details", details), card("Client properties", padded(pairs(first.client_properties)))),
        ...hasSessions(first)
          ? [card("Sessions", cardList(lifetime, sessionsOf(channels))), card("Links", cardList(lifetime, linksOf(target)))]
          : [card("Channels", cardList(lifetime, channels))],
      ],
      show(connection) {
        update(summary, status(connection.state));
        update(details, facts([
          ["User", connection.user],
          ["Virtual host", connection.vhost],
          ["Node", connection.node],
          ["Protocol", connection.ssl ? `${connection.protocol} over TLS` : connection.protocol],
          ...hasSessions(connection) ? [/** @type {[string, string]} */ (["Container", connection.container_id ?? ""])] : [],
          ["Connected", dateTime(connection.connected_at)],
          ["Heartbeat", connection.timeout ? `${connection.timeout} s` : "Off"],
          ["Largest frame", bytes(connection.frame_max)],
          ["From client", bytesPerSecond(connection.recv_oct_details?.rate)],
          ["To client", bytesPerSecond(connection.send_oct_details?.rate)],
        ]));
      },
    };
  });
}

/** @param {Connection} connection */
function hasSessions({ protocol }) {
  return protocol === "AMQP 1-0";
}

/**
 * The API shows a session as a channel, but credit takes the place of modes and prefetch.
 * @param {ListSpec<Channel>} channels
 * @returns {ListSpec<Channel>}
 */
function sessionsOf(channels) {
  return { ...channels, columns: channels.columns.filter(({ title }) => title !== "Mode" && title !== "Prefetch"), empty: ["No sessions are open"] };
}

/**
 * @param {string} connection Its path.
 * @returns {ListSpec<SessionLink>}
 */
function linksOf(connection) {
  return {
    source: { path: `${connection}/amqp10-links` },
    key: (row) => [row.channel_number, row.handle],
    columns: [
      {
        title: "Address", sort: "address",
        cell: (row) => [row.address ?? "Named by each message", h("small", {}, row.link_name),
          ...(row.filter ?? []).map(({ name, value }) => h("small", {}, `${name}: ${value}`))],
      },
      { title: "Client", sort: "role", cell: (row) => (row.role === "sender" ? "Sends" : "Receives") },
      figureColumn("Session", "channel_number"),
      figureColumn("Credit", "credit"),
      figureColumn("Unsettled", "unsettled"),
      figureColumn("Delivery count", "delivery_count"),
    ],
    empty: ["No links are attached"],
  };
}

/**
 * Returns the name that the client gave its connection, or "".
 * @param {Connection} connection
 */
function clientName({ client_properties: properties }) {
  return typeof properties?.connection_name === "string" ? properties.connection_name : "";
}

/** @param {Connection} connection */
function mayClose({ user }) {
  return may("administrator") || user === currentUser().name;
}

/** @param {Connection} connection */
function close({ name }) {
  const summary = `“${name}” will be closed. Its unacked messages go back to their queues.`;
  return confirmRequest("Close connection", summary, { method: "DELETE", target: path("connections", name) }, () => {
    go("connections");
    return "The connection was closed.";
  });
}
