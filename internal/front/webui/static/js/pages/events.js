import { badge } from "../components/badges.js";
import { selectField } from "../components/form.js";
import { button, muted, pageHeader, pairs } from "../components/layout.js";
import { searchBox } from "../components/list.js";
import { banner, emptyState, errorState, loadingState } from "../components/notices.js";
import { table } from "../components/table.js";
import { get } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count, dateTime } from "../lib/format.js";
import { toJson } from "../lib/json.js";
import { addressQuery, setAddressQuery } from "../lib/links.js";
import { watch } from "../lib/live.js";
import { vhostFilter } from "../lib/preferences.js";

/**
 * @typedef {object} BrokerEvent
 * @property {string} time
 * @property {string} node
 * @property {string} event
 * @property {string} via
 * @property {string} [by]
 * @property {string} [from]
 * @property {string} [why]
 * @property {string} [vhost]
 * @property {string} [name]
 * @property {number} [messages]
 * @property {boolean} [may_be_more]
 * @property {Record<string, unknown>} [details]
 */

/** @typedef {{events: BrokerEvent[], more: boolean, unreachable_nodes: string[], faults: string[]}} Events */

const pageRows = 50;

/** @type {[leadingWords: string, label: string][]} */
const kinds = [
  ["", "All"], ["queue", "Queues"], ["exchange", "Exchanges"], ["binding", "Bindings"], ["policy", "Policies"], ["parameter", "Parameters"],
  ["vhost", "Virtual hosts"], ["user", "Users"], ["permission", "Permissions"], ["user.authentication", "Refused logins"],
  ["definitions", "Definitions"], ["backup", "Backups"], ["node", "Nodes"], ["maintenance", "Drains"],
];

const troubles = /\.(failure|refused|lost|omitted|replaced)$/;

/** @type {import("../components/table.js").TableSpec<BrokerEvent>} */
const eventTable = {
  key: (row) => [row.node, row.time],
  columns: [
    { title: "Event", cell: (row) => [h("strong", {}, row.event), h("small", {}, dateTime(Date.parse(row.time))), h("small", {}, `on ${row.node}`)] },
    { title: "Object", cell: (row) => [row.name, row.vhost && h("small", {}, `in ${row.vhost}`)] },
    { title: "Messages", numeric: true, cell: messages },
    { title: "By", cell: (row) => [row.by, " ", badge(row.via, troubles.test(row.event) ? "warn" : "plain"), h("small", {}, row.from), h("small", {}, row.why)] },
    { title: "Details", cell: ({ details }) => details && pairs(withoutEmpty(details)) },
  ],
};

/** @param {BrokerEvent} row */
function messages({ messages: counted, may_be_more: mayBeMore }) {
  if (counted === undefined) return undefined;
  if (!mayBeMore) return count(counted);
  return counted ? `at least ${count(counted)}` : "unknown";
}

/** @param {Record<string, unknown>} details */
function withoutEmpty(details) {
  return Object.fromEntries(Object.entries(details).filter(([, value]) => !["{}", "[]"].includes(toJson(value))));
}

/**
 * Its filters and its place live in the address, so Back and reload keep them.
 * @param {AbortSignal} lifetime
 */
export function eventsPage(lifetime) {
  const saved = addressQuery();
  const query = { text: saved.get("text") ?? "", event: saved.get("event") ?? "", before: saved.get("before") ?? "" };
  const state = h("div", { class: "stack" });
  const placeholder = h("div", {}, loadingState());
  const grid = table(eventTable);
  const steps = h("nav", { class: "pager", "aria-label": "Pages", hidden: true });
  const kind = selectField("Show", kinds, query.event);
  kind.control.addEventListener("change", () => change({ event: kind.value(), before: "" }));

  const reload = watch(lifetime, {
    load(signal) {
      const params = new URLSearchParams({ ...query, vhost: vhostFilter.get(), limit: String(pageRows) });
      return /** @type {Promise<Events>} */ (get(`stowmq/events?${params}`, signal));
    },
    show({ events, more, unreachable_nodes: silent, faults }) {
      const gaps = [...silent.map((node) => `No answer from ${node}.`), ...faults];
      update(state, gaps.length > 0 && banner("bad", h("strong", {}, "The list is incomplete. "), gaps.join(" ")));
      update(placeholder, events.length === 0 && emptyState(query.text ? `Nothing matches “${query.text}”` : "No events"));
      grid.show(events);
      oldest = events.at(-1)?.time ?? "";
      steps.hidden = !more && !query.before;
      update(steps, muted(query.before ? `Before ${dateTime(Date.parse(query.before))}` : `The latest ${count(events.length)}`),
        h("div", { class: "actions" }, query.before !== "" && newest, more && older));
    },
    fail: (error) => update(placeholder, errorState(error)),
  });

  let oldest = "";
  const newest = button("Newest", () => change({ before: "" }), "small");
  const older = button("Older", () => change({ before: oldest }), "small");

  /** @param {Partial<typeof query>} changed */
  function change(changed) {
    Object.assign(query, changed);
    setAddressQuery(query);
    void reload();
  }

  return [
    pageHeader("Events", "Who did what, on all nodes. The oldest make room for new ones."),
    state,
    h("section", { class: "card events" },
      h("header", {}, searchBox(lifetime, "Search events", query.text, (text) => change({ text, before: "" })), kind.element),
      placeholder, grid.element, steps),
  ];
}
