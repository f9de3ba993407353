/** @import { Content } from "../lib/dom.js" */
import { get, hasStatus } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { watch } from "../lib/live.js";
import { emptyState, errorState, loadingState } from "./notices.js";

/**
 * Returns the page of one object. `build` runs once, when the object first loads; its `show` runs at every refresh.
 * Forms in the page therefore keep what was typed, even while the object is missing or the broker is away.
 * @template T
 * @param {AbortSignal} lifetime
 * @param {string} target The object's API path.
 * @param {string} description Such as "Queue “orders”".
 * @param {(object: T) => {content: Content, show: (object: T) => void}} build
 */
export function detailPage(lifetime, target, description, build) {
  const state = h("div", {}, loadingState());
  const body = h("div", { class: "stack" });
  /** @type {ReturnType<typeof build> | undefined} */
  let page;

  watch(lifetime, {
    load: (signal) => /** @type {Promise<T>} */ (get(target, signal)),
    show(object) {
      if (!page) {
        page = build(object);
        update(body, page.content);
      }
      page.show(object);
      body.hidden = false;
      update(state);
    },
    fail(error) {
      const gone = hasStatus(error, 404);
      if (gone) body.hidden = true;
      update(state, gone ? emptyState(`${description} does not exist`, "It may have been deleted.") : errorState(error));
    },
  });
  return [state, body];
}
