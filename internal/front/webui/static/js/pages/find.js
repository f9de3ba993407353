// What has become of the messages that have an id.

/** @import { Found } from "../components/way.js" */
import { findInput } from "../components/find-box.js";
import { card, code, muted, pageHeader } from "../components/layout.js";
import { banner, emptyState, errorState, loadingState } from "../components/notices.js";
import { wayOf } from "../components/way.js";
import { bodyOf, send } from "../lib/api.js";
import { h, keepingFocus, update } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { addressQuery, inChosenVhost } from "../lib/links.js";
import { watch } from "../lib/live.js";
import { vhostFilter } from "../lib/preferences.js";

const kindsOfId = "a message_id, a correlation_id, or the value of the header that a queue names with x-id-header";

/**
 * The id lives in the address, so a link to the page shows the same message.
 * @param {AbortSignal} lifetime
 */
export function findPage(lifetime) {
  const id = addressQuery().get("id") ?? "";
  findInput.value = id;
  if (!id) {
    requestAnimationFrame(() => findInput.focus()); // after the shell has focused the page
    return [
      pageHeader("Find a message", "See which queues it has reached, and what became of it in each."),
      h("section", { class: "card" }, emptyState("Type its id in the box above", `That is ${kindsOfId}.`)),
    ];
  }

  const where = vhostFilter.get() ? `in the virtual host ${vhostFilter.get()}` : "in all virtual hosts";
  const summary = h("span", { class: "name" }, `Looking ${where}`);
  const trouble = h("div");
  const ways = h("div", { class: "stack" }, loadingState());
  let shown = "";
  watch(lifetime, {
    async load(signal) {
      const response = await send("GET", `${inChosenVhost("messages")}?${new URLSearchParams({ id })}`, { signal });
      return { gaps: response.headers.get("X-Incomplete"), copies: /** @type {Found[]} */ (await bodyOf(response)) };
    },
    show({ gaps, copies }) {
      update(summary, `${count(copies.length)} ${copies.length === 1 ? "copy" : "copies"} ${where}`);
      update(trouble, gaps !== null && banner("warn", h("strong", {}, "There may be more. "), gaps));
      // A card is never equal to its like, since it has an id of its own. Drawing it again would end a selection.
      const answer = JSON.stringify([copies, gaps === null]);
      if (answer === shown) return;
      shown = answer;
      keepingFocus(ways, () => update(ways, copies.length > 0 ? byMessage(copies).map(messageCard) : nothingFound(gaps === null)));
    },
    fail(error) {
      update(trouble, errorState(error));
      if (!shown) update(ways);
    },
  });
  return [pageHeader(`The way of ${id}`, summary), trouble, ways];
}

/**
 * A correlation_id or a header can belong to several messages.
 * @param {Found[]} copies
 */
function byMessage(copies) {
  /** @type {Map<string, [Found, ...Found[]]>} */
  const messages = new Map();
  for (const copy of copies) {
    const key = JSON.stringify([copy.vhost, copy.message_id]);
    const earlier = messages.get(key);
    if (earlier) earlier.push(copy);
    else messages.set(key, [copy]);
  }
  return [...messages.values()];
}

/** @param {[Found, ...Found[]]} copies */
function messageCard(copies) {
  const [{ vhost, message_id: id, correlation_id: correlation }] = copies;
  const queues = new Set(copies.map((copy) => copy.queue).filter(Boolean));
  const view = card(id ? `Message ${id}` : "Without a message_id", wayOf(copies),
    correlation !== undefined && h("span", {}, muted("correlation_id "), code(correlation)),
    h("span", { class: "muted name" }, `${plural(queues.size, "queue")} in ${vhost}`));
  view.querySelector("h2")?.classList.add("name");
  return view;
}

/** @param {boolean} isCertain */
function nothingFound(isCertain) {
  return h("section", { class: "card" }, emptyState(isCertain ? "No queue that you may read has it" : "It has not been found",
    `The whole id must match ${kindsOfId}. A queue remembers the messages that it has finished with only if it has retention.`));
}
