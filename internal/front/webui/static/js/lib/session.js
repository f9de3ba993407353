// Who is signed in. The credentials stay in this tab's session storage, and only api.js sends them.

/** @import { User } from "../types.js" */

const storageKey = "stowmq.authorization";

/** @type {User} */
let user = { name: "", tags: [] };

/** Returns the Authorization header to send, or null if nobody has signed in. */
export function authorization() {
  return sessionStorage.getItem(storageKey);
}

/**
 * @param {string} name
 * @param {string} password
 */
export function setCredentials(name, password) {
  const utf8 = new TextEncoder().encode(`${name}:${password}`);
  sessionStorage.setItem(storageKey, `Basic ${btoa(String.fromCharCode(...utf8))}`);
}

export function forgetCredentials() {
  sessionStorage.removeItem(storageKey);
}

/** Signs out. Reloading leaves nothing of this user's in memory for the next one. */
export function signOut() {
  forgetCredentials();
  location.reload();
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
