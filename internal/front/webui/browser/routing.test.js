// The pages for queues, exchanges, bindings and clients.

import assert from "node:assert/strict";
import { once } from "node:events";
import { addQueue, broker, card, fill, finish, publish, row, seeReady, uiTest, vhost, visit } from "./fixture.js";
import { path, press, see } from "./harness.js";

uiTest("an exchange is added with every option, and deleted after a confirmation", async (page) => {
  await page.getByRole("link", { name: "Exchanges" }).click();
  await press(page, "Add a new exchange");
  await fill(page, { Name: "amq.mine", "Virtual host": vhost, Type: "topic", Durability: "Durable", "Auto delete": true, Internal: true });
  await press(page, "Alternate exchange");
  await page.keyboard.type("spare");
  await press(page, "Add exchange");
  await page.getByRole("dialog").getByRole("alert").waitFor();
  await fill(page, { Name: "mine" });
  await finish(page, "Add exchange");

  const target = path("exchanges", vhost, "mine");
  const { type, durable, auto_delete, internal, arguments: args } = await broker.api("GET", target);
  assert.deepEqual([type, durable, auto_delete, internal, args], ["topic", true, true, true, { "alternate-exchange": "spare" }]);
  await row(page, "mine").waitFor();
  assert.deepEqual(await row(page, "mine").locator(".badge").allTextContents(), ["D", "AD", "I", "AE missing"]);

  await page.getByRole("link", { name: "mine" }).click();
  await press(page, "Delete");
  await finish(page, "Cancel");
  assert.ok(await broker.exists(target));
  await press(page, "Delete");
  await finish(page, "Delete exchange");
  await page.getByRole("heading", { name: "Exchanges" }).waitFor();
  assert.ok(!(await broker.exists(target)));
});

uiTest("a queue is added, published to, read, purged and deleted", async (page) => {
  await visit(page, "queues");
  await press(page, "Add a new queue");
  await fill(page, { Name: "orders", "Virtual host": vhost });
  await press(page, "Dead-letter exchange");
  await page.keyboard.type("amq.fanout");
  await press(page, "Message TTL (ms)");
  await page.keyboard.type("soon");
  await press(page, "Add queue");
  await see(page, "x-message-ttl is not a valid Number");
  await fill(page, { Value: "3600000" });
  await finish(page, "Add queue");
  await row(page, "orders").waitFor();
  assert.deepEqual(await row(page, "orders").locator(".badge").allTextContents(), ["D", "TTL", "DLX"]);

  await page.getByRole("link", { name: "orders" }).click();
  await press(page, "Get messages");
  await see(page, "No messages are ready");
  await press(page, "Publish message");
  await fill(page, { Payload: "first ✓" });
  await finish(page, "Publish");
  await publish("orders", "second");
  await seeReady(page, 2);
  await press(page, "Get messages");
  await see(page.locator("pre"), "first ✓");
  await see(page, "delivery_mode: 2");

  await page.getByLabel("Afterwards").selectOption("Acknowledge and remove them");
  await press(page, "Get messages");
  await finish(page, "Remove messages");
  await seeReady(page, 1);
  await press(page, "Purge");
  await finish(page, "Cancel");
  assert.equal((await broker.api("GET", path("queues", vhost, "orders"))).messages_ready, 1);
  await press(page, "Purge");
  await finish(page, "Purge queue");
  await seeReady(page, 0);

  await press(page, "Delete");
  await finish(page, "Delete queue");
  await visit(page, "queues", vhost, "orders");
  await see(page, "Queue “orders” does not exist");
});

uiTest("bindings are added, drawn through a cycle, searched and removed", async (page) => {
  await addQueue("ledger");
  await broker.api("PUT", path("exchanges", vhost, "events"), { type: "topic", durable: true });
  await broker.api("PUT", path("exchanges", vhost, "audit"), { type: "fanout", durable: true });
  await broker.api("POST", path("bindings", vhost, "e", "audit", "q", "ledger"), {});
  await broker.api("POST", path("bindings", vhost, "e", "audit", "e", "events"), {});

  await visit(page, "exchanges", vhost, "events");
  const drawing = card(page, "Where its messages go");
  await see(drawing, "No bindings");
  await press(page, "Add a binding");
  await fill(page, { To: "Exchange", Destination: "audit", "Routing key": "paid/100%.#" });
  await finish(page, "Bind");
  await see(drawing, "paid/100%.#");
  assert.deepEqual(await drawing.getByRole("link").allTextContents(), ["events", "audit", "events", "ledger"]);

  await press(page, "Publish message");
  await fill(page, { "Routing key": "unpaid" });
  await press(page, "Publish");
  await see(page, "no queue received it");
  await fill(page, { "Routing key": "paid/100%.eu" });
  await finish(page, "Publish");

  await visit(page, "bindings");
  await page.getByRole("searchbox").fill("PAID/");
  await row(page, "ledger").first().waitFor({ state: "detached" });
  await press(row(page, "paid/100%.#"), "Unbind");
  await finish(page, "Remove binding");
  await see(page, "Nothing matches “PAID/”");
});

