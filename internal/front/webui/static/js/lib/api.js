// The HTTP API's client.

/** @import { Preview, Problem } from "../types.js" */
import { parseJson, toJson } from "./json.js";
import { authorization, dropSession, refusalOf } from "./session.js";

const readTimeoutMs = 30_000;

/** @typedef {"GET" | "PUT" | "PATCH" | "POST" | "DELETE"} Method */

/** An answer other than success. */
export class ApiError extends Error {
  /**
   * @param {number} status
   * @param {{error?: string, reason?: unknown, problems?: Problem[], preview?: Preview}} body
   */
  constructor(status, { error, reason, problems = [], preview }) {
    super(typeof reason === "string" ? reason : (toJson(reason) ?? `The broker answered with status ${status}.`));
    this.status = status;
    this.code = error;
    this.problems = problems;
    this.preview = preview;
  }
}

/**
 * Joins names into an API path.
 * @param {...string} names
 */
export function path(...names) {
  return names.map(encodeURIComponent).join("/");
}

/**
 * Sends a request, and throws unless it succeeds.
 * @param {Method} method
 * @param {string} target A path under /api/, with any query.
 * @param {{body?: object | string, signal?: AbortSignal}} [options] A string is sent as it is.
 */
export async function send(method, target, { body, signal } = {}) {
  // A browser resolves these as it would folders: purging the queue "." would delete the queue "contents".
  if (/\/\.\.?(\/|\?|$)/.test(target)) {
    throw new Error('A browser cannot address a name that is "." or "..". Use stowmq ctl for this one.');
  }
  const response = await fetch(`api/${target}`, {
    method,
    signal,
    body: typeof body === "object" ? toJson(body) : body,
    cache: "no-store",
    credentials: "omit",
    headers: { Authorization: authorization() ?? "", "Content-Type": "application/json", "X-Requested-With": "stowmq" },
  }).catch(notAnswering);
  if (response.ok) return response;

  // A 401 means either a refused operation or credentials that no longer work. Asking who we are tells which.
  if (response.status === 401 && target !== "whoami") await send("GET", "whoami").catch(signOutIfRefused);
  throw new ApiError(response.status, await bodyOf(response).then(Object, () => ({})));
}

/**
 * Reads an answer's JSON.
 * @template T
 * @param {Response} response
 * @returns {Promise<T>}
 */
export async function bodyOf(response) {
  return parseJson(await response.text().catch(notAnswering));
}

/**
 * @template T
 * @param {string} target
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export async function get(target, signal) {
  const timeout = AbortSignal.timeout(readTimeoutMs);
  return bodyOf(await send("GET", target, { signal: signal ? AbortSignal.any([signal, timeout]) : timeout }));
}

/**
 * @template T
 * @param {string} target
 * @param {object | string} body
 * @returns {Promise<T>}
 */
export async function post(target, body) {
  return bodyOf(await send("POST", target, { body }));
}

/**
 * Creates an object. A bare PUT would replace a user, vhost or policy of the same name without a word.
 * @param {string} target
 * @param {object} body
 */
export async function create(target, body) {
  const existing = await get(target).catch((/** @type {unknown} */ error) => {
    if (!hasStatus(error, 404)) throw error;
  });
  if (existing) throw new Error("That name is already in use.");
  await send("PUT", target, { body });
}

/**
 * @param {unknown} error
 * @param {number} status
 */
export function hasStatus(error, status) {
  return error instanceof ApiError && error.status === status;
}

/**
 * @param {unknown} cause
 * @returns {never}
 */
function notAnswering(cause) {
  throw new Error("The broker is not answering.", { cause });
}

/** @param {unknown} error */
function signOutIfRefused(error) {
  if (error instanceof ApiError && error.status === 401) dropSession(`You were signed out. ${refusalOf(error.message)}`);
}
