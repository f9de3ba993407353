// What shows in place of all else while the node has no broker, and so no users.

import { banner } from "../components/notices.js";
import { ApiError } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { takePulse } from "../lib/pulse.js";

const retryMs = 1000;

/** Returns why the node does not serve yet, or nothing. Any other refusal is for the sign-in to report. */
async function whyNotServing() {
  const failure = await takePulse();
  if (failure instanceof ApiError && failure.code !== "booting") return undefined;
  return failure instanceof Error ? failure.message : undefined;
}

/** Returns once the node serves, and says meanwhile what it waits for. */
export async function untilServing() {
  const notice = h("div");
  let shown = "";
  for (let reason = await whyNotServing(); reason; reason = await whyNotServing()) {
    if (!shown) showCard(notice);
    if (reason !== shown) update(notice, banner("warn", reason));
    shown = reason;
    await new Promise((resolve) => window.setTimeout(resolve, retryMs));
  }
}

/** @param {HTMLElement} notice */
function showCard(notice) {
  document.title = "Not serving yet · StowMQ";
  document.body.replaceChildren(h("main", { class: "login" },
    h("div", { class: "card" },
      h("img", { src: "icon.svg", alt: "" }),
      h("div", {}, h("h1", {}, "Not serving yet"), h("p", { class: "muted" }, "This page goes on by itself when the node is ready.")),
      notice)));
}