uiTest("a client shows with its consumer and channel, and can be closed", async (page) => {
  await addQueue("work");
  const connection = await broker.connect(vhost, "billing-7");
  const channel = await connection.createChannel();
  await channel.prefetch(17);
  await channel.consume("work", () => {}, { consumerTag: "biller" });

  await visit(page, "consumers");
  await see(row(page, "biller"), /^17$/);
  await visit(page, "queues", vhost, "work");
  await see(card(page, "Consumers"), "biller");
  await visit(page, "connections");
  await page.getByLabel("Virtual host").selectOption(vhost);
  await page.getByRole("link", { name: "billing-7" }).click();
  await see(card(page, "Client properties"), "product: amqplib");
  await card(page, "Channels").getByRole("cell").first().waitFor();

  await press(page, "Close");
  await Promise.all([once(connection, "close"), finish(page, "Close connection")]);
  await see(page, "No connections");
});

uiTest("the overview charts rates, backlog and syncs", async (page) => {
  await addQueue("charted");
  const connection = await broker.connect(vhost, "publisher");
  const channel = await connection.createConfirmChannel();
  const publishing = setInterval(() => channel.sendToQueue("charted", Buffer.from("x"), { persistent: true }), 50);
  try {
    for (const title of ["Message rates", "Backlog", "Sync time", "Messages per sync"]) {
      await see(card(page, title).locator(".legend .series-0"), /[1-9]/);
      await card(page, title).locator('.series-0 .line[d*="L"]').waitFor({ state: "attached" });
    }
  } finally {
    clearInterval(publishing);
    await connection.close();
  }
});

uiTest("the keyboard alone adds a queue, and refreshes disturb neither focus nor forms", async (page) => {
  /** @param {string} selector */
  const focusOn = (selector) => page.locator(`${selector}:focus`).waitFor();
  await page.getByRole("link", { name: "Queues" }).press("Enter");
  await page.getByLabel("Virtual host").selectOption(vhost);
  await page.getByRole("button", { name: "Skip to content" }).press("Enter");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await focusOn("dialog input");
  await page.keyboard.press("Escape");
  await focusOn('button:text("Add a new queue")');
  await page.keyboard.press("Enter");
  await focusOn("dialog input");
  await page.keyboard.type("typed");
  await addQueue("typed-elsewhere");
  await page.locator("tr", { hasText: "typed-elsewhere" }).waitFor();
  await page.keyboard.type("-here\n");
  await row(page, "typed-here").waitFor();

  await page.keyboard.press("/");
  await page.keyboard.type("typed-");
  await page.waitForURL(/search=typed-/);
  await page.getByRole("link", { name: "typed-here" }).focus();
  await addQueue("typed-above");
  await publish("typed-here", "x");
  await row(page, "typed-above").waitFor();
  await see(row(page, "typed-here"), /^1$/);
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "typed-here" }).waitFor();
  await page.goBack();
  assert.equal(await page.getByRole("searchbox").inputValue(), "typed-");
});

uiTest("10,000 queues are paged, sorted and searched by the broker", async (page) => {
  const queues = Array.from({ length: 10_000 }, (_, i) => ({
    vhost: "many", name: `q${String(i).padStart(5, "0")}`, durable: true, auto_delete: false, arguments: {},
  }));
  const permissions = [{ user: "guest", vhost: "many", configure: ".*", write: ".*", read: ".*" }];
  await broker.api("POST", "definitions", { vhosts: [{ name: "many" }], permissions, queues });
  await visit(page, "queues");
  await page.getByLabel("Virtual host").selectOption("many");
  await see(page, "1–50 of 10,000");

  const answer = page.waitForResponse(/api\/queues\/many.*page=200/);
  await press(page, "Last");
  assert.ok((await (await answer).body()).length < 50_000, "one page is fetched, not the whole list");
  await row(page, "q09999").waitFor();
  await press(page, "Name");
  await see(page, "1–50 of 10,000");
  assert.equal(await page.locator("tbody a").first().textContent(), "q09999");
  await page.getByRole("searchbox").fill("q042");
  await see(page, "1–50 of 100");

  await visit(page, "bindings");
  await see(page, "1–50 of 10,000");
  await page.goto(`${broker.url}/#/queues?page=999`);
  await see(page, "9,951–10,000 of 10,000");
});
