// A queue's messages, looked at and searched with no effect on them, and the ways back for dead letters and retained messages.

/** @import { Filter } from "../lib/browsing.js" */
import { browsedList } from "../components/browsed.js";
import { selectField, textField } from "../components/form.js";
import { button, pageHeader } from "../components/layout.js";
import { pager, searchBox } from "../components/list.js";
import { emptyState, errorState, loadingState } from "../components/notices.js";
import { shownBytes } from "../components/payload.js";
import { redriveDialog } from "../components/redrive.js";
import { replayDialog, whenHint } from "../components/replay.js";
import { hasStatus } from "../lib/api.js";
import { Browsing, isSearch, outcomes, pageSize } from "../lib/browsing.js";
import { h, update } from "../lib/dom.js";
import { count, plural } from "../lib/format.js";
import { addressQuery, queueLink, setAddressQuery } from "../lib/links.js";
import { watch } from "../lib/live.js";

const states = new Map([["", "Ready or waiting"], ["ready", "Ready"], ["waiting", "Waiting"], ["retained", "Retained"], ...outcomes, ["all", "All of these"]]);

/**
 * @param {AbortSignal} lifetime
 * @param {string} vhost
 * @param {string} name
 * @param {string} part
 */
export function browsePage(lifetime, vhost, name, part) {
  if (part !== "messages") return emptyState("There is no such page");
  const queue = { vhost, name };
  const saved = addressQuery();
  /** @type {Filter} */
  const filter = { search: saved.get("search") ?? "", state: saved.get("state") ?? "", since: saved.get("since") ?? "", until: saved.get("until") ?? "" };
  let page = Math.max(1, Number.parseInt(saved.get("page") ?? "", 10) || 1);
  let browsing = new Browsing(queue, filter, shownBytes);

  const total = h("span");
  const notice = h("div", {}, loadingState());
  const list = browsedList(queue);
  const pages = pager(pageSize, turnTo);
  const progress = h("nav", { class: "pager", "aria-label": "Search", hidden: true });
  const remember = () => setAddressQuery({ ...filter, page: page > 1 ? String(page) : "" });

  /** @param {number} wanted */
  function turnTo(wanted) {
    page = wanted;
    remember();
    void reload();
  }

  /** @param {Partial<Filter>} change */
  function refine(change) {
    browsing = new Browsing(queue, Object.assign(filter, change), shownBytes);
    turnTo(1);
  }

  /** @param {AbortSignal} signal */
  async function listAll(signal) {
    const found = await browsing.list(page, signal);
    if (signal.aborted) return;
    page = found.page;
    remember();
    const what = states.get(filter.state)?.toLowerCase();
    update(total, `${plural(found.filtered_count, "message")} ${what} in `, queueLink(queue));
    list.show(found.items);
    pages.show(found);
    progress.hidden = true;
    update(notice, found.items.length === 0 && emptyState(`No messages are ${what}`));
  }

  /** @param {AbortSignal} signal */
  async function search(signal) {
    const stopper = new AbortController();
    const stop = h("div", { class: "actions" }, button("Stop", () => stopper.abort(), "small"));
    let last = { found: 0, scanned: 0, mayBeMore: false };
    const tally = () => `Found ${plural((page - 1) * pageSize + last.found, "message")} among ${count(last.scanned)}`;
    update(total, "A search in ", queueLink(queue));
    update(notice);
    pages.element.hidden = true;
    progress.hidden = false;
    const said = h("span", {}, "Searching…");
    progress.replaceChildren(said, stop);
    try {
      for await (const { items, scanned, mayBeMore } of browsing.search(page, AbortSignal.any([signal, stopper.signal]))) {
        if (signal.aborted) return;
        last = { found: items.length, scanned, mayBeMore };
        list.show(items);
        update(said, `Searching… ${tally()}.`);
      }
    } catch (error) {
      if (signal.aborted || !stopper.signal.aborted) throw error;
    }
    const isStopped = stopper.signal.aborted;
    if (last.found === 0) list.show([]);
    update(notice, last.found === 0 && !isStopped && emptyState(page > 1 ? "No more messages match" : "No messages match"));
    progress.replaceChildren(
      h("span", {}, last.found === 0 ? `Looked at ${plural(last.scanned, "message")}` : tally(), isStopped ? ", and was stopped." : last.mayBeMore ? " so far." : "."),
      h("div", { class: "actions" },
        button("Search again", () => refine({}), "small"),
        page > 1 && button("Previous", () => turnTo(page - 1), "small"),
        last.mayBeMore && !isStopped && button("Next", () => turnTo(page + 1), "small")));
  }

  const reload = watch(lifetime, {
    load: (signal) => (isSearch(filter) ? search(signal) : listAll(signal)),
    show() {}, // a search has to show what it finds as it goes
    fail(error) {
      pages.element.hidden = progress.hidden = true;
      const isMissing = hasStatus(error, 404);
      if (isMissing || isSearch(filter)) list.show([]);
      update(notice, isMissing ? emptyState(`Queue “${name}” does not exist`, "It may have been deleted.") : errorState(error));
    },
    repeats: () => !isSearch(filter), // which may read millions of messages
  });
  return h("div", { class: "stack" },
    pageHeader(`Browse ${name}`, total,
      button("Replay retained messages", () => replayDialog(queue, filter)),
      button("Redrive dead letters", () => redriveDialog(queue), "primary")),
    h("section", { class: "card", "aria-label": "Messages" }, filterBar(lifetime, filter, refine), notice, list.element, pages.element, progress));
}

/**
 * @param {AbortSignal} lifetime
 * @param {Filter} filter
 * @param {(change: Partial<Filter>) => void} refine
 */
function filterBar(lifetime, filter, refine) {
  const fields = Object.entries({
    state: selectField("State", [...states], filter.state),
    since: textField("Since", { value: filter.since, placeholder: whenHint }),
    until: textField("Until", { value: filter.until, placeholder: "Now" }),
  });
  for (const [key, field] of fields) field.control.addEventListener("change", () => refine({ [key]: field.value() }));
  return h("div", { class: "message-filters" },
    searchBox(lifetime, "Search the messages", filter.search, (search) => refine({ search })),
    fields.map(([, field]) => field.element));
}
