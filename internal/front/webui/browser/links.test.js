// Shovels, federation, and moving a queue's messages. Every link stays on the test's own broker.

/** @import { Page } from "playwright-core" */
import assert from "node:assert/strict";
import { addQueue, broker, card, fill, finish, publish, row, seeReady, uiTest, vhost, visit } from "./fixture.js";
import { path, press, see, signIn } from "./harness.js";

const here = `amqp:///${path(vhost)}`;
const password = "p@ss/w#rd $&";
await broker.api("PUT", "users/mover", { password, tags: "policymaker" });
await broker.api("PUT", path("permissions", vhost, "mover"), { configure: ".*", write: ".*", read: ".*" });

/**
 * @param {Page} page
 * @param {string} end
 * @param {string} label
 */
const endField = (page, end, label) => page.getByRole("group", { name: end }).getByLabel(label, { exact: true });

uiTest("a shovel is added, restarted and deleted", async (page) => {
  await addQueue("from");
  await publish("from", "order");
  await visit(page, "links");
  await see(page, "No links yet");
  await press(page, "Add a shovel");
  await fill(page, { Name: "carry", "Virtual host": vhost, "Queue or exchange": "to" });
  await endField(page, "Source", "Queue or exchange").fill("from");
  await endField(page, "Source", "URI").fill("http://nowhere");
  await press(page, "Add shovel");
  await see(page.getByRole("dialog"), "must begin with amqp://");
  await endField(page, "Source", "URI").fill("");
  await endField(page, "Source", "User").fill("mover");
  await endField(page, "Source", "Password").fill(password);
  await finish(page, "Add shovel");
  await row(page, "running").getByRole("cell", { name: "1", exact: true }).waitFor();

  await press(row(page, "carry"), "Restart");
  await finish(page, "Restart link");
  await row(page, "running").getByRole("cell", { name: "1", exact: true }).waitFor({ state: "detached" });
  await press(row(page, "carry"), "Delete");
  await finish(page, "Delete shovel");
  await see(page, "No links yet");
  await visit(page, "queues", vhost, "to");
  await seeReady(page, 1);
});

uiTest("a stopped shovel is started, and says as text why it fails", async (page) => {
  const hostile = `<img src=x data-planted>`;
  const value = { "src-uri": here, "src-queue": hostile, "src-predeclared": true, "dest-uri": here, internal: true };
  await broker.api("POST", "definitions?links_stopped=true", { parameters: [{ vhost, component: "shovel", name: "copied", value }] });
  await visit(page, "links");
  await see(row(page, "stopped"), "protected");
  assert.deepEqual(await row(page, "copied").getByRole("button").allTextContents(), ["Start"]);
  await press(row(page, "copied"), "Start");
  await finish(page, "Start link");
  await see(row(page, "terminated"), `no queue '${hostile}'`);
  assert.equal(await page.locator("[data-planted]").count(), 0);
  await broker.api("DELETE", path("parameters", "shovel", vhost, "copied"));
});

uiTest("an upstream and a policy make a link, and the page never has the password", async (page) => {
  await addQueue("federated");
  await addQueue("far");
  await visit(page, "links");
  await press(page, "Add an upstream");
  await fill(page, { Name: "east", "Virtual host": vhost, URI: here, User: "mover", Password: password });
  await press(page, "Upstream queue");
  await page.keyboard.type("far");
  await finish(page, "Add upstream");
  await see(card(page, "Federation upstreams"), "queue: far");
  assert.ok(!(await page.content()).includes("mover"));

  await visit(page, "policies");
  await press(page, "Add a policy");
  await fill(page, { Name: "federate", "Virtual host": vhost, Pattern: "^federated$" });
  await press(page, "Federation upstream");
  await page.keyboard.type("east");
  await finish(page, "Save policy");
  await visit(page, "links");
  await see(row(page, "running"), "Federated from east");
  await press(row(page, "running"), "Restart");
  await finish(page, "Restart link");
  await press(card(page, "Federation upstreams"), "Delete");
  await finish(page, "Delete upstream");
  await see(page, "No links yet");
});

uiTest("a policymaker moves a queue's messages, and sees what holds them up", async (page) => {
  await addQueue("stranded");
  await addQueue("narrow", { "x-max-length": 1, "x-overflow": "reject-publish" });
  for (const payload of ["1", "2", "3"]) await publish("stranded", payload);
  await press(page, "Sign out");
  await signIn(page, { name: "mover", password });
  await visit(page, "queues", vhost, "stranded");
  await press(page, "Move messages");
  for (const [destination, problem] of Object.entries({ stranded: "Choose another queue", mistyped: "There is no queue “mistyped”" })) {
    await fill(page, { "Destination queue": destination });
    await press(page.getByRole("dialog"), "Move messages");
    await see(page.getByRole("dialog"), problem);
  }
  await fill(page, { "Destination queue": "narrow" });
  await finish(page, "Move messages");
  await see(card(page, "Move in progress"), "held up");
  await see(card(page, "Move in progress"), "2 to go");

  await broker.api("PATCH", path("queues", vhost, "narrow"), { arguments: { "x-max-length": null } });
  await card(page, "Move in progress").waitFor({ state: "hidden" });
  await visit(page, "queues", vhost, "narrow");
  await seeReady(page, 3);
  await visit(page, "links");
  await see(page, "No links yet");
});
