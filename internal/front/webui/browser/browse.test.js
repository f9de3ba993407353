// Browsing a queue, and sending its dead letters back.

import assert from "node:assert/strict";
import { addQueue, broker, fill, finish, publish, uiTest, vhost, visit } from "./fixture.js";
import { path, press, see } from "./harness.js";

/** @param {string} queue */
const depth = async (queue) => (await broker.api("GET", path("queues", vhost, queue))).messages_ready;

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
  const message = (/** @type {string} */ text) => page.getByRole("article").filter({ hasText: text });
  assert.equal(await message("never died").getByRole("button").count(), 0);
  await see(message("body 1."), "Rejected died in orders");

  await press(page, "Next");
  await see(page, "21–25 of 25");
  await press(message("body 22."), "Redrive");
  await finish(page, "Redrive message");
  await see(page, "21–24 of 24");
  assert.equal(await message("body 22.").count(), 0);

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
  await see(page, `${markup} died in ${markup}`);
  await press(page, "Redrive");
  await press(page, "Redrive message");
  await see(page.getByRole("dialog"), "1 stayed: their queue does not exist.");
  assert.equal(await page.locator("[data-planted]").count(), 0);
});
