// The pages that show where things are, on three real nodes.

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { prepareCluster } from "./cluster.js";
import { card, finish, row, uiTest } from "./fixture.js";
import { guest, press, see, signIn } from "./harness.js";

uiTest("a node shows whom it waits for, and the leaders, members and lag as others stop", async (page) => {
  const { start, firstUrl: url, remove } = await prepareCluster();
  const waiting = start(0);
  while (!(await fetch(url).catch(() => undefined))?.ok) await Promise.race([waiting, setTimeout(50)]);
  await page.goto(`${url}/#/nodes`);
  await see(page, "waiting for other nodes of its cluster: n1, n2");
  const nodes = await Promise.all([waiting, start(1), start(2)]);
  try {
    const [first, second, last] = nodes;
    assert.ok(first && second && last);
    await first.api("PUT", "queues/%2F/orders", { durable: true, arguments: { "x-queue-type": "quorum" } });
    await last.api("PUT", "queues/%2F/plain", { durable: true });
    await signIn(page, guest);
    await see(row(page, "n2"), "running");
    await press(page, "Rebalance");
    await finish(page, "Rebalance leaders");

    await last.stop();
    await see(row(page, "n2"), "down");
    await first.api("POST", "exchanges/%2F/amq.default/publish", { routing_key: "orders", payload: "1", payload_encoding: "string", properties: {} });
    await page.getByRole("link", { name: "Queues" }).click();
    await see(row(page, "plain"), "down");
    await see(row(page, "orders"), "2/3");
    await see(row(page, "orders"), /lag \d/);
    await page.getByRole("link", { name: "orders" }).click();
    await see(card(page, "Members"), "leader");
    await see(card(page, "Members"), "down");

    await second.stop();
    await see(page, "This node has no majority, and is waiting for n1, n2");
    await page.getByRole("link", { name: "Overview" }).click();
    await see(page, "in 2 queues, of which 2 cannot be read");
    await see(page, "with an unknown number of consumers");
  } finally {
    await page.goto("about:blank");
    await Promise.all(nodes.map((node) => node.stop()));
    await remove();
  }
});
