// Keeps what is on the screen up to date.

import { refreshSeconds } from "./preferences.js";

// A request that is slow for the broker is repeated less often: it rests this many times as long as it worked.
// It counts as slow only if it was so twice running, since the wait for a broker that hangs is no work of the broker's.
const restFactor = 4;

/** @type {Set<() => void>} */
const watchers = new Set();

/** Reloads everything that is being watched, as after a change. */
export function refreshAll() {
  for (const reload of watchers) reload();
}

/** Catches up after a time without refreshes. */
export function refreshUnlessPaused() {
  if (!document.hidden && Number(refreshSeconds.get()) > 0) refreshAll();
}

document.addEventListener("visibilitychange", refreshUnlessPaused);

/**
 * Loads and shows a value now and at each refresh, until `lifetime` ends. A hidden tab does not refresh.
 * Returns a function that reloads at once; the answer to a request that it overtakes is dropped.
 * @template T
 * @param {AbortSignal} lifetime
 * @param {{load: (signal: AbortSignal) => Promise<T>, show: (value: T) => void, fail: (error: unknown) => void, repeats?: () => boolean}} steps
 *   While `repeats` returns false, the refresh interval is ignored.
 */
export function watch(lifetime, { load, show, fail, repeats = () => true }) {
  let latest = new AbortController();
  let timer = 0;
  let workedBefore = 0;

  function cancel() {
    latest.abort();
    window.clearTimeout(timer);
  }

  async function reload() {
    cancel();
    if (lifetime.aborted) return;
    latest = new AbortController();
    const { signal } = latest;
    const started = performance.now();
    let worked = 0;
    try {
      const value = await load(signal);
      worked = performance.now() - started;
      if (!signal.aborted) show(value);
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
    const interval = Number(refreshSeconds.get()) * 1000;
    if (signal.aborted || !interval || !repeats() || document.hidden) return;
    timer = window.setTimeout(reload, Math.max(interval, restFactor * Math.min(worked, workedBefore)));
    workedBefore = worked;
  }

  watchers.add(reload);
  lifetime.addEventListener("abort", () => {
    watchers.delete(reload);
    cancel();
  });
  void reload();
  return reload;
}
