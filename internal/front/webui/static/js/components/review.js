// Requests that may destroy something. Each is previewed first, and is then sent with the preview's plan, so that the broker
// does only what was shown. If that no longer holds, its refusal brings a new preview, and the user is asked again.

/** @import { Method } from "../lib/api.js" */
/** @import { Preview } from "../types.js" */
import { ApiError, bodyOf, get, hasStatus, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { toJson } from "../lib/json.js";
import { refreshAll } from "../lib/live.js";
import { formDialog, openDialog } from "./dialog.js";
import { banner } from "./notices.js";
import { previewView } from "./preview.js";

/** How often a form's request is sent while its plan keeps changing. */
const maxTries = 10;

/**
 * @typedef {object} Request
 * @property {Method} method
 * @property {string} target
 * @property {object | string} [body]
 */

/**
 * @param {Request} request
 * @returns {Promise<Preview>}
 */
async function previewOf({ method, target, body }) {
  return bodyOf(await send(method, withQuery(`preview/${target}`, "dry_run=true"), { body }));
}

/**
 * @param {string} target
 * @param {string} pair
 */
const withQuery = (target, pair) => `${target}${target.includes("?") ? "&" : "?"}${pair}`;

/**
 * Returns the answer, or a new preview if the plan has changed.
 * @param {Request} request
 * @param {Preview} agreed
 * @returns {Promise<Response | Preview>}
 */
async function carryOut({ method, target, body }, agreed) {
  return send(method, withQuery(target, `if_plan=${agreed.plan}`), { body }).catch((/** @type {unknown} */ error) => {
    if (error instanceof ApiError && error.preview) return error.preview;
    throw error;
  });
}

/**
 * Nobody could undo it from these pages.
 * @param {Preview} preview
 */
function refuseLockOut(preview) {
  if (preview.locks_out) throw new Error("This would leave no administrator who can sign in. Make another user an administrator first.");
}

/**
 * @param {Preview} preview
 * @param {boolean} hasChanged
 */
function previewFields(preview, hasChanged) {
  const notice = hasChanged ? [banner("warn", "This has changed since you were asked, so nothing has been done yet.")] : [];
  return [...notice, previewView(preview)].map((element) => ({ element }));
}

/**
 * Asks before a request, with what it would cost now.
 * @param {string} verb Such as "Delete queue".
 * @param {string} summary
 * @param {Request} request
 * @param {(answer: Response) => string | Promise<string>} done Returns what a toast says.
 */
export async function confirmRequest(verb, summary, request, done) {
  // Each question has a dialog of its own, so that neither a double click nor a held Enter answers the next one.
  /** @type {(preview: Preview, hasChanged: boolean) => void} */
  const ask = (preview, hasChanged) => {
    refuseLockOut(preview);
    const dialog = formDialog(`${verb}?`, {
      fields: [{ element: h("p", { class: "name" }, summary) }, ...previewFields(preview, hasChanged)],
      submit: verb,
      danger: true,
      async action() {
        const outcome = await carryOut(request, preview);
        if (outcome instanceof Response) return done(outcome);
        if (!dialog.open) throw new Error("What this would do has changed, so nothing was done.");
        dialog.close();
        ask(outcome, true);
        return undefined;
      },
    });
  };
  ask(await previewOf(request), false);
}

/**
 * Sends a form's request, and asks first if it has consequences. Returns false if the user would rather not.
 * @param {string} verb Such as "Save policy".
 * @param {Request} request
 * @param {() => Promise<void>} [check] Throws if the form is out of date. The plan covers all that changes after it.
 */
export async function sendReviewed(verb, request, check) {
  /** @type {Response | Preview} */
  let outcome = await previewOf(request);
  let wasAsked = false;
  for (let tries = 0; !(outcome instanceof Response); tries++) {
    if (tries === maxTries) throw new Error("What this would do keeps changing, so nothing was done.");
    await check?.();
    refuseLockOut(outcome);
    if (outcome.consequences.length > 0) {
      if (!(await agrees(verb, outcome, wasAsked))) return false;
      wasAsked = true;
    }
    outcome = await carryOut(request, outcome);
  }
  return true;
}

/**
 * Asks over the open form, which keeps what was typed.
 * @param {string} verb
 * @param {Preview} preview
 * @param {boolean} hasChanged
 * @returns {Promise<boolean>}
 */
function agrees(verb, preview, hasChanged) {
  return new Promise((resolve) => {
    const dialog = openDialog(`${verb}?`, {
      fields: previewFields(preview, hasChanged), submit: `${verb} anyway`, danger: true, action: async () => dialog.close("agreed"),
    });
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "agreed"));
  });
}

/**
 * Is `sendReviewed` for a PUT, which would otherwise undo what others have done since the form was opened.
 * @param {string} verb
 * @param {string} target
 * @param {object} body
 * @param {object} [opened] The object's members that the form began with. Without it, the form adds a new object.
 */
export function saveReviewed(verb, target, body, opened) {
  async function check() {
    /** @type {Record<string, unknown> | Record<string, unknown>[]} A topic permission comes as a list of one. */
    const found = await get(target).then(Object, (/** @type {unknown} */ error) => {
      if (!hasStatus(error, 404)) throw error;
      return [];
    });
    const [now] = [found].flat();
    if (opened ? now && Object.entries(opened).every(([key, value]) => toJson(value) === toJson(now[key])) : !now) return;
    refreshAll();
    if (!opened) throw new Error("That name is already in use.");
    throw new Error(now ? "It has been changed since this form was opened. Cancel, and open it again." : "It has been deleted since this form was opened.");
  }
  return sendReviewed(verb, { method: "PUT", target, body }, check);
}
