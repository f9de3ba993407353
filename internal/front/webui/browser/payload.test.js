// What is shown of a message: its numbers, its times and its body.

/** @import { Locator, Page } from "playwright-core" */
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { addQueue, assertFits, broker, card, finish, onPhone, publish, seeReady, uiTest, vhost, visit } from "./fixture.js";
import { path, press, see } from "./harness.js";

/**
 * @param {string} queue
 * @param {Buffer} body
 */
function publishBytes(queue, body) {
  const message = { routing_key: queue, payload: body.toString("base64"), payload_encoding: "base64", properties: {} };
  return broker.api("POST", path("exchanges", vhost, "amq.default", "publish"), message);
}

/**
 * @param {Locator} message
 * @param {string} [form]
 */
async function bodyOf(message, form) {
  if (form) await press(message, form);
  return message.locator("pre").textContent();
}

/**
 * @param {Page} page
 * @param {Locator} message
 */
async function download(page, message) {
  const [file] = await Promise.all([page.waitForEvent("download"), press(message, "Download")]);
  return readFile(await file.path());
}

uiTest("bodies that differ by one unprintable byte look different in every form", async (page) => {
  await addQueue("binary");
  for (const hex of ["082a10031a024131", "082a10051a024131"]) await publishBytes("binary", Buffer.from(hex, "hex"));
  await visit(page, "queues", vhost, "binary", "messages");
  await page.getByText("08 2a 10 03 1a 02 41 31").click();
  await page.getByText("08 2a 10 05 1a 02 41 31").click();
  const [first, second] = [page.getByRole("article").first(), page.getByRole("article").nth(1)];
  assert.equal(await bodyOf(first), "0000  08 2a 10 03 1a 02 41 31");
  assert.deepEqual([await bodyOf(first, "Text"), await bodyOf(second, "Text")], ["␈*␐␃␚␂A1", "␈*␐␅␚␂A1"]);
  assert.equal(await bodyOf(second, "Base64"), "CCoQBRoCQTE=");
  assert.equal(await bodyOf(second, "JSON"), "This body is not JSON.");
  assert.equal((await download(page, second)).toString("hex"), "082a10051a024131");
});

uiTest("64-bit integers are exact and times are dates, in Browse and in Get", async (page) => {
  await addQueue("exact");
  const connection = await broker.connect(vhost, "exact");
  const channel = await connection.createConfirmChannel();
  const headers = { customer: { "!": "long", value: 2 ** 60 }, history: [{ at: { "!": "timestamp", value: 1750000000 } }] };
  channel.sendToQueue("exact", Buffer.from('{"id":9223372036854775807, "note":"a, \\"b\\": {", "lines":[ ],"sum":1.10}'), { headers, timestamp: 1700000000 });
  await channel.waitForConfirms();
  await connection.close();
  const [sent, at] = await page.evaluate(() => [1700000000, 1750000000].map((seconds) => new Date(seconds * 1000).toLocaleString()));

  async function check() {
    const message = page.getByRole("article");
    await see(message, "customer: 1152921504606846976"); // which a number would show as 1152921504606847000
    await see(message, `timestamp: ${sent} (1700000000)`);
    await see(message, `at: ${at} (1750000000)`);
    assert.equal(await bodyOf(message, "JSON"), '{\n  "id": 9223372036854775807,\n  "note": "a, \\"b\\": {",\n  "lines": [],\n  "sum": 1.10\n}');
  }
  await visit(page, "queues", vhost, "exact");
  await press(page, "Get messages");
  await check();
  await press(page, "Browse messages");
  await page.locator("summary").click();
  await check();
  await onPhone(page);
  await assertFits(page);
});

uiTest("a long body is cut between characters, is whole on request, and is whole when Get has removed it", async (page) => {
  const body = `${"x".repeat(49_999)}€ and the end`;
  await addQueue("long");
  await publish("long", body);
  await visit(page, "queues", vhost, "long", "messages");
  await page.locator("summary").click();
  const message = page.getByRole("article");
  assert.equal(await bodyOf(message), "x".repeat(49_999));
  assert.equal((await download(page, message)).toString(), body);
  await press(message, "Show all");
  await see(message, "€ and the end");

  await visit(page, "queues", vhost, "long");
  await page.getByLabel("Afterwards").selectOption("Acknowledge and remove them");
  await press(page, "Get messages");
  await finish(page, "Remove messages");
  await seeReady(page, 0);
  assert.equal(await bodyOf(card(page, "Get messages")), body);
  assert.equal((await download(page, message)).toString(), body);
});
