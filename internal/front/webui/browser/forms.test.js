// Forms that keep their users from mistakes, and pages on a small screen.

import assert from "node:assert/strict";
import { addQueue, assertFits, broker, fill, finish, onPhone, previewImport, publish, row, uiTest, vhost, visit } from "./fixture.js";
import { path, press, see } from "./harness.js";

uiTest("a key with fixed values is a choice, and the broker lists them if it gets another", async (page) => {
  await visit(page, "queues");
  await press(page, "Add a new queue");
  await fill(page, { Name: "chosen", "Virtual host": vhost });
  const offered = () => page.getByRole("combobox", { name: "Value", exact: true }).last().getByRole("option").allTextContents();
  await press(page, "Retry type");
  assert.deepEqual(await offered(), ["all", "failed", "returned", "disabled"]);
  await press(page.getByRole("dialog"), "Add");
  await fill(page, { Key: "x-overflow" });
  assert.deepEqual(await offered(), ["drop-head", "reject-publish", "reject-publish-dlx"]);

  await fill(page, { "Kind of value": "JSON", Value: '"reject"' });
  await press(page, "Add queue");
  await see(page, "expected drop-head, reject-publish or reject-publish-dlx");
  await fill(page, { Value: "", "Kind of value": "String" });
  await fill(page, { Value: "reject-publish" });
  await finish(page, "Add queue");
  await visit(page, "queues", vhost, "chosen");
  await see(page, "x-overflow: reject-publish");
});

uiTest("a name that cannot work or cannot be seen gets a warning", async (page) => {
  await visit(page, "users");
  await press(page, "Add a user");
  await fill(page, { Username: "team:bob" });
  await see(page, "could never sign in");
  await fill(page, { Username: "bob" });
  assert.equal(await page.locator(".warning").filter({ visible: true }).count(), 0);

  await visit(page, "queues");
  await press(page, "Add a new queue");
  for (const [name, warning] of Object.entries({ "..": "cannot address", "or\u200bders": "cannot be seen", "orders ": "ends with a space" })) {
    await fill(page, { Name: name });
    await see(page, warning);
  }
  await finish(page, "Add queue");
  assert.equal(await page.locator("a.framed").textContent(), "orders ");
});

uiTest("a virtual host named detailed filters its queues", async (page) => {
  await addQueue("elsewhere");
  await broker.api("PUT", "vhosts/detailed", {});
  await broker.api("PUT", "queues/detailed/within", { durable: true });
  await visit(page, "queues");
  await row(page, "elsewhere").waitFor();
  await page.getByLabel("Virtual host").selectOption("detailed");
  await row(page, "within").waitFor();
  assert.equal(await row(page, "elsewhere").count(), 0);
});

uiTest("bindings whose keys are dots are removed, each alone", async (page) => {
  await addQueue("dotted");
  const target = path("bindings", vhost, "e", "amq.direct", "q", "dotted");
  for (const key of [".", "..", "%2E"]) await broker.api("POST", target, { routing_key: key });
  await visit(page, "queues", vhost, "dotted");
  for (const key of [".", ".."]) {
    await press(page.getByRole("row").filter({ has: page.getByText(key, { exact: true }) }), "Unbind");
    await finish(page, "Remove binding");
  }
  assert.deepEqual(Object.values(await broker.api("GET", `${target}?columns=routing_key`)), [{ routing_key: "%2E" }]);
});

uiTest("a double click opens one dialog, and presses nothing in it", async (page) => {
  await addQueue("twice");
  // The first fetches before it opens, and the second opens at once.
  for (const name of ["Alter", "Publish message", "Delete"]) {
    await visit(page, "queues", vhost, "twice");
    await page.getByRole("button", { name, exact: true }).dblclick();
    await page.getByRole("dialog").waitFor();
    await finish(page, "Cancel");
  }
  assert.equal((await broker.api("GET", path("queues", vhost, "twice"))).messages, 0);
});

uiTest("an import that is refused offers the partial one", async (page) => {
  await visit(page, "definitions");
  await previewImport(page, { queues: [{ vhost, name: "sound", durable: true }], exchanges: [{ vhost, name: "odd", type: "x-unheard-of" }] });
  await see(page, "This file cannot be imported: 1 problem");
  await press(page, "Preview a partial import");
  await see(page, "Left out: 1 object");
  assert.ok(!(await broker.exists(path("queues", vhost, "sound"))));
  await press(page, "Import");
  await finish(page, "Import definitions");
  await see(page, "Definitions imported, without 1 object");
  assert.ok(await broker.exists(path("queues", vhost, "sound")));
});

uiTest("on a phone a queue's depth is in view, and nothing is cut off", async (page) => {
  const name = "fulfilment.europe.warehouse_rotterdam.priority_orders.awaiting_carrier_confirmation";
  await broker.api("PUT", path("queues", vhost, name), { durable: false, arguments: { "x-dead-letter-exchange": name } });
  await broker.api("POST", path("bindings", vhost, "e", "amq.topic", "q", name), { routing_key: name, arguments: { [name]: name } });
  await broker.api("PUT", path("policies", vhost, "long"), { pattern: name, definition: { "dead-letter-routing-key": name } });
  for (let i = 0; i < 7; i++) await publish(name, name, { headers: { [name]: name } });
  await onPhone(page);

  await visit(page, "queues");
  const depth = await row(page, name).getByText("7", { exact: true }).boundingBox();
  assert.ok(depth && depth.x >= 0 && depth.x + depth.width <= 360);
  const pages = [["queues"], ["bindings"], ["policies"], ["durability"], ["events"], ["exchanges", vhost, "amq.topic"], ["queues", vhost, name]];
  for (const [section = "", ...names] of pages) {
    await visit(page, section, ...names);
    await see(page.getByRole("main"), name);
    await assertFits(page);
  }
  await press(page, "Alter");
  await page.getByRole("dialog").waitFor();
  await assertFits(page);
});
