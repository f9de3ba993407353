// The web UI under management.path_prefix, where a proxy passes on nothing else.

import assert from "node:assert/strict";
import { test } from "node:test";
import { guest, path, patienceMs, see, signIn, startBroker, startBrowser } from "./harness.js";

test("every request of every section stays under the prefix", async (t) => {
  const [broker, browser] = await Promise.all([startBroker("management.path_prefix = /ops/mq"), startBrowser()]);
  t.after(() => Promise.all([broker.stop(), browser.close()]));
  await broker.api("PUT", path("queues", "/", "a/b"), { durable: true });
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(patienceMs);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("response", (response) => {
    if (!response.url().startsWith(`${broker.url}/ops/mq`) || response.status() === 404) faults.push(response.url());
  });

  await page.goto(`${broker.url}/ops/mq`);
  await signIn(page, guest);
  await page.getByRole("heading", { name: "Overview" }).waitFor();
  const sections = await page.locator("nav a").all();
  assert.ok(sections.length > 1);
  for (const link of sections) {
    await link.click();
    await link.and(page.locator("[aria-current]")).waitFor();
  }
  await page.goto(`${broker.url}/ops/mq/#/${path("queues", "/", "a/b")}`);
  await page.reload();
  await see(page, "a/b");
  await page.locator(".tile", { hasText: "Ready0" }).waitFor();
  assert.deepEqual(faults, []);
});
