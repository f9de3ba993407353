// Browsing and searching a queue, and what can be done there: redrives, removals, moves and replays.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { addQueue, assertFits, broker, clusterTest, fill, finish, onPhone, publish, uiTest, vhost, visit } from "./fixture.js";
import { path, press, see } from "./harness.js";

/** @param {string} queue */
const depth = async (queue) => (await broker.api("GET", path("queues", vhost, queue))).messages_ready;

/**
 * Opens the row of a message, and returns it.
 * @param {Page} page
 * @param {string} text
 */
async function open(page, text) {
  const row = page.locator("details").filter({ hasText: text });
  await row.locator("summary").click();
  await see(row, "Arrived");
  return row;
}

/**
 * Waits for the list to have these bodies and no others.
 * @param {Page} page
 * @param {...string} bodies
 */
const seeBodies = (page, ...bodies) => page.waitForFunction(
  (wanted) => [...document.querySelectorAll(".excerpt")].map((excerpt) => excerpt.textContent).join() === wanted, bodies.join());

uiTest("dead letters are paged through, and go back one at a time, by a filter or all together", async (page) => {
  await addQueue("dead");
  const toDead = { "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead" };
  await addQueue("orders", toDead);
  await addQueue("mail", toDead);
  await publish("dead", "never died");
  for (let i = 1; i <= 24; i++) await publish(i <= 20 ? "orders" : "mail", `body ${i}.`);
  for (const [queue, ready] of Object.entries({ orders: 21, mail: 25 })) {
    await broker.api("POST", path("queues", vhost, queue, "get"), { count: 99, ackmode: "reject_requeue_false", encoding: "auto" });
    await visit(page, "queues", vhost, "dead");
    await press(page, "Browse messages");
    await see(page, `1–20 of ${ready}`);
  }
  assert.equal(await (await open(page, "never died")).getByRole("button", { name: "Redrive" }).count(), 0);
  await see(await open(page, "body 1."), "Rejected died in orders");

  await press(page, "Next");
  await see(page, "21–25 of 25");
  await page.reload();
  await press(await open(page, "body 22."), "Redrive");
  await finish(page, "Redrive message");
  await see(page, "21–24 of 24");
  assert.equal(await page.getByText("body 22.").count(), 0);

  await press(page, "Redrive dead letters");
  await fill(page, { "Only for the reason": "Expired" });
  await press(page, "Redrive messages");
  await see(page.getByRole("dialog"), "No ready dead letter matches");
  await fill(page, { "Only for the reason": "Rejected", "Only if that is the queue": "mail", "At most": "2" });
  await finish(page, "Redrive messages");
  assert.deepEqual([await depth("mail"), await depth("orders")], [3, 0]);

  await press(page, "Redrive dead letters");
  await finish(page, "Redrive messages");
  await see(page, "Moved 21 messages.");
  await see(page, "never died");
  assert.deepEqual([await depth("dead"), await depth("mail"), await depth("orders")], [1, 4, 20]);
});

uiTest("a death that a client wrote stays text", async (page) => {
  const markup = `<img src=x onerror=alert(1) data-planted>`;
  await addQueue("written");
  await publish("written", markup, { headers: { "x-death": [{ queue: markup, reason: markup }] } });
  await visit(page, "queues", vhost, "written", "messages");
  await page.locator("summary").click();
  await see(page, `${markup} died in ${markup}`);
  await press(page, "Redrive");
  await press(page, "Redrive message");
  await see(page.getByRole("dialog"), "1 stayed: their queue does not exist.");
  assert.equal(await page.locator("[data-planted]").count(), 0);
});

uiTest("a search is in the address, finds what waits for a retry, and its messages can be removed or moved", async (page) => {
  await addQueue("parked");
  await addQueue("work", { "x-delayed-retry-type": "all", "x-delayed-retry-min": 3_600_000 });
  const connection = await broker.connect(vhost, "work");
  const channel = await connection.createConfirmChannel();
  for (let i = 1; i <= 5000; i++) channel.sendToQueue("work", Buffer.from(`order ${i}.`), { headers: i % 200 === 1 ? { shop: "Zürich & co" } : {} });
  await channel.waitForConfirms();
  const first = await channel.get("work");
  assert.ok(first);
  channel.reject(first, true);
  await channel.close();
  await connection.close();

  await visit(page, "queues", vhost, "work", "messages");
  await see(page, "1–20 of 5,000");
  await page.getByRole("searchbox", { name: "Search the messages" }).fill("zürich & co");
  await see(page, "Found 20 messages among 3,801 so far.");
  await see(await open(page, "order 1."), "Next try");
  await press(page, "Next");
  await see(page, "Found 25 messages among 5,000.");
  await page.reload();
  await seeBodies(page, "order 4001.", "order 4201.", "order 4401.", "order 4601.", "order 4801.");

  await press(await open(page, "order 4201."), "Remove");
  await finish(page, "Remove message");
  await press(await open(page, "order 4601."), "Move");
  await fill(page, { "To the queue": "absent" });
  await press(page, "Move message");
  await see(page.getByRole("dialog"), "no queue 'absent'");
  await fill(page, { "To the queue": "parked" });
  await finish(page, "Move message");
  await seeBodies(page, "order 4001.", "order 4401.", "order 4801.");
  assert.deepEqual([await depth("work"), await depth("parked")], [4997, 1]);

  await onPhone(page);
  await page.getByLabel("Until").fill("1h");
  await page.keyboard.press("Enter");
  await see(page, "No messages match");
  await assertFits(page);
});

uiTest("a search that takes long can be stopped", async (page) => {
  await addQueue("slow");
  await page.route(/\/messages\?search=/, () => {}); // never answered
  await page.goto(`${broker.url}/#/${path("queues", vhost, "slow", "messages")}?search=x`);
  await Promise.all([page.waitForEvent("requestfailed"), press(page, "Stop")]);
  await see(page, "and was stopped.");
});

clusterTest("a purge is undone by a replay, through a node that does not lead the queue", async (page, [, second]) => {
  const queue = path("queues", vhost, "kept");
  await second.api("PUT", queue, { durable: true, arguments: { "x-queue-type": "quorum", "x-retention-age": "1D" } });
  for (const payload of ["one", "two", "three"]) {
    await second.api("POST", path("exchanges", vhost, "amq.default", "publish"), { routing_key: "kept", payload, payload_encoding: "string", properties: {} });
  }
  await second.api("POST", `${queue}/get`, { count: 1, ackmode: "ack_requeue_false", encoding: "auto" });
  await second.api("DELETE", `${queue}/contents`);

  await visit(page, "queues", vhost, "kept", "messages");
  await see(page, "No messages are ready or waiting");
  await press(page, "Replay retained messages");
  await see(page, "This would replay 3 messages (11 B) to “kept”.");
  await fill(page, { "Only those that were": "Purged", "Messages a second": "20" });
  await see(page, "This would replay 2 messages");
  await finish(page, "Replay messages");
  await seeBodies(page, "two", "three");
  await see(await open(page, "two"), "x-replayed-from: kept");

  await page.getByLabel("State").selectOption("Acked");
  await press(await open(page, "one"), "Replay");
  await finish(page, "Replay message");
  await page.getByLabel("State").selectOption("Ready");
  await seeBodies(page, "two", "three", "one");
});
