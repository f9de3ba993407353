/** @import { Declared } from "../types.js" */
import { h } from "../lib/dom.js";
import { fieldValue } from "../lib/format.js";

/** Settings that earn a badge. Each is a policy key, and an argument with or without "x-". */
const settings = [
  { key: "message-ttl", label: "TTL", meaning: "Message TTL in ms" },
  { key: "expires", label: "Exp", meaning: "Deleted when unused for this many ms" },
  { key: "max-length", label: "Lim", meaning: "Most messages" },
  { key: "max-length-bytes", label: "Lim B", meaning: "Most bytes" },
  { key: "max-age", label: "Age", meaning: "A stream keeps messages for" },
  { key: "dead-letter-exchange", label: "DLX", meaning: "Dead-letter exchange", isExchange: true },
  { key: "dead-letter-routing-key", label: "DLK", meaning: "Dead-letter routing key" },
  { key: "delayed-retry-min", label: "Retry", meaning: "First retry after this many ms" },
  { key: "message-group-header", label: "Key", meaning: "Ordered by this header" },
  { key: "max-priority", label: "Pri", meaning: "Highest priority" },
  { key: "single-active-consumer", label: "SAC", meaning: "Single active consumer" },
  { key: "message-deduplication", label: "Dedup", meaning: "Drops duplicates" },
  { key: "retention-age", label: "Ret", meaning: "Retains finished messages for" },
  { key: "retention-bytes", label: "Ret B", meaning: "Most bytes of retained messages" },
  { key: "alternate-exchange", label: "AE", meaning: "Alternate exchange", isExchange: true },
];

/** The states that are no warning. */
const tones = new Map([
  ["running", "good"], ["active", "good"], ["leader", "good"], ["idle", ""], ["waiting", ""], ["follower", ""], ["terminated", "bad"],
]);

/** The fields that `features` reads, for lists to fetch. */
export const featureFields = [
  "durable", "auto_delete", "internal", "exclusive", "arguments", "policy", "effective_policy_definition", "missing_exchanges",
];

/**
 * @param {string} label
 * @param {"plain" | "good" | "info" | "warn" | "bad"} [tone]
 * @param {string} [meaning]
 */
export function badge(label, tone = "plain", meaning) {
  return h(meaning ? "abbr" : "span", { class: `badge ${tone}`, title: meaning }, label);
}

/** @param {...(HTMLElement | false | undefined)} items */
export const badges = (...items) => h("span", { class: "badges" }, items);

/** @param {Declared} object A queue or an exchange. */
export function features(object) {
  const configured = settings.flatMap(({ key, label, meaning, isExchange }) => {
    const argument = object.arguments?.[`x-${key}`] ?? object.arguments?.[key];
    const fromPolicy = object.effective_policy_definition?.[key] ?? object.effective_policy_definition?.[`x-${key}`];
    const values = [];
    if (argument !== undefined && argument !== false) values.push(fieldValue(argument));
    if (fromPolicy !== undefined && fromPolicy !== false) values.push(`${fieldValue(fromPolicy)} by policy`);
    const missing = isExchange && values.length > 0 && object.missing_exchanges?.[0];
    if (missing) return [badge(`${label} missing`, "bad", `${meaning}: ${missing}, which does not exist`)];
    return values.length ? [badge(label, "info", `${meaning}: ${values.join("; ")}`)] : [];
  });
  return badges(
    object.durable && badge("D", "good", "Durable"),
    object.auto_delete && badge("AD", "warn", "Auto delete"),
    object.internal && badge("I", "plain", "Internal"),
    object.exclusive && badge("Excl", "warn", "Exclusive"),
    ...configured,
    object.policy ? badge(object.policy, "plain", `Policy: ${object.policy}`) : false,
  );
}

/** @param {string} [state] A node's, queue's, member's, connection's, consumer's or link's. */
export function status(state = "unknown") {
  return h("span", { class: `status ${tones.get(state) ?? "warn"}` }, state);
}
