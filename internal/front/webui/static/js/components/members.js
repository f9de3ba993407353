// Where in a cluster a queue is.

/** @import { Member, Queue } from "../types.js" */
/** @import { Column, TableSpec } from "./table.js" */
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { badge, badges, status } from "./badges.js";
import { figureColumn } from "./traffic.js";

/** The fields that `nodeColumn` reads, for lists to fetch. */
export const nodeFields = ["state", "members", "online", "lag"];

/** @type {Column<Queue>} */
export const nodeColumn = {
  title: "Node",
  sort: "node",
  cell({ node, state, members = [], online = [], lag }) {
    return badges(
      state === "running" ? h("span", {}, node) : status(state),
      members.length > 1 &&
        badge(`${online.length}/${members.length}`, online.length < members.length ? "warn" : "good", `Members: ${members.join(", ")}. Online: ${online.join(", ")}`),
      Boolean(lag) && badge(`lag ${count(lag)}`, "plain", "Log entries that the slowest member lacks"),
    );
  },
};

/** @type {TableSpec<Member>} */
export const memberTable = {
  key: (row) => [row.node],
  columns: [
    { title: "Node", cell: (row) => row.node },
    { title: "Role", cell: (row) => status(row.state.replace("_", " ")) },
    figureColumn("Lag in log entries", "lag"),
  ],
};
