// The events page.

import assert from "node:assert/strict";
import { addQueue, broker, publish, row, uiTest, vhost, visit } from "./fixture.js";
import { path, press, see, signIn } from "./harness.js";

uiTest("a purge and a refused login show who, from where and at what cost, as text", async (page) => {
  const name = "<b>orders</b>";
  await addQueue(name);
  for (const body of ["a", "b", "c"]) await publish(name, body);
  await broker.api("DELETE", path("queues", vhost, name, "contents"));
  await fetch(`${broker.url}/api/whoami`, { headers: { Authorization: `Basic ${btoa("<i>mallory</i>:hunter2")}` } });
  await visit(page, "events");
  for (const text of [name, `in ${vhost}`, "guest", "http", /127\.0\.0\.1:\d+/, /^3$/]) await see(row(page, "queue.purged"), text);
  await see(row(page, "user.authentication.failure"), "<i>mallory</i>");
  assert.doesNotMatch(await page.locator("main").innerText(), /hunter2/);

  await page.getByLabel("Show").selectOption("Refused logins");
  await row(page, "queue.purged").waitFor({ state: "detached" });
  await page.reload();
  await see(page, "<i>mallory</i>");
  assert.equal(await row(page, "queue.purged").count(), 0);
});

uiTest("older events are a page away, and a search looks through all of them", async (page) => {
  const queues = Array.from({ length: 60 }, (_, i) => ({ vhost, name: `imported-${i}.`, durable: true }));
  await broker.api("POST", "definitions", { queues });
  await visit(page, "events");
  await see(page, "definitions.imported");
  assert.equal(await row(page, "imported-0.").count(), 0);
  await press(page, "Older");
  await see(page, "imported-0.");
  await press(page, "Newest");
  await see(page, "definitions.imported");
  await page.getByLabel("Search events").fill("IMPORTED-0.");
  await see(page, "imported-0.");
  await page.getByLabel("Search events").fill("no such thing");
  await see(page, "Nothing matches");
});

uiTest("the page is for administrators", async (page) => {
  await broker.api("PUT", "users/watcher", { password: "w", tags: "monitoring" });
  await press(page, "Sign out");
  await signIn(page, { name: "watcher", password: "w" });
  await see(page, "watcher");
  await page.goto(`${broker.url}/#/events`);
  await see(page, "This page needs the administrator tag");
});
