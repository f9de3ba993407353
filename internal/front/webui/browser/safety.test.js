// Users' text stays text, and other sites get nothing from a signed-in browser.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { addQueue, broker, card, finish, publish, seeReady, uiTest, vhost, visit } from "./fixture.js";
import { path, press, see } from "./harness.js";

const hostile = `ui-"'><img src=x onerror=alert(1) data-planted>/?#%2F&amp;`;

uiTest("hostile names and payloads stay text on every page", async (page) => {
  await addQueue(hostile, { [hostile]: hostile });
  await broker.api("PUT", path("exchanges", vhost, hostile), { type: "direct", durable: true });
  await broker.api("POST", path("bindings", vhost, "e", hostile, "q", hostile), { routing_key: hostile });
  await broker.api("PUT", path("policies", vhost, hostile), { pattern: "^ui-", definition: { "dead-letter-exchange": hostile } });
  await broker.api("PUT", path("users", hostile), { password: "x", tags: "" });
  await broker.api("PUT", path("vhosts", hostile), { description: hostile });
  await addQueue("consumed");
  const connection = await broker.connect(vhost, hostile);
  await (await connection.createChannel()).consume("consumed", () => {}, { consumerTag: hostile });

  const main = page.getByRole("main");
  async function staysText() {
    await see(main, hostile);
    assert.equal(await page.locator("[data-planted]").count(), 0);
  }
  const withPages = ["exchanges", "users", "vhosts", "connections", "queues"];
  for (const section of ["bindings", "consumers", "policies", ...withPages]) {
    await visit(page, section);
    await staysText();
    if (!withPages.includes(section)) continue;
    await main.getByRole("link", { name: hostile }).click();
    await main.getByRole("heading", { name: hostile }).waitFor();
    await staysText();
  }
  await connection.close();

  const payload = `</pre><script data-planted>alert(1)</script>${hostile}`;
  await publish(hostile, payload, { headers: { [hostile]: hostile } });
  await press(page, "Get messages");
  assert.equal(await card(page, "Get messages").locator("pre").textContent(), payload);
  await press(page, "Delete");
  await see(page.getByRole("dialog"), hostile);
  await staysText();
  await finish(page, "Delete queue");
  assert.ok(!(await broker.exists(path("queues", vhost, hostile))));
});

uiTest("a name that is a dot never addresses another object", async (page) => {
  await visit(page, "queues", vhost, ".");
  await see(page, "cannot address a name");
});

uiTest("the browser refuses markup from a string", async (page) => {
  const other = await page.context().newPage(); // its violation is wanted, so it stays out of the watched tab
  await other.goto(broker.url);
  await assert.rejects(other.evaluate(() => void (document.body.innerHTML = "<b>x</b>")), /TrustedHTML/);
});

uiTest("another site can neither frame the pages nor act through the browser", async (page) => {
  await addQueue("guarded");
  const site = createServer((_, response) => response.setHeader("Content-Type", "text/html").end("<body>")).listen(0, "127.0.0.1");
  await once(site, "listening");
  const address = site.address();
  assert.ok(address && typeof address === "object");
  try {
    // The worst case: the user has also answered the browser's own password prompt, which it then remembers.
    const other = await page.context().newPage();
    await other.goto(`${broker.url.replace("//", "//guest:guest@")}/api/whoami`);
    assert.equal((await other.goto(`${broker.url}/api/overview`))?.status(), 200);
    await other.goto(`http://127.0.0.1:${address.port}/`);

    const target = `${broker.url}/api/${path("exchanges", vhost, "amq.default", "publish")}`;
    const body = JSON.stringify({ routing_key: "guarded", properties: {}, payload_encoding: "string", payload: "=" });
    await other.evaluate(([url, body]) => fetch(url ?? "", { method: "POST", mode: "no-cors", credentials: "include", body }).catch(() => {}), [target, body]);
    await assert.rejects(other.evaluate((url) => fetch(`${url}/api/users`, { credentials: "include" }), broker.url));

    const framed = other.waitForEvent("console", (message) => message.text().includes("frame-ancestors"));
    await other.setContent(`<iframe src="${broker.url}"></iframe>`);
    await framed;

    // A text/plain form sends NAME=VALUE, which these two halves make into JSON.
    const [name, value] = body.split("=");
    await other.setContent(`<form method=post enctype=text/plain action="${target}"><input name='${name}' value='${value}'><button>Go</button>`);
    const [answer] = await Promise.all([other.waitForResponse(target), press(other, "Go")]);
    assert.equal(answer.status(), 403);
  } finally {
    site.close();
    site.closeAllConnections();
  }
  await page.bringToFront();
  await visit(page, "queues", vhost, "guarded");
  await seeReady(page, 0);
});
