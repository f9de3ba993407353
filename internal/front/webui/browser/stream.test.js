// Streams.

import assert from "node:assert/strict";
import { assertFits, broker, fill, finish, onPhone, publish, uiTest, vhost, visit } from "./fixture.js";
import { path, press, see } from "./harness.js";

uiTest("a stream is declared, shows its offsets, and offers nothing that takes messages out", async (page) => {
  await visit(page, "queues");
  await press(page, "Add a new queue");
  await fill(page, { Name: "log", "Virtual host": vhost, Type: "stream" });
  assert.equal(await page.getByLabel("Auto delete").isVisible(), false);
  await press(page, "Max age, such as 7D");
  await page.keyboard.type("7D");
  await finish(page, "Add queue");
  assert.deepEqual((await broker.api("GET", path("queues", vhost, "log"))).arguments, { "x-max-age": "7D", "x-queue-type": "stream" });

  await publish("log", "first");
  await publish("log", "second");
  await page.getByRole("link", { name: "log", exact: true }).click();
  await page.locator(".tile", { hasText: "Next offset2for" }).waitFor();
  for (const name of ["Purge", "Move messages", "Get messages"]) {
    assert.equal(await page.getByRole("button", { name, exact: true }).isVisible(), false, name);
  }
  await onPhone(page);
  await assertFits(page);
  await press(page, "Browse messages");
  await see(page, "second");
});
