// Who is signed in. The credentials stay in this tab's session storage, and only api.js sends them.

/** @import { User } from "../types.js" */

const storageKey = "stowmq.authorization";
const providerKey = "stowmq.provider";
const reasonKey = "stowmq.signed-out";

/** @typedef {{refreshToken?: string, renewAt?: number, signOutUrl?: string}} ProviderSession */

/** @type {User} */
let user = { name: "", tags: [] };

/** @type {string | undefined} Credentials that the broker has yet to accept. They are not stored, so a reload forgets them. */
let offered;

/** Set once the user has signed out, and the browser is on its way to the provider. The page runs on until that answers. */
let isLeaving = false;

/** Returns the Authorization header to send, or null if nobody has signed in. */
export function authorization() {
  return offered ?? sessionStorage.getItem(storageKey);
}

/**
 * @param {string} name
 * @param {string} password
 */
function basic(name, password) {
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${name}:${password}`)))}`;
}

/**
 * @param {string} name
 * @param {string} password
 */
export function setCredentials(name, password) {
  sessionStorage.setItem(storageKey, basic(name, password));
}

/**
 * Keeps credentials only if `enter` succeeds with them. Those of an earlier session go either way.
 * @param {string} name
 * @param {string} password
 * @param {() => Promise<void>} enter
 */
export async function tryCredentials(name, password, enter) {
  forgetCredentials();
  offered = basic(name, password);
  try {
    await enter();
    setCredentials(name, password);
  } finally {
    offered = undefined;
  }
}

/**
 * @param {string} token
 * @param {ProviderSession} session
 */
export function setProviderSession(token, session) {
  if (isLeaving) return; // a renewal that was under way
  sessionStorage.setItem(storageKey, `Bearer ${token}`);
  sessionStorage.setItem(providerKey, JSON.stringify(session));
}

/** @returns {ProviderSession | null} */
export function providerSession() {
  return JSON.parse(sessionStorage.getItem(providerKey) ?? "null");
}

export function forgetCredentials() {
  sessionStorage.removeItem(storageKey);
  sessionStorage.removeItem(providerKey);
}

/**
 * Leads back to the sign-in page. Reloading leaves nothing of this user's in memory for the next one.
 * @param {string} [reason] What that page says, unless the user has asked to leave.
 */
export function dropSession(reason) {
  // A reload would stop the browser on its way, and the session with the provider would live on.
  if (isLeaving) return;
  // Requests that are still under way are refused too, only because the credentials are gone by then.
  if (reason && authorization()) sessionStorage.setItem(reasonKey, reason);
  forgetCredentials();
  location.reload();
}

/** Returns, once, why the last session was dropped. */
export function takeSignOutReason() {
  const reason = sessionStorage.getItem(reasonKey) ?? undefined;
  sessionStorage.removeItem(reasonKey);
  return reason;
}

/**
 * Says why credentials that used to work are refused. The broker does not tell a wrong password from a missing user.
 * @param {string} reason The broker's.
 */
export function refusalOf(reason) {
  if (reason === "Not management user") return "The account no longer has a management tag.";
  return providerSession() ? "The session with the provider has ended." : "The password has been changed, or the account has been deleted.";
}

/** Signs out at the provider too, if there is one, or it would let the next person in without a question. */
export function signOut() {
  const address = providerSession()?.signOutUrl;
  if (!address) return dropSession();
  isLeaving = true;
  forgetCredentials();
  addEventListener("pageshow", () => location.reload()); // if Back brings this page out of the browser's cache
  const url = new URL(address);
  url.searchParams.set("post_logout_redirect_uri", new URL(".", location.href).href);
  location.assign(url);
}

/** @param {User} signedIn */
export function setUser(signedIn) {
  user = signedIn;
}

export function currentUser() {
  return user;
}

/**
 * Reports whether the user has a tag's rights. This only decides what to show; the API enforces them.
 * @param {"administrator" | "policymaker" | "monitoring"} tag
 */
export function may(tag) {
  return user.tags.includes(tag) || user.tags.includes("administrator");
}
