// The durability page.

import { addQueue, broker, publish, row, uiTest, vhost, visit } from "./fixture.js";
import { path, see } from "./harness.js";

uiTest("findings show as text with their remedies, and go when they are mended", async (page) => {
  const name = "<b>brief</b>";
  await broker.api("PUT", path("queues", vhost, name), { durable: false });
  await addQueue("lasting");
  await publish("lasting", "transient");
  await visit(page, "durability");
  await see(row(page, "transient-queue"), `stowmq ctl alter_queue -p '${vhost}' '${name}' --durable true`);
  await see(row(page, "transient-messages"), "User guest");
  await broker.api("DELETE", path("queues", vhost, name));
  await broker.api("DELETE", path("queues", vhost, "lasting"));
  await see(page, "No findings");
});
