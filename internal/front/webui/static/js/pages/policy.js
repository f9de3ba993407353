// One policy, with the queues and exchanges that have it.

/** @import { ListSpec } from "../components/list.js" */
/** @import { Exchange, Policy, Queue } from "../types.js" */
/** @import { PolicyKind } from "./policies.js" */
import { featureFields, features } from "../components/badges.js";
import { detailPage } from "../components/detail.js";
import { button, card, code, facts, muted, pageHeader } from "../components/layout.js";
import { cardList } from "../components/list.js";
import { banner } from "../components/notices.js";
import { settingPairs } from "../components/settings.js";
import { figureColumn } from "../components/traffic.js";
import { get, path } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { exchangeLink, queueLink } from "../lib/links.js";
import { operatorPolicies, policies, policyDialog } from "./policies.js";

const whyNone = "Either no name matches, or a policy of higher priority has taken those that do.";

export const policyPage = pageFor(policies, "policy");
export const operatorPolicyPage = pageFor(operatorPolicies, "operator_policy");

/**
 * @param {PolicyKind} kind
 * @param {string} parameter The one that limits a list to what has such a policy.
 */
function pageFor(kind, parameter) {
  return (/** @type {AbortSignal} */ lifetime, /** @type {string} */ vhost, /** @type {string} */ name) => {
    const target = path(kind.collection, vhost, name);
    const query = { [parameter]: name };
    /** @type {ListSpec<Queue>} */
    const queues = {
      source: { path: path("queues", vhost), query, fields: ["name", "vhost", "type", "messages_ready", "consumers", ...featureFields] },
      key: (row) => [row.name],
      columns: [
        { title: "Name", sort: "name", cell: queueLink },
        { title: "Type", cell: (row) => row.type },
        { title: "Features", cell: features },
        figureColumn("Ready", "messages_ready"),
        figureColumn("Consumers", "consumers"),
      ],
      empty: ["No queue has this policy", whyNone],
    };
    /** @type {ListSpec<Exchange>} */
    const exchanges = {
      source: { path: path("exchanges", vhost), query },
      key: (row) => [row.name],
      columns: [{ title: "Name", sort: "name", cell: exchangeLink }, { title: "Type", cell: (row) => row.type }, { title: "Features", cell: features }],
      empty: ["No exchange has this policy", whyNone],
    };

    return detailPage(lifetime, target, `Policy “${name}”`, () => {
      const warnings = h("div", { class: "stack" });
      const settings = h("dl", { class: "facts padded" });
      const queuesCard = card("Queues", cardList(lifetime, queues));
      const exchangesCard = card("Exchanges", cardList(lifetime, exchanges));
      return {
        content: [
          pageHeader(name, `In the virtual host ${vhost}`, button("Edit", async () => policyDialog(kind, await get(target)))),
          warnings, card("Settings", settings), queuesCard, exchangesCard,
        ],
        show(/** @type {Policy} */ policy) {
          const appliesTo = policy["apply-to"];
          update(warnings, policy.warnings?.map((warning) => banner("warn", `This policy ${warning}`)));
          update(settings, facts([
            ["Pattern", policy.pattern ? code(policy.pattern) : muted("Empty, so it matches every name")],
            ["Applies to", appliesTo],
            ["Priority", count(policy.priority)],
            ["Definition", settingPairs(policy.definition, policy)],
          ]));
          queuesCard.hidden = appliesTo === "exchanges";
          exchangesCard.hidden = !kind.targets.includes("exchanges") || !["exchanges", "all"].includes(appliesTo);
        },
      };
    });
  };
}
