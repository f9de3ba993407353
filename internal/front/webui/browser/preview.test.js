// Nothing is destroyed, and nobody's access is widened, without a question that says so.

/** @import { Page } from "playwright-core" */
/** @import { Broker } from "./harness.js" */
import assert from "node:assert/strict";
import { addQueue, assertFits, broker, card, clusterTest, fill, finish, onPhone, publish, row, seeReady, uiTest, vhost, visit } from "./fixture.js";
import { guest, path, press, see, signIn } from "./harness.js";

/**
 * Declares a queue and sends it messages.
 * @param {Broker} node
 * @param {string} name
 * @param {number} count
 * @param {object} [args] Without them the queue exists.
 */
async function load(node, name, count, args) {
  const connection = await node.connect(vhost, "loader");
  const channel = await connection.createConfirmChannel();
  if (args) await channel.assertQueue(name, { arguments: args });
  for (let i = 0; i < count; i++) channel.sendToQueue(name, Buffer.from(`${i}`), { persistent: true });
  await channel.waitForConfirms();
  await connection.close();
}

/**
 * @param {Broker} node
 * @param {string} name
 */
const depth = async (node, name) => (await node.api("GET", path("queues", vhost, name))).messages;

/**
 * @param {Page} page
 * @param {string} title
 */
const question = (page, title) => page.getByRole("dialog", { name: `${title}?` });

/**
 * Reads a question, and says no.
 * @param {Page} page
 * @param {string} title
 * @param {...string} texts
 */
async function decline(page, title, ...texts) {
  for (const text of texts) await see(question(page, title), text);
  await page.keyboard.press("Enter"); // Cancel has the focus
  await question(page, title).waitFor({ state: "hidden" });
  await page.locator("dialog:not([open])").waitFor({ state: "detached" });
}

/**
 * Says yes to the question over a form, and waits for both to go.
 * @param {Page} page
 * @param {string} title
 */
async function agree(page, title) {
  await press(question(page, title), `${title} anyway`);
  await page.locator("dialog").first().waitFor({ state: "detached" });
}

uiTest("a policy with a blank pattern and a TTL asks before it empties a vhost", async (page) => {
  await load(broker, "first", 3, {});
  await load(broker, "second", 4, {});
  await visit(page, "policies");
  await press(page, "Add a policy");
  await fill(page, { Name: "brief", "Virtual host": vhost });
  await press(page, "Message TTL (ms)");
  await page.keyboard.type("60");
  await press(page, "Save policy");
  await onPhone(page);
  await see(page, "message-ttl: none → 60");
  await assertFits(page);
  await decline(page, "Save policy", '7 messages in queues "second" and "first" will be lost', "is empty, and so matches every name");
  assert.ok(!(await broker.exists(path("policies", vhost, "brief"))));
  await fill(page, { Pattern: "^nothing$" });
  await finish(page, "Save policy");
  assert.deepEqual([await depth(broker, "first"), await depth(broker, "second")], [3, 4]);
});

uiTest("a TTL or an expiry of 60 asks first", async (page) => {
  await load(broker, "aging", 80, {});
  await visit(page, "queues", vhost, "aging");
  for (const preset of ["Message TTL (ms)", /expire/i]) {
    await press(page, "Alter");
    await page.getByRole("dialog").getByRole("button", { name: preset }).click();
    await page.keyboard.type("60");
    await press(page, "Alter queue");
    await decline(page, "Alter queue", '80 messages in queue "aging" will be lost');
    await finish(page, "Cancel");
  }
  assert.equal(await depth(broker, "aging"), 80);
});

uiTest("Purge counts the messages that wait for a retry", async (page) => {
  await load(broker, "retried", 50, { "x-delayed-retry-type": "all", "x-delayed-retry-min": 600_000 });
  const connection = await broker.connect(vhost, "failing");
  const channel = await connection.createChannel();
  await channel.consume("retried", (message) => message && channel.reject(message, true));
  await visit(page, "queues", vhost, "retried");
  await page.locator(".tile", { hasText: "Delayed50" }).waitFor();
  await connection.close();
  await press(page, "Purge");
  await see(page, '50 messages in queue "retried" will be lost');
  await see(page, "That includes 50 waiting for a retry");
  await finish(page, "Purge queue");
  assert.equal(await depth(broker, "retried"), 0);
});

uiTest("a queue shows its retained messages, and clearing its policy tells that they go with it", async (page) => {
  await broker.api("PUT", path("policies", vhost, "remember"), { pattern: "^kept$", definition: { "retention-age": "1D" } });
  await load(broker, "kept", 3, {});
  await broker.api("DELETE", path("queues", vhost, "kept", "contents"));
  await visit(page, "queues", vhost, "kept");
  await page.locator(".tile", { hasText: /^Retained3.*from the last/ }).waitFor();
  await card(page, "Settings").getByText(/^for 1\sd$/).waitFor();
  await visit(page, "policies");
  await press(row(page, "remember"), "Delete");
  await decline(page, "Delete policy", '3 messages retained in queue "kept" will be destroyed');
});

uiTest("deleting a dead-letter exchange names its queues", async (page) => {
  await broker.api("PUT", path("exchanges", vhost, "dlx"), { type: "fanout" });
  await addQueue("payments", { "x-dead-letter-exchange": "dlx" });
  await visit(page, "exchanges", vhost, "dlx");
  await press(page, "Delete");
  await decline(page, "Delete exchange", 'The dead letters of queue "payments" will have no exchange', "loses its dead-letter exchange");
  assert.ok(await broker.exists(path("exchanges", vhost, "dlx")));
});

