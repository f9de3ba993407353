// Putting retained messages back in a queue.

/** @import { Filter } from "../lib/browsing.js" */
/** @import { Named, Replay } from "../types.js" */
import { bodyOf, post, send } from "../lib/api.js";
import { conditions, outcomes } from "../lib/browsing.js";
import { h, update } from "../lib/dom.js";
import { bytes, count, errorText, plural } from "../lib/format.js";
import { parseJson, toJson } from "../lib/json.js";
import { queuePath } from "../lib/links.js";
import { refreshAll } from "../lib/live.js";
import { formDialog } from "./dialog.js";
import { fieldRow, nameField, selectField, textField } from "./form.js";

export const whenHint = "1h, 7D or 2026-03-01 12:00";
const typingPauseMs = 300;

/**
 * Shows what a replay would do while its fields are filled in, and then how far it has come. Closing the dialog stops it.
 * @param {Named} queue
 * @param {Filter} filter What the fields start with.
 */
export function replayDialog(queue, filter) {
  const since = textField("Ended since", { value: filter.since || "1h", placeholder: whenHint, required: true });
  const until = textField("And until", { value: filter.until, placeholder: "Now" });
  const state = selectField("Only those that were", [["", "Any"], ...outcomes], filter.state);
  const search = textField("Only those with the text", { value: filter.search, placeholder: "Any" });
  const to = nameField("To the queue", { value: queue.name, required: true });
  const rate = textField("Messages a second", { type: "number", min: 1, placeholder: "No limit" });
  const status = h("p", { class: "name", role: "status" });
  const chosen = () => ({ ...conditions({ since: since.value(), until: until.value(), state: state.value(), search: search.value() }), to: to.value() });

  let request = new AbortController();
  let typing = 0;
  let isReplaying = false;
  /** @type {{of: string, resume: string} | undefined} A replay that has stopped halfway, and which is not to start again. */
  let unfinished;

  function cancel() {
    window.clearTimeout(typing);
    request.abort();
    request = new AbortController();
  }

  async function forecast() {
    const { signal } = request;
    try {
      /** @type {Replay} */
      const plan = await bodyOf(await send("POST", `${queuePath(queue)}/replay`, { body: { ...chosen(), dry_run: true }, signal }));
      const beyond = plan.no_room ? `The queue has no room for ${count(plan.no_room)} of them now.` : "";
      update(status, [`This would replay ${plural(plan.replayed, "message")} (${bytes(plan.bytes)}) to “${plan.to}”.`, beyond, ...leftOut(plan)].join(" "));
    } catch (error) {
      if (!signal.aborted) update(status, errorText(error));
    }
  }

  function forecastSoon() {
    if (isReplaying) return;
    cancel();
    update(status, "Counting…");
    typing = window.setTimeout(forecast, typingPauseMs);
  }

  async function action() {
    cancel();
    const { signal } = request;
    const of = toJson(chosen());
    const body = { ...(unfinished?.of === of ? { resume: unfinished.resume } : chosen()), rate: Number(rate.value()) || undefined, progress: true };
    let replayed = 0;
    isReplaying = true;
    try {
      for await (const step of steps(await send("POST", `${queuePath(queue)}/replay`, { body, signal }))) {
        replayed = step.replayed;
        unfinished = step.resume ? { of, resume: step.resume } : undefined;
        update(status, h("progress", { max: step.total || 1, value: step.scanned }), `Replayed ${count(replayed)}. Cancel stops it.`);
        if (step.error) throw new Error(`${step.reason}.`);
        if (step.done) return outcome(step);
      }
      throw new Error("The broker's answer has ended early.");
    } catch (error) {
      refreshAll();
      update(status, unfinished?.of === of && `Replayed ${count(replayed)} so far. Press Replay messages to carry on from there.`);
      throw signal.aborted ? new Error(`The replay was stopped after at least ${plural(replayed, "message")}.`) : error;
    } finally {
      isReplaying = false;
    }
  }

  const summary = h("p", { class: "name" }, `Copies of the messages that “${queue.name}” has retained go to the end of a queue, in their first order.`);
  formDialog("Replay retained messages", {
    fields: [{ element: summary }, fieldRow(since, until), fieldRow(state, search), fieldRow(to, rate), { element: status }],
    submit: "Replay messages",
    action,
  });
  for (const { control } of [since, until, state, search, to]) control.addEventListener("input", forecastSoon);
  status.closest("dialog")?.addEventListener("close", cancel);
  forecastSoon();
}

/**
 * @param {Named} queue
 * @param {string} id
 */
export function replayOneDialog(queue, id) {
  const to = nameField("To the queue", { value: queue.name, required: true });
  formDialog("Replay message", {
    fields: [{ element: h("p", {}, "A copy will go to the end of the queue, marked as replayed.") }, to],
    submit: "Replay message",
    async action() {
      /** @type {Replay} */
      const replay = await post(`${queuePath(queue)}/replay`, { id, to: to.value() });
      if (replay.replayed === 0) throw new Error(leftOut(replay).join(" ") || "The queue no longer retains this message.");
      return outcome(replay);
    },
  });
}

/** @param {Replay} replay */
const outcome = (replay) => [`Replayed ${plural(replay.replayed, "message")} to “${replay.to}”.`, ...leftOut(replay)].join(" ");

/** @param {Replay} replay */
function leftOut({ not_permitted: refused, gone, damaged }) {
  return Object.entries({ "you may not publish to their exchange": refused, "they are no longer retained": gone, "they are unreadable": damaged })
    .filter(([, messages]) => messages > 0)
    .map(([why, messages]) => `${count(messages)} left out: ${why}.`);
}

/**
 * Yields the lines of a replay's progress as they arrive.
 * @param {Response} answer
 * @returns {AsyncGenerator<Replay>}
 */
async function* steps(answer) {
  const reader = answer.body?.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    const lines = (pending + part.value).split("\n");
    pending = lines.pop() ?? "";
    for (const line of lines) yield parseJson(line);
  }
  if (pending.endsWith("}")) yield parseJson(pending); // the answer of a replay that has ended before its first step
}
