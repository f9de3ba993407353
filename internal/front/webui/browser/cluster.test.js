// The pages that show where things are, on three real nodes.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { card, finish, row, uiTest } from "./fixture.js";
import { guest, press, see, signIn, startBroker } from "./harness.js";

/** Nodes must know each other's ports before they start. */
async function freePorts() {
  const servers = [0, 1, 2].map(() => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => /** @type {import("node:net").AddressInfo} */ (server.address()).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

uiTest("nodes and queues show their leaders, members and lag when a node stops", async (page) => {
  const dir = await mkdtemp(join(tmpdir(), "stowmq-ui-"));
  const secret = join(dir, "secret");
  await writeFile(secret, "the secret of a test cluster", { mode: 0o600 });
  const peers = (await freePorts()).map((port, i) => `n${i}=127.0.0.1:${port}`);
  const nodes = await Promise.all(peers.map((_, i) =>
    startBroker(`node_name = n${i}\ncluster_peers = ${peers.join(",")}\ncluster_secret_file = ${secret}\n`)));
  try {
    const [first, , last] = nodes;
    assert.ok(first && last);
    await first.api("PUT", "queues/%2F/orders", { durable: true, arguments: { "x-queue-type": "quorum" } });
    await last.api("PUT", "queues/%2F/plain", { durable: true });
    await page.goto(`${first.url}/#/nodes`);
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
  } finally {
    await page.goto("about:blank");
    await Promise.all(nodes.map((node) => node.stop()));
    await rm(dir, { recursive: true });
  }
});
