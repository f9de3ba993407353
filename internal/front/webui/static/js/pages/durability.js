import { badge } from "../components/badges.js";
import { button, card, code, muted, pageHeader } from "../components/layout.js";
import { localList } from "../components/list.js";
import { banner, errorState, loadingState, toast } from "../components/notices.js";
import { vhostColumn } from "../components/table.js";
import { get } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { dateTime, milliseconds, plural } from "../lib/format.js";
import { exchangeLink, inChosenVhost, queueLink } from "../lib/links.js";
import { watch } from "../lib/live.js";

/**
 * @typedef {object} Finding
 * @property {string} id
 * @property {string} kind
 * @property {string} vhost
 * @property {"queue" | "exchange" | "policy" | "operator-policy"} object
 * @property {string} name
 * @property {string} problem
 * @property {string} remedy
 * @property {{user: string, connection?: string, connection_name?: string}[]} [clients]
 * @property {string} [last_seen] Only for traffic.
 */

/** @typedef {{findings: Finding[], unreachable_nodes: string[], window_seconds: number}} Report */

/** @type {import("../components/table.js").TableSpec<Finding>} */
const findingTable = {
  key: (row) => [row.id],
  columns: [
    { title: "Object", cell: (row) => [objectName(row), h("small", {}, badge(row.kind, "warn"))] },
    vhostColumn,
    { title: "Problem", cell: problem },
    { title: "Remedy", cell: (row) => (hasCommand(row) ? code(row.remedy) : row.remedy) },
  ],
  actions: [{ label: "Copy", when: (row) => hasCommand(row) && window.isSecureContext, run: copyRemedy }],
};

/** @param {AbortSignal} lifetime */
export function durabilityPage(lifetime) {
  const state = h("div", {}, loadingState());
  const verdict = h("span");
  const list = localList(findingTable, "No findings");
  const reload = watch(lifetime, {
    load: (signal) => /** @type {Promise<Report>} */ (get(inChosenVhost("durability"), signal)),
    show({ findings, unreachable_nodes: silent, window_seconds: seconds }) {
      update(state, silent.length > 0 && banner("bad", h("strong", {}, "The check is incomplete. "), `No answer from ${silent.join(", ")}.`));
      update(verdict, muted(`${plural(findings.length, "finding")} in the definitions and the last ${milliseconds(seconds * 1000)} of traffic`));
      list.show(findings);
    },
    fail: (error) => update(state, errorState(error)),
  });
  return [
    pageHeader("Durability", ["What a restart or a crash would lose. To gate a deploy on it, run ", code("stowmq ctl check_durability"), "."],
      button("Check again", reload)),
    state,
    card("Findings", list.parts, verdict),
  ];
}

/** @param {Finding} finding */
function objectName(finding) {
  if (finding.object === "queue") return queueLink(finding);
  return finding.object === "exchange" ? exchangeLink(finding) : finding.name;
}

/**
 * The other remedies are advice.
 * @param {Finding} finding
 */
function hasCommand({ remedy }) {
  return /^(stowmq ctl|printf) /.test(remedy);
}

/** @param {Finding} finding */
function problem({ id, problem: text, last_seen: seen, clients = [] }) {
  return [
    text,
    seen && h("small", {}, `Last seen ${dateTime(Date.parse(seen))}`),
    ...clients.map((client) => h("small", {}, [`User ${client.user}`, client.connection_name, client.connection].filter(Boolean).join(" · "))),
    h("small", {}, code(id)),
  ];
}

/** @param {Finding} finding */
async function copyRemedy({ remedy }) {
  await navigator.clipboard.writeText(remedy);
  toast("The command was copied.");
}
