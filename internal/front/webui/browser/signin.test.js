// Sign-in at a real OpenID provider, which insists on PKCE.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { patienceMs, press, see, startBroker, startBrowser } from "./harness.js";
import { startProvider } from "./provider.js";

const button = "Sign in with your company account";

test("sign-in at a provider", async (t) => {
  const provider = await startProvider(8);
  const [broker, browser] = await Promise.all([startBroker(`
    management.path_prefix = /mq
    auth_backends.1 = oauth2
    auth_oauth2.resource_server_id = rabbitmq
    auth_oauth2.issuer = ${provider.issuer}
    auth_oauth2.additional_scopes_key = roles
    auth_oauth2.scope_aliases.operators = rabbitmq.tag:administrator rabbitmq.read:*/*
    management.oauth_enabled = true
    management.oauth_client_id = ui
    management.oauth_scopes = openid
  `), startBrowser()]);
  t.after(() => Promise.all([broker.stop(), browser.close(), provider.stop()]));
  const site = `${broker.url}/mq/`;
  provider.serve(site);
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.setDefaultTimeout(patienceMs);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));

  /** @param {string} name */
  async function signInAs(name) {
    await press(page, button);
    await page.getByLabel("Employee").fill(name);
    await page.keyboard.press("Enter");
  }
  const token = () => page.evaluate(() => sessionStorage.getItem("stowmq.authorization"));

  await t.test("an answer that this tab has not asked for is refused", async () => {
    await page.goto(`${site}js/oidc-oauth/login-callback.html?code=theirs&state=theirs`);
    await see(page, "not begun in this tab");
    assert.equal(await page.getByLabel("Password").count(), 0);
  });

  await t.test("it leads back to the page that was asked for", async () => {
    await page.goto(`${site}#/users`);
    const asked = page.waitForRequest((request) => request.url().startsWith(`${provider.issuer}/auth?`));
    await signInAs("olivia");
    assert.equal(new URL((await asked).url()).searchParams.get("code_challenge_method"), "S256");
    await page.getByRole("heading", { name: "Users" }).first().waitFor();
    await see(page, "olivia");
    assert.equal(page.url(), `${site}#/users`);
  });

  await t.test("the token is renewed, also after a reload", async () => {
    await page.reload();
    const first = await token();
    assert.match(first ?? "", /^Bearer /);
    await page.waitForResponse((response) => response.url().endsWith("api/auth/oauth/token") && response.ok());
    const used = await page.waitForResponse((response) => ![first, undefined].includes(response.request().headers().authorization));
    assert.ok(used.ok());
  });

  await t.test("signing out ends the provider's session, and the next user needs a tag", async () => {
    // The provider is slow, so the page that is being left refreshes once more, without credentials.
    const refused = page.waitForResponse((response) => response.url().endsWith("api/whoami") && response.status() === 401);
    await page.route(`${provider.issuer}/session/end?*`, async (route) => {
      await refused;
      await sleep(200);
      await route.continue();
    });
    await press(page, "Sign out");
    await press(page, "Leave");
    await signInAs("mallory");
    await see(page, "Sign-in refused");
    assert.equal(await token(), null);
  });
  assert.deepEqual(faults, []);
});
