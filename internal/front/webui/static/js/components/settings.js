// The arguments and policies of a queue or an exchange, and the definition of a policy.

/** @import { Content } from "../lib/dom.js" */
/** @import { Declared, Policy, Table } from "../types.js" */
import { path } from "../lib/api.js";
import { link } from "../lib/links.js";
import { may } from "../lib/session.js";
import { badge } from "./badges.js";
import { pairs } from "./layout.js";

const namesExchange = /^(x-)?(dead-letter|alternate)-exchange$/;

/**
 * Shows settings, and marks those that do not do what they say.
 * @param {Table | undefined} table
 * @param {Pick<Policy, "missing_exchanges" | "not_in_effect">} owner
 */
export function settingPairs(table, { missing_exchanges: missing = [], not_in_effect: ignored = [] }) {
  return pairs(table, (key) => [
    ignored.includes(key) && badge("not in effect", "warn", "StowMQ stores this key but does not act on it"),
    namesExchange.test(key) && missing.includes(String(table?.[key])) && badge("does not exist", "bad", "No exchange has this name"),
  ].filter((mark) => mark !== false));
}

/**
 * @param {Declared} object
 * @returns {[label: string, value: Content][]}
 */
export function declaredFacts(object) {
  const { vhost, policy, operator_policy: operator } = object;
  /** @type {[string, Content][]} */
  const ofOperator = operator ? [["Operator policy", may("administrator") ? link(path("operator-policies", vhost, operator), operator) : operator]] : [];
  return [
    ["Durability", object.durable ? "Durable" : "Transient"],
    ["Arguments", settingPairs(object.arguments, object)],
    ["Policy", policy && may("policymaker") ? link(path("policies", vhost, policy), policy) : policy],
    ...ofOperator,
    ["Set by policies", settingPairs(object.effective_policy_definition, object)],
  ];
}
