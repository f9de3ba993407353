// Notices when the broker stops answering, whatever the page is waiting for and however rarely it refreshes.

import { get } from "./api.js";
import { refreshUnlessPaused } from "./live.js";

// Together they bound the time until a hang is noticed.
const intervalMs = 2000;
const patienceMs = 6000;

/**
 * Returns why the broker does not serve, or nothing. It asks what costs the broker least and needs no login, so a
 * broker that is only slow to list its queues still passes.
 * @returns {Promise<unknown>}
 */
export function takePulse() {
  return get("version", AbortSignal.timeout(patienceMs)).then(() => undefined, (/** @type {unknown} */ error) => error);
}

/**
 * Tells each result of `takePulse` from now on, and refreshes the page when the broker is back.
 * @param {(failure: unknown) => void} tell
 */
export async function watchPulse(tell) {
  let failed = false;
  for (;;) {
    await new Promise((resolve) => window.setTimeout(resolve, intervalMs));
    if (document.hidden) continue;
    const failure = await takePulse();
    tell(failure);
    if (failed && !failure) refreshUnlessPaused();
    failed = Boolean(failure);
  }
}
