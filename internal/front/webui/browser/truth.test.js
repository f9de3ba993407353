// The pages show what is there: exact figures, what is missing, who is slow, and when the broker is away.

import assert from "node:assert/strict";
import { addQueue, broker, card, fill, finish, previewImport, row, uiTest, vhost, visit } from "./fixture.js";
import { guest, path, press, see, signIn } from "./harness.js";

const large = "1234567890123456789";

/**
 * Returns an answer unparsed, since this side would round its numbers too.
 * @param {string} target
 */
const textAt = async (target) => (await broker.request("GET", target)).text();

uiTest("64-bit integers stay exact in headers, arguments, policies and limits", async (page) => {
  await addQueue("exact");
  await visit(page, "queues", vhost, "exact");
  await press(page, "Publish message");
  await press(page.getByRole("group", { name: "Headers" }), "Add");
  await fill(page, { Key: "order", Value: "12345678901234567891", "Kind of value": "Number" });
  await press(page, "Publish");
  await see(page, "does not fit the signed 64 bits");
  await fill(page, { Value: large });
  await finish(page, "Publish");
  assert.match(await textAt(path("queues", vhost, "exact", "messages")), new RegExp(`"order": ?${large}\\b`));
  await press(page, "Get messages");
  await see(page, `order: ${large}`);

  await press(page, "Alter");
  await press(page, "Max bytes");
  await page.keyboard.type(large);
  await finish(page, "Alter queue");
  await see(page, `x-max-length-bytes: ${large}`);

  await visit(page, "policies");
  await press(page, "Add a policy");
  await fill(page, { Name: "exact", "Virtual host": vhost, Pattern: "^none$", Priority: large });
  await press(page, "Max length");
  await page.keyboard.type(large);
  await finish(page, "Save policy");
  await see(page, "1,234,567,890,123,456,789");
  await press(row(page, `max-length: ${large}`), "Edit");
  await finish(page, "Save policy");
  assert.equal((await textAt(path("policies", vhost, "exact"))).split(large).length, 3);
});

uiTest("a message with an unknown property is not published", async (page) => {
  await addQueue("typed");
  await visit(page, "queues", vhost, "typed");
  await press(page, "Publish message");
  await press(page.getByRole("group", { name: "Properties" }), "Add");
  await fill(page, { Key: "content-type", Value: "text/plain" });
  await press(page, "Publish");
  await see(page, "Did you mean content_type?");
  assert.equal((await broker.api("GET", path("queues", vhost, "typed"))).messages, 0);
  await fill(page, { Key: "content_type" });
  await finish(page, "Publish");
  assert.match(await textAt(path("queues", vhost, "typed", "messages")), /"content_type": ?"text\/plain"/);
});

uiTest("a file without definitions is not said to match the broker", async (page) => {
  await visit(page, "definitions");
  for (const file of [{}, { name: "a-package", version: "1.0.0" }]) {
    await previewImport(page, { vhosts: [{ name: vhost }] });
    await see(page, "The broker already matches this file");
    await previewImport(page, file);
    await see(page, "This file has no definitions");
    assert.equal(await page.getByText("already matches").count(), 0);
  }
});

uiTest("a dead-letter or alternate exchange is marked for as long as it is missing", async (page) => {
  await addQueue("orphan", { "x-dead-letter-exchange": "later" });
  await broker.api("PUT", path("exchanges", vhost, "front"), { type: "direct", arguments: { "alternate-exchange": "later" } });
  await visit(page, "queues");
  await see(row(page, "orphan"), "DLX missing");
  await page.getByRole("link", { name: "orphan" }).click();
  await see(card(page, "Settings"), "does not exist");
  await visit(page, "exchanges", vhost, "front");
  await see(page, "AE missing");
  const drawing = card(page, "Where its messages go");
  await see(drawing, "does not exist");
  assert.equal(await drawing.getByRole("link", { name: "later" }).count(), 0);

  await broker.api("PUT", path("exchanges", vhost, "later"), { type: "fanout" });
  await drawing.getByRole("link", { name: "later" }).waitFor();
  await page.getByText("AE missing").waitFor({ state: "detached" });
});

uiTest("a policy lists the queues that have it, and not those that another has taken", async (page) => {
  for (const name of ["eu.orders", "eu.refunds", "us.orders"]) await addQueue(name);
  await broker.api("PUT", path("policies", vhost, "europe"), { pattern: "^eu\\.", definition: { "dead-letter-exchange": "nowhere" } });
  await broker.api("PUT", path("policies", vhost, "refunds"), { pattern: "refunds$", priority: 1, definition: { "max-length": 9 } });
  await visit(page, "policies");
  await page.getByRole("link", { name: "europe" }).click();
  await see(card(page, "Queues"), "eu.orders");
  assert.deepEqual(await card(page, "Queues").getByRole("link").allTextContents(), ["eu.orders"]);
  await see(card(page, "Settings"), "does not exist");
});

uiTest("a user's page shows and sets its topic permissions and limits", async (page) => {
  await broker.api("PUT", "users/shop", { password: "s", tags: "" });
  await broker.api("PUT", "user-limits/shop/max-channels", { value: 40 });
  await visit(page, "users", "shop");
  await see(card(page, "Limits"), "40");
  await press(page, "Set limits");
  await fill(page, { Connections: "3", Channels: "" });
  await finish(page, "Save");
  assert.deepEqual(await broker.api("GET", "user-limits/shop"), [{ user: "shop", value: { "max-connections": 3 } }]);

  await press(page, "Restrict an exchange");
  await fill(page, { "Virtual host": vhost, Exchange: "amq.topic", Write: "^shop\\.", Read: "^news\\." });
  await finish(page, "Save");
  await see(card(page, "Topic permissions"), "^shop\\.");
  await press(page, "Lift");
  await finish(page, "Lift restriction");
  await see(page, "No topic permissions");
});

uiTest("a hang is noticed within 10 s, and forgotten at the next refresh", async (page) => {
  await page.clock.install();
  await page.reload();
  await visit(page, "queues");
  await row(page, "Name").waitFor();
  await page.getByLabel("Refresh").selectOption("2 s");
  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 5000));
  broker.freeze();
  try {
    await page.clock.runFor(10_000);
    await see(page, "not answering");
    await page.clock.runFor(19_000);
  } finally {
    broker.thaw();
  }
  await page.clock.resume();
  await addQueue("after-the-hang");
  await row(page, "after-the-hang").waitFor();
  await page.getByText("not answering").first().waitFor({ state: "detached" });
});

uiTest("being signed out gives its reason", async (page) => {
  const account = { name: "operator", password: "first" };
  /** @type {[change: object, reason: string][]} */
  const cases = [
    [{ password: "second", tags: "management" }, "You were signed out. The password has been changed"],
    [{ password: "first", tags: "" }, "You were signed out. The account no longer has a management tag"],
  ];
  await press(page, "Sign out");
  for (const [change, reason] of cases) {
    await broker.api("PUT", "users/operator", { password: account.password, tags: "management" });
    await signIn(page, account);
    await page.getByRole("heading", { name: "Overview" }).waitFor();
    await broker.api("PUT", "users/operator", change);
    await see(page, reason);
  }
  await signIn(page, guest);
  await press(page, "Sign out");
  await see(page, "Sign in to StowMQ");
  assert.equal(await page.getByRole("alert").count(), 0);
});
