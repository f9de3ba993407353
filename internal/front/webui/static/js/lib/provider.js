// Sign-in at an OAuth 2 provider, by authorization code with PKCE. The broker makes the challenge and redeems the code,
// and this tab keeps the state.

import { hasStatus, post } from "./api.js";
import { providerSession, setProviderSession } from "./session.js";

const attemptKey = "stowmq.attempt";
const retryMs = 5_000;
const longestTimerMs = 2 ** 31 - 1;

/**
 * @typedef {{state: string, verifier: string, hash: string}} Attempt
 * @typedef {{access_token: string, refresh_token?: string, expires_in?: number, sign_out_url?: string}} Tokens
 */

/** It is RabbitMQ's, so that a client that is registered for that needs no change. */
const redirectUri = () => new URL("js/oidc-oauth/login-callback.html", location.href).href;

/** Leaves for the provider's page. */
export async function beginSignIn() {
  /** @type {{url: string, state: string, verifier: string}} */
  const { url, state, verifier } = await post("auth/oauth/begin", { redirect_uri: redirectUri() });
  sessionStorage.setItem(attemptKey, JSON.stringify({ state, verifier, hash: location.hash }));
  location.assign(url);
}

/** Finishes a sign-in if the provider has just sent the user back, and keeps the token fresh from then on. */
export async function resumeSignIn() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return renewWhenDue();
  /** @type {Attempt | null} */
  const attempt = JSON.parse(sessionStorage.getItem(attemptKey) ?? "null");
  sessionStorage.removeItem(attemptKey);
  history.replaceState(null, "", location.pathname + (attempt?.hash ?? ""));
  // Otherwise a link could sign its reader in as somebody else.
  if (attempt?.state !== answer.get("state")) throw new Error("That sign-in was not begun in this tab. Try again.");
  if (!answer.has("code")) throw new Error(`The provider has refused the sign-in: ${answer.get("error_description") ?? answer.get("error")}`);
  await redeem({ code: answer.get("code"), verifier: attempt.verifier });
}

/** @param {object} grant */
async function redeem(grant) {
  const old = "refresh_token" in grant ? providerSession() : undefined;
  /** @type {Tokens} */
  const tokens = await post("auth/oauth/token", { ...grant, redirect_uri: redirectUri() });
  setProviderSession(tokens.access_token, {
    refreshToken: tokens.refresh_token,
    renewAt: tokens.expires_in ? Date.now() + tokens.expires_in * 1000 * 0.75 : undefined,
    signOutUrl: old?.signOutUrl ?? tokens.sign_out_url,
  });
  await renewWhenDue();
}

/** Without a refresh token, the first request after the expiry leads back to the sign-in page. */
async function renewWhenDue() {
  const { refreshToken, renewAt } = providerSession() ?? {};
  if (!refreshToken || !renewAt) return;
  if (Date.now() < renewAt) {
    setTimeout(renewWhenDue, Math.min(renewAt - Date.now(), longestTimerMs));
    return;
  }
  await redeem({ refresh_token: refreshToken }).catch((/** @type {unknown} */ error) => {
    if (!hasStatus(error, 400)) setTimeout(renewWhenDue, retryMs);
  });
}
