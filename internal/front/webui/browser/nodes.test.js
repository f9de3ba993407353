// What the pages say of other nodes and their clients, on three of them and over HTTPS.

import assert from "node:assert/strict";
import { card, clusterTest, row, vhost, visit } from "./fixture.js";
import { path, see } from "./harness.js";

clusterTest("the slow consumer of twelve stands out, whichever node it is on", async (page, nodes) => {
  await nodes[0].api("PUT", path("queues", vhost, "work"), { durable: true, arguments: { "x-queue-type": "quorum" } });
  const slow = 11;
  const connections = await Promise.all(Array.from({ length: 12 }, async (_, i) => {
    const connection = await (nodes[i % 3] ?? nodes[0]).connect(vhost, `worker-${i}`);
    const channel = await connection.createChannel();
    await channel.prefetch(i === slow ? 5 : 1);
    await channel.consume("work", (message) => message && i !== slow && channel.ack(message));
    return connection;
  }));
  const producer = await nodes[0].connect(vhost, "producer");
  const channel = await producer.createChannel();
  const producing = setInterval(() => connections.forEach(() => channel.sendToQueue("work", Buffer.from("job"))), 100);
  try {
    await visit(page, "queues", vhost, "work");
    const consumers = card(page, "Consumers").locator("tbody tr");
    await see(consumers.first().filter({ hasText: `worker-${slow}` }), "slow");
    await see(consumers.first().locator("[data-label=Unacked]"), /^5$/);
    await see(consumers.nth(1).locator("[data-label=Acks]"), /^[1-9][\d.]*\/s$/);

    await visit(page, "consumers");
    for (const [search, found] of Object.entries({ "unacked > 1": slow, "WORKER-7": 7, "acks < 0.1": slow })) {
      await page.getByLabel("Search consumers").fill(search);
      await row(page, `worker-${found}`).and(page.locator("tr:only-child")).waitFor();
    }
  } finally {
    clearInterval(producing);
    await Promise.all([producer, ...connections].map((connection) => connection.close()));
  }
});

clusterTest("every page says when a node is down", async (page, nodes) => {
  assert.match(page.url(), /^https:/);
  assert.equal(await page.getByRole("alert").count(), 0);
  await nodes[2].stop();
  for (const link of await page.getByRole("navigation", { name: "Main" }).getByRole("link").all()) {
    await link.click();
    await link.and(page.locator("[aria-current]")).waitFor();
    await see(page, "The node n2 is down");
  }
});
