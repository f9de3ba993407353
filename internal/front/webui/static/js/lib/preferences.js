// Choices that the browser remembers.

/**
 * @param {string} name
 * @param {string} initial
 * @param {Storage} storage
 */
function preference(name, initial, storage) {
  const key = `stowmq.${name}`;
  return {
    get: () => storage.getItem(key) ?? initial,
    set: (/** @type {string} */ value) => storage.setItem(key, value),
  };
}

/** "light", "dark", or "system". */
export const theme = preference("theme", "system", localStorage);

/** Seconds between refreshes; 0 pauses them. */
export const refreshSeconds = preference("refresh", "2", localStorage);

/** The vhost that lists are limited to; "" for all. */
export const vhostFilter = preference("vhost", "", sessionStorage);
