/** @import { ListSpec } from "../components/list.js" */
/** @import { Preset } from "../components/table-field.js" */
/** @import { Policy } from "../types.js" */
import { formDialog } from "../components/dialog.js";
import { fieldRow, nameField, selectField, textField, vhostField } from "../components/form.js";
import { button, code, pageHeader } from "../components/layout.js";
import { pageList } from "../components/list.js";
import { confirmRequest, saveReviewed } from "../components/review.js";
import { settingPairs } from "../components/settings.js";
import { maxAge } from "../components/stream.js";
import { alternateExchange, queueSettings, tableField } from "../components/table-field.js";
import { vhostColumn } from "../components/table.js";
import { figureColumn } from "../components/traffic.js";
import { path } from "../lib/api.js";
import { parseNumber } from "../lib/json.js";
import { inChosenVhost, link } from "../lib/links.js";

/** @typedef {{collection: string, title: string, summary: string, add: string, targets: string[], presets: Preset[]}} PolicyKind */

const queueTargets = ["queues", "classic_queues", "quorum_queues", "streams"];

/** @type {Preset[]} A policy may have one of these. */
const federationSettings = [
  ["Federation upstream", "federation-upstream", "String"],
  ["Upstream set", "federation-upstream-set", "String"],
  ["Upstream pattern", "federation-upstream-pattern", "String"],
];

/** @type {PolicyKind} */
export const policies = {
  collection: "policies",
  title: "Policies",
  summary: "Settings for the queues and exchanges whose names match. Only the highest priority applies.",
  add: "Add a policy",
  targets: [...queueTargets, "exchanges", "all"],
  presets: [...queueSettings, maxAge, alternateExchange, ...federationSettings],
};

/** @type {PolicyKind} */
export const operatorPolicies = {
  collection: "operator-policies",
  title: "Operator policies",
  summary: "Limits on queues that neither arguments nor ordinary policies can raise.",
  add: "Add an operator policy",
  targets: queueTargets,
  presets: queueSettings.filter(([, , valueKind]) => valueKind === "Number"),
};

export const policiesPage = pageFor(policies);
export const operatorPoliciesPage = pageFor(operatorPolicies);

/** @param {PolicyKind} kind */
function pageFor(kind) {
  return (/** @type {AbortSignal} */ lifetime) => {
    /** @type {ListSpec<Policy>} */
    const spec = {
      source: { path: inChosenVhost(kind.collection), searchIn: (row) => [row.name, row.pattern] },
      key: (row) => [row.vhost, row.name],
      columns: [
        { title: "Name", sort: "name", cell: (row) => link(path(kind.collection, row.vhost, row.name), row.name) },
        vhostColumn,
        { title: "Pattern", cell: (row) => code(row.pattern) },
        { title: "Applies to", cell: (row) => row["apply-to"] },
        { title: "Definition", cell: (row) => settingPairs(row.definition, row) },
        figureColumn("Priority", "priority"),
      ],
      actions: [{ label: "Edit", run: (row) => policyDialog(kind, row) }, { label: "Delete", run: (row) => remove(kind, row) }],
      empty: [`No ${kind.title.toLowerCase()} yet`, "They change live queues, with no need to declare them again."],
    };
    return [
      pageHeader(kind.title, kind.summary, button(kind.add, () => policyDialog(kind), "primary")),
      pageList(lifetime, `Search ${kind.title.toLowerCase()}`, spec),
    ];
  };
}

/**
 * @param {PolicyKind} kind
 * @param {Policy} [existing]
 */
export async function policyDialog(kind, existing) {
  const vhost = existing ? selectField("Virtual host", [existing.vhost]) : await vhostField();
  const name = nameField("Name", { required: true, value: existing?.name, disabled: Boolean(existing) });
  const pattern = nameField("Pattern", { value: existing?.pattern }, { kind: "text", hint: "A regular expression, such as ^orders\\. An empty one matches every name." });
  const applyTo = existing?.["apply-to"] ?? "queues";
  const targets = selectField("Apply to", [...new Set([...kind.targets, applyTo])], applyTo);
  const priority = textField("Priority", { type: "number", required: true, value: existing?.priority ?? 0 });
  const definition = tableField("Definition", kind.presets, existing?.definition);
  formDialog(existing ? "Edit policy" : kind.add, {
    fields: [fieldRow(name, vhost), pattern, fieldRow(targets, priority), definition],
    submit: "Save policy",
    async action() {
      const target = path(kind.collection, vhost.value(), existing?.name ?? name.value());
      const body = {
        pattern: pattern.value(), "apply-to": targets.value(), priority: parseNumber(priority.value()), definition: definition.value(),
      };
      const opened = existing && { pattern: existing.pattern, "apply-to": applyTo, priority: existing.priority, definition: existing.definition };
      return (await saveReviewed("Save policy", target, body, opened)) ? "Policy saved." : undefined;
    },
  });
}

/**
 * @param {PolicyKind} kind
 * @param {Policy} policy
 */
function remove(kind, { vhost, name }) {
  return confirmRequest("Delete policy", `“${name}” will stop applying at once.`,
    { method: "DELETE", target: path(kind.collection, vhost, name) }, () => "The policy was deleted.");
}
