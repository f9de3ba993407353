// A queue's ready messages, looked at with no effect on them, and the way back for dead letters.

/** @import { Browsed, Named } from "../types.js" */
/** @import { Page } from "../lib/paging.js" */
import { button, card, pageHeader } from "../components/layout.js";
import { pager } from "../components/list.js";
import { messageView, shownBytes } from "../components/messages.js";
import { emptyState, errorState, loadingState } from "../components/notices.js";
import { deathNote, redriveDialog } from "../components/redrive.js";
import { get, hasStatus } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { queueLink, queuePath } from "../lib/links.js";
import { watch } from "../lib/live.js";
import { lastPage } from "../lib/paging.js";

const size = 20;

/**
 * @param {AbortSignal} lifetime
 * @param {string} vhost
 * @param {string} name
 * @param {string} part
 */
export function browsePage(lifetime, vhost, name, part) {
  if (part !== "messages") return emptyState("There is no such page");
  const queue = { vhost, name };
  const total = h("span");
  const state = h("div", {}, loadingState());
  const list = h("div", { class: "messages" });
  let wanted = 1;
  const pages = pager(size, (page) => {
    wanted = page;
    void reload();
  });

  const reload = watch(lifetime, {
    load: (signal) => fetchMessages(queue, wanted, signal),
    show(page) {
      wanted = page.page;
      update(total, `${plural(page.filtered_count, "message")} ready in `, queueLink(queue));
      update(list, page.items.map((message, i) => browsedView(queue, message, (page.page - 1) * size + i + 1)));
      pages.show(page);
      update(state, page.items.length === 0 && emptyState("No messages are ready"));
    },
    fail(error) {
      if (!hasStatus(error, 404)) return update(state, errorState(error));
      update(list);
      pages.element.hidden = true;
      update(state, emptyState(`Queue “${name}” does not exist`, "It may have been deleted."));
    },
  });
  return h("div", { class: "stack" },
    pageHeader(`Browse ${name}`, total, button("Redrive dead letters", () => redriveDialog(queue), "primary")),
    card("Messages, in the order of delivery", [state, list, pages.element]));
}

/**
 * Returns the page asked for, or the last one if the queue has shrunk.
 * @param {Named} queue
 * @param {number} page
 * @param {AbortSignal} signal
 * @returns {Promise<Page<Browsed>>}
 */
async function fetchMessages(queue, page, signal) {
  const offset = (page - 1) * size;
  /** @type {Browsed[]} */
  const items = await get(`${queuePath(queue)}/messages?offset=${offset}&count=${size}&truncate=${shownBytes}&details=true`, signal);
  if (items[0]) return { items, page, filtered_count: offset + 1 + items[0].message_count };
  if (page === 1) return { items, page, filtered_count: 0 };
  const first = await fetchMessages(queue, 1, signal);
  return fetchMessages(queue, Math.min(page - 1, lastPage(first.filtered_count, { size })), signal);
}

/**
 * @param {Named} queue
 * @param {Browsed} message
 * @param {number} position
 */
function browsedView(queue, message, position) {
  const view = messageView(queue.vhost, message, position, deathNote(queue, message));
  view.dataset.id = message.id; // or a refresh would keep the button of a message that looks the same
  return view;
}
