// Signing in, the pages for administrators, and the states that every page shares.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { broker, fill, finish, previewImport, row, uiTest, vhost, visit } from "./fixture.js";
import { guest, path, press, see, signIn, startBroker } from "./harness.js";

uiTest("a session survives a reload, ends on signing out, and needs the right password", async (page) => {
  await visit(page, "queues");
  await page.reload();
  await press(page, "Sign out");
  await signIn(page, { name: "guest", password: "wrong" });
  await see(page, "Sign-in refused");
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
  await signIn(page, guest);
  await page.getByRole("heading", { name: "Queues" }).waitFor();
  assert.deepEqual(await page.context().cookies(), []);
});

uiTest("a new user sees what its tags allow, and is signed out when deleted", async (page) => {
  const user = { name: "ui-zoë", password: "pässword:1" };
  await visit(page, "users");
  await press(page, "Add a user");
  await fill(page, { Username: "guest", Password: user.password, "Repeat password": "other", management: true });
  await press(page, "Add user");
  await see(page, "passwords differ");
  await fill(page, { "Repeat password": user.password });
  await press(page, "Add user");
  await see(page, "already in use");
  await fill(page, { Username: user.name });
  await finish(page, "Add user");

  await see(page, "No permissions");
  await press(page, "Edit");
  await fill(page, { policymaker: true });
  await finish(page, "Save");
  await press(page, "Set permissions");
  await fill(page, { "Virtual host": vhost, Configure: "^mine-" });
  await finish(page, "Save");
  await row(page, "^mine-").waitFor();

  await press(page, "Sign out");
  await signIn(page, user);
  await see(page, "This page needs the administrator tag");
  assert.deepEqual(await page.getByRole("navigation", { name: "Main" }).getByRole("link").allTextContents(),
    ["Overview", "Find a message", "Connections", "Consumers", "Durability", "Queues", "Exchanges", "Bindings", "Links", "Policies"]);

  await visit(page, "queues");
  await press(page, "Add a new queue");
  await fill(page, { Name: "theirs" });
  await press(page, "Add queue");
  await see(page.getByRole("dialog"), /refused/i);
  await fill(page, { Name: "mine-1" });
  await finish(page, "Add queue");

  await broker.api("DELETE", path("users", user.name));
  await see(page, "Sign in to StowMQ");
});

uiTest("a virtual host is added, edited, revoked and deleted", async (page) => {
  await visit(page, "vhosts");
  await press(page, "Add a virtual host");
  await fill(page, { Name: "ui-staging", "Default queue type": "quorum" });
  await finish(page, "Add virtual host");
  await row(page, "quorum").getByRole("link", { name: "ui-staging" }).click();
  await press(page.locator(".page-header"), "Edit");
  await fill(page, { Description: "Before release" });
  await finish(page, "Save");
  await see(page, "Before release");
  await press(row(page, "guest"), "Revoke");
  await finish(page, "Revoke permissions");
  await see(page, "No permissions");
  await press(page, "Delete");
  await finish(page, "Delete virtual host");
  assert.ok(!(await broker.exists("vhosts/ui-staging")));
});

for (const [collection, add] of Object.entries({ policies: "Add a policy", "operator-policies": "Add an operator policy" })) {
  uiTest(`${collection} are added, edited and deleted`, async (page) => {
    const target = path(collection, vhost, "cap");
    await visit(page, collection);
    await press(page, add);
    await fill(page, { Name: "cap", "Virtual host": vhost, Pattern: "^(?!amq\\.)", Priority: "3" });
    await press(page, "Max length");
    await page.keyboard.type("500");
    await finish(page, "Save policy");
    await press(row(page, "max-length: 500"), "Edit");
    await fill(page, { Value: "900" });
    await finish(page, "Save policy");
    const { pattern, priority, definition } = await broker.api("GET", target);
    assert.deepEqual([pattern, priority, definition], ["^(?!amq\\.)", 3, { "max-length": 900 }]);
    await press(row(page, "max-length: 900"), "Delete");
    await finish(page, "Delete policy");
    assert.ok(!(await broker.exists(target)));
  });
}

uiTest("a policy key that has no effect is marked", async (page) => {
  await broker.api("PUT", path("policies", vhost, "far"), { pattern: "^far", definition: { "unheard-of": "all", expires: 9000 } });
  await visit(page, "policies");
  await see(page.getByRole("listitem").filter({ hasText: "unheard-of" }), "not in effect");
  assert.equal(await page.getByText("not in effect").count(), 1);
});

uiTest("definitions are previewed, refused with reasons, imported and exported", async (page) => {
  await visit(page, "definitions");
  await previewImport(page, "{ not json");
  await page.getByRole("alert").waitFor();
  const dangling = { vhost, source: "amq.topic", destination: "nowhere", destination_type: "queue", routing_key: "", arguments: {} };
  await previewImport(page, { bindings: [dangling] });
  await see(page, "cannot be imported");
  await row(page, "nowhere").waitFor();

  await previewImport(page, { queues: [{ vhost, name: "imported", durable: true, auto_delete: false, arguments: {} }] });
  await row(page, "imported").waitFor();
  assert.ok(!(await broker.exists(path("queues", vhost, "imported"))));
  await press(page, "Import");
  await finish(page, "Import definitions");

  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download definitions")]);
  assert.match(await readFile(await download.path(), "utf8"), /"name": ?"imported"/);
});

uiTest("the theme follows the system until one is chosen", async (page) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.getByLabel("Theme").selectOption("Light");
  await page.reload();
  await page.getByLabel("Theme").waitFor();
  assert.equal(await background(), light);
});

uiTest("an outage and a wrong address are explained, and the page recovers", async (page) => {
  await visit(page, "exchanges");
  await row(page, "amq.topic").first().waitFor();
  await page.context().setOffline(true);
  await see(page, "What you see may be out of date");
  await page.context().setOffline(false);
  await page.getByRole("alert").first().waitFor({ state: "detached" });
  await page.goto(`${broker.url}/#/queues/%/x`);
  await see(page, "There is no such page");
});

uiTest("an alarm shows on every page", async (page) => {
  const alarmed = await startBroker("disk_free_limit.absolute = 1000000GB\n");
  try {
    await page.goto(alarmed.url);
    await signIn(page, guest);
    await see(page, "Free disk space is under its limit");
    await page.getByRole("link", { name: "Queues" }).click();
    await see(page, "No queues yet");
    await see(page, "Publishers are blocked");
  } finally {
    await alarmed.stop();
  }
});

uiTest("a backup is saved once it is whole", async (page) => {
  await visit(page, "backup");
  const [download] = await Promise.all([page.waitForEvent("download"), press(page, "Download backup")]);
  await page.getByText("The backup is complete").waitFor();
  assert.equal((await readFile(await download.path())).toString("hex", 0, 4), "28b52ffd", "zstd's magic");
});
