// Finding a message by its id, and the drawing of its way.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { addQueue, assertFits, broker, card, onPhone, publish, uiTest, vhost } from "./fixture.js";
import { path, see } from "./harness.js";

/**
 * @param {Page} page
 * @param {string} id
 */
async function find(page, id) {
  await page.getByLabel("Find a message by id").fill(id);
  await page.keyboard.press("Enter");
}

/**
 * @param {string} queue
 * @param {string} ackmode
 */
const take = (queue, ackmode) => broker.api("POST", path("queues", vhost, queue, "get"), { count: 1, ackmode, encoding: "auto" });

uiTest("the box finds an order from any page, and its way is drawn and kept up to date", async (page) => {
  const retains = { "x-retention-age": "1h" };
  await broker.api("PUT", path("exchanges", vhost, "shop"), { type: "fanout", durable: true });
  await addQueue("parked", retains);
  await addQueue("billing", { ...retains, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "parked" });
  await addQueue("shipping", retains);
  for (const queue of ["billing", "shipping"]) await broker.api("POST", path("bindings", vhost, "e", "shop", "q", queue), {});
  const id = "order #1042/a?b&c";
  await broker.api("POST", path("exchanges", vhost, "shop", "publish"), {
    routing_key: "order.new", payload: "{}", payload_encoding: "string", properties: { message_id: id, correlation_id: "cart-7" },
  });
  await publish("shipping", "{}", { message_id: "label", correlation_id: "cart-7" });
  await take("shipping", "ack_requeue_false");
  await take("billing", "reject_requeue_false");

  await find(page, id);
  const stages = card(page, `Message ${id}`).locator(".way > li");
  await see(stages.nth(1), "Rejected in billing");
  await see(stages.nth(0), "Through shop with the key order.new");
  await see(stages.nth(0), "Dead-lettered");
  const headings = async () => Promise.all((await stages.all()).map((stage) => stage.locator(".stop header").allTextContents()));
  assert.deepEqual(await headings(), [["billingDead-lettered", "shippingAcked"], ["parkedReady"]]);

  await take("parked", "ack_requeue_false");
  await find(page, id);
  await see(stages.nth(1), "Acked");
  await page.reload();
  await see(page, "3 copies in all virtual hosts");
  assert.equal(await page.getByLabel("Find a message by id").inputValue(), id);

  await find(page, "cart-7");
  await see(card(page, "Message label"), "Ready");
  await onPhone(page);
  await assertFits(page);
  await find(page, "order");
  await see(page, "No queue that you may read has it");
});

uiTest("a queue that has forgotten a message is drawn from its headers, which stay text", async (page) => {
  const markup = `<img src=x onerror=alert(1) data-planted>`;
  await addQueue("written");
  await publish("written", "", { message_id: markup, headers: { "x-death": [{ queue: markup, reason: "constructor", count: 3 }] } });
  await find(page, markup);
  await see(page.locator(".stop.past"), markup);
  await see(page, `constructor in ${markup}, 3 times`);
  assert.equal(await page.locator("[data-planted]").count(), 0);
});

uiTest("a search that has not looked everywhere says so", async (page) => {
  await page.route("**/api/messages?*", (route) => route.fulfill({ json: [], headers: { "X-Incomplete": 'No node has answered for the queue "far".' } }));
  await find(page, "1042");
  await see(page.getByRole("alert"), 'There may be more. No node has answered for the queue "far".');
  await see(page, "It has not been found");
});
