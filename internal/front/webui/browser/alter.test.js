// Altering queues and exchanges.

import assert from "node:assert/strict";
import { broker, fill, finish, uiTest, vhost, visit } from "./fixture.js";
import { path, press } from "./harness.js";

uiTest("a queue is made durable, and loses one argument and gains another", async (page) => {
  const target = path("queues", vhost, "brief");
  await broker.api("PUT", target, { durable: false, arguments: { "x-max-length": 5 } });
  await visit(page, "queues");
  await page.getByRole("link", { name: "brief" }).click();
  await press(page, "Alter");
  await fill(page, { Durability: "Durable" });
  await page.getByRole("button", { name: "Remove" }).first().click(); // the second row is the queue's type
  await press(page, "Message TTL (ms)");
  await page.keyboard.type("60000");
  await finish(page, "Alter queue");
  const { durable, arguments: args } = await broker.api("GET", target);
  assert.deepEqual([durable, args], [true, { "x-message-ttl": 60000, "x-queue-type": "classic" }]);
});
