/** @import { Queue } from "../types.js" */
import { alterButton } from "../components/alter.js";
import { features, status } from "../components/badges.js";
import { bindDialog, bindingTable } from "../components/bindings.js";
import { consumersCard } from "../components/consumers.js";
import { deleteButton } from "../components/delete-button.js";
import { detailPage } from "../components/detail.js";
import { button, card, columns, facts, pageHeader, tiles } from "../components/layout.js";
import { cardList, localList } from "../components/list.js";
import { memberTable } from "../components/members.js";
import { getMessagesCard } from "../components/messages.js";
import { moveCard, moveDialog } from "../components/move.js";
import { publishDialog } from "../components/publish.js";
import { confirmRequest } from "../components/review.js";
import { declaredFacts } from "../components/settings.js";
import { streamArguments, streamFigures } from "../components/stream.js";
import { queueArguments } from "../components/table-field.js";
import { backlogChart, ratesChart } from "../components/traffic.js";
import { h, update } from "../lib/dom.js";
import { bytes, count, milliseconds, plural } from "../lib/format.js";
import { History } from "../lib/history.js";
import { go, queuePath } from "../lib/links.js";
import { may } from "../lib/session.js";

/**
 * @param {AbortSignal} lifetime
 * @param {string} vhost
 * @param {string} name
 */
export function queuePage(lifetime, vhost, name) {
  const target = queuePath({ vhost, name });
  /** @type {History<Queue>} */
  const history = new History();

  const purge = () => confirmRequest("Purge queue", `All messages in “${name}” will be removed, except those that consumers hold.`,
    { method: "DELETE", target: `${target}/contents` }, () => "The queue was purged.");

  return detailPage(lifetime, target, `Queue “${name}”`, () => {
    const summary = h("span", { class: "badges" });
    const headline = h("div", { class: "tiles" });
    const settings = h("dl", { class: "facts padded" });
    const charts = [ratesChart(history), backlogChart(history, (queue) => queue)];
    const consumers = consumersCard(lifetime);
    const members = localList(memberTable, "No members");
    const membersCard = card("Members", members.parts);
    const bindings = cardList(lifetime, { ...bindingTable, source: { path: `${target}/bindings` }, empty: ["No bindings"] });
    const notForStreams = {
      move: may("policymaker") && button("Move messages", () => moveDialog({ vhost, name }, history.latest?.messages_ready)),
      purge: button("Purge", purge, "danger"),
      get: getMessagesCard({ vhost, name }),
      alter: alterButton(target, "queue", queueArguments),
    };
    const alterStream = alterButton(target, "queue", streamArguments);
    return {
      content: [
        pageHeader(name, summary,
          button("Publish message", () => publishDialog({ vhost, name: "" }, name), "primary"),
          button("Browse messages", () => go(`${target}/messages`)),
          notForStreams.move,
          notForStreams.purge,
          deleteButton(target, "queue", name)),
        headline,
        may("policymaker") && moveCard(lifetime, { vhost, name }),
        columns(charts.map(({ element }) => element)),
        membersCard,
        notForStreams.get,
        consumers.element,
        card("Bindings", bindings, button("Add a binding", () => bindDialog({ vhost, queue: name }), "small")),
        card("Settings", settings, h("span", {}, notForStreams.alter, alterStream)),
      ],
      show(/** @type {Queue} */ queue) {
        history.add({ ...queue, consumer_details: undefined });
        update(summary, status(queue.state), h("span", {}, `${queue.type} queue`), features(queue));
        const isStream = queue.type === "stream";
        for (const part of Object.values(notForStreams)) if (part) part.hidden = isStream;
        alterStream.hidden = !isStream;
        update(headline, (isStream ? streamFigures : headlineFigures)(queue), deduplicationFigures(queue), retentionFigures(queue));
        update(settings, settingFacts(queue));
        members.show(queue.member_status ?? []);
        membersCard.hidden = !queue.member_status;
        consumers.show(queue.consumer_details ?? []);
        for (const { draw } of charts) draw();
      },
    };
  });
}

/** @param {Queue} queue */
function headlineFigures(queue) {
  /** @type {[string, string, string]} */
  const heldDeadLetters = ["Dead letters", count(queue.messages_dlx), "held until a queue takes them"];
  return tiles([
    ["Ready", count(queue.messages_ready), "waiting for a consumer"],
    ["Unacked", count(queue.messages_unacknowledged), "delivered, not yet settled"],
    ["Delayed", count(queue.messages_delayed), "waiting for a retry"],
    ...(queue.messages_dlx ? [heldDeadLetters] : []),
    ["Size", bytes(queue.message_bytes), "of message bodies"],
    ["Oldest message", milliseconds(queue.oldest_message_age_ms || undefined), "time in the queue"],
    ["Consumers", count(queue.consumers), "subscribed now"],
  ]);
}

/** @param {Queue} queue */
function deduplicationFigures(queue) {
  if (queue.deduplication_ids === undefined) return [];
  return tiles([["Duplicates dropped", count(queue.duplicates_dropped), `${plural(queue.deduplication_ids, "id")} held`]]);
}

/** @param {Queue} queue */
function retentionFigures(queue) {
  if (queue.messages_retained === undefined) return [];
  const oldest = queue.oldest_retained_age_ms;
  const reach = oldest === undefined ? "kept after they end" : `${bytes(queue.message_bytes_retained)}, from the last ${milliseconds(oldest)}`;
  return tiles([["Retained", count(queue.messages_retained), reach]]);
}

/** @param {Queue} queue */
function settingFacts(queue) {
  const retention = [queue.retention_age_ms && `for ${milliseconds(queue.retention_age_ms)}`, queue.retention_bytes && `up to ${bytes(queue.retention_bytes)}`];
  return facts([
    ["Node", queue.node],
    ["Retains", retention.filter(Boolean).join(", ") || undefined],
    ["Busy keys", queue.busy_keys ? count(queue.busy_keys) : undefined],
    ...declaredFacts(queue),
  ]);
}