uiTest("a double click does not answer a question that is asked again", async (page) => {
  await addQueue("filling");
  await visit(page, "queues", vhost, "filling");
  await press(page, "Purge");
  await see(page, "No message will be lost");
  await publish("filling", "late");
  await page.getByRole("button", { name: "Purge queue" }).dblclick({ delay: 200 });
  await see(page, "This has changed since you were asked");
  assert.equal(await depth(broker, "filling"), 1);
});

uiTest("Set permissions starts from the rights that the user has, and asks before widening them", async (page) => {
  const narrow = { configure: "", write: "^orders$", read: "^mine-" };
  await broker.api("PUT", "users/narrow", { password: "p", tags: "" });
  await broker.api("PUT", path("permissions", vhost, "narrow"), narrow);
  const shown = () => Promise.all(["Configure", "Write", "Read"].map((label) => page.getByRole("dialog").getByLabel(label).inputValue()));
  await visit(page, "vhosts", vhost);
  await press(page, "Set permissions");
  await fill(page, { User: "narrow" });
  assert.deepEqual(await shown(), Object.values(narrow));
  await finish(page, "Cancel");
  await visit(page, "users", "narrow");
  await press(page, "Set permissions");
  assert.deepEqual(await shown(), Object.values(narrow));
  await fill(page, { Read: ".*" });
  await press(page, "Save");
  await see(page, 'This may widen the access of user "narrow"');
  await see(page, "read: ^mine- → .*");
  await agree(page, "Save");
  assert.equal((await broker.api("GET", path("permissions", vhost, "narrow"))).read, ".*");
});

uiTest("the only administrator cannot untick their own tag, and one of two is asked", async (page) => {
  await visit(page, "users", "guest");
  await press(page.locator(".page-header"), "Edit");
  await fill(page, { administrator: false, management: true });
  await press(page, "Save");
  await see(page, "This would leave no administrator");
  await broker.api("PUT", "users/deputy", { password: "p", tags: "administrator" });
  await press(page, "Save");
  await decline(page, "Save", "You will no longer be an administrator");
  assert.deepEqual((await broker.api("GET", "users/guest")).tags, ["administrator"]);
});

uiTest("an import says that it replaces the password in use", async (page) => {
  const file = JSON.stringify({ users: [{ name: "guest", password: "other", tags: "administrator" }] });
  await visit(page, "definitions");
  await page.getByLabel("Definitions file").setInputFiles({ name: "d.json", mimeType: "application/json", buffer: Buffer.from(file) });
  await press(page, "Preview import");
  await see(row(page, "guest"), "password: set → replaced");
  await see(page, 'The password of user "guest" will be replaced');
  await press(page, "Import");
  await decline(page, "Import definitions", "You are signed in with a password that this takes away");
});

uiTest("a sign-in that fails while the broker is down is not kept", async (page) => {
  await press(page, "Sign out");
  await page.getByLabel("Username").waitFor();
  await page.context().setOffline(true);
  await signIn(page, guest);
  await see(page, "not answering");
  await page.context().setOffline(false);
  await page.reload();
  await see(page, "Sign in to StowMQ");
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

clusterTest("a shorter limit on another node's queue asks first, and again when more would be lost", async (page, [, , far]) => {
  await load(far, "capped", 80, { "x-max-length": 500 });
  await visit(page, "queues", vhost, "capped");
  await press(page, "Alter");
  const limit = page.getByRole("dialog").getByLabel("Value").first();
  await limit.fill("0");
  await press(page, "Alter queue");
  await decline(page, "Alter queue", '80 messages in queue "capped" will be lost');
  await limit.fill("50");
  await press(page, "Alter queue");
  await see(page, '30 messages in queue "capped" will be lost');
  await see(page, "x-max-length: 500 → 50");
  await load(far, "capped", 5);
  await press(page, "Alter queue anyway");
  await see(page, '35 messages in queue "capped" will be lost');
  assert.equal(await depth(far, "capped"), 85);
  await agree(page, "Alter queue");
  await seeReady(page, 50);
});

clusterTest("with refresh paused, Delete counts what a quorum queue has now", async (page, [first, second]) => {
  await load(second, "paused", 0, { "x-queue-type": "quorum" });
  await visit(page, "queues", vhost, "paused");
  await seeReady(page, 0);
  await page.getByLabel("Refresh").selectOption("Paused");
  await load(second, "paused", 500);
  await press(page, "Delete");
  await see(page, '500 messages in queue "paused" will be lost');
  const consumer = await second.connect(vhost, "worker");
  const channel = await consumer.createChannel();
  await channel.consume("paused", () => {});
  await press(page, "Delete queue");
  await see(page, '1 consumer of queue "paused" will be cut off');
  assert.ok(await first.exists(path("queues", vhost, "paused")));
  await finish(page, "Delete queue");
  assert.ok(!(await first.exists(path("queues", vhost, "paused"))));
  await consumer.close();
});

clusterTest("an open Edit dialog undoes nothing that was done meanwhile", async (page, [first, other]) => {
  const edit = () => press(page.locator(".page-header"), "Edit").then(() => fill(page, { monitoring: true }));
  await other.api("PUT", "users/bob", { password: "old", tags: "management" });
  await visit(page, "users", "bob");
  await edit();
  await other.api("PUT", "users/bob", { password: "new" });
  const { password_hash: hash } = await other.api("GET", "users/bob");
  await finish(page, "Save");
  const saved = await first.api("GET", "users/bob");
  assert.deepEqual([saved.password_hash, saved.tags], [hash, ["management", "monitoring"]]);

  await edit();
  await other.api("PUT", "users/bob", { tags: "" });
  await press(page, "Save");
  await see(page, "It has been changed since this form was opened");
  await other.api("DELETE", "users/bob");
  await press(page, "Save");
  await see(page, "It has been deleted since this form was opened");
  assert.ok(!(await first.exists("users/bob")));
});
