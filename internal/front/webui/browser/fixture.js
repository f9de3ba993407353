// One broker and one browser for a file of tests, and a fresh signed-in tab for each test.

/** @import { Page } from "playwright-core" */
/** @import { Broker } from "./harness.js" */
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { startCluster } from "./cluster.js";
import { guest, path, patienceMs, press, signIn, startBroker, startBrowser } from "./harness.js";

export const [broker, browser] = await Promise.all([startBroker(), startBrowser()]);
/** @type {ReturnType<typeof startCluster> | undefined} Started by the first test that needs it. */
let cluster;
after(() => Promise.all([broker.stop(), browser.close(), cluster?.then(({ stop }) => stop())]));

/** The tests' vhost. Its slash and space must survive in every address. */
export const vhost = "ui/test one";
await broker.api("PUT", path("vhosts", vhost), {});

/**
 * Defines a test that starts signed in as guest, and fails on a script error or a CSP violation.
 * @param {string} name
 * @param {(page: Page) => Promise<void>} body
 */
export function uiTest(name, body) {
  signedInTest(name, async () => broker, body);
}

/**
 * Is `uiTest` on the first of three nodes, over HTTPS. They have the tests' vhost. A file's tests share them, so one that
 * stops a node comes last.
 * @param {string} name
 * @param {(page: Page, nodes: [Broker, Broker, Broker]) => Promise<void>} body
 */
export function clusterTest(name, body) {
  const nodes = async () => (await (cluster ??= startCluster())).nodes;
  async function first() {
    const [node] = await nodes();
    await node.api("PUT", path("vhosts", vhost), {});
    return node;
  }
  signedInTest(name, first, async (page) => body(page, await nodes()));
}

/**
 * @param {string} name
 * @param {() => Promise<Broker>} site
 * @param {(page: Page) => Promise<void>} body
 */
function signedInTest(name, site, body) {
  test(name, async (t) => {
    const context = await browser.newContext({ viewport: { width: 1360, height: 900 }, ignoreHTTPSErrors: true });
    t.after(() => context.close());
    context.setDefaultTimeout(patienceMs);
    // Quicker than any choice on the page, since tests spend most of their time waiting for a refresh.
    await context.addInitScript(() => location.protocol.startsWith("http") && window === top && (localStorage["stowmq.refresh"] ??= "0.5"));
    const page = await context.newPage();
    /** @type {string[]} */
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => {
      // Chromium logs each refusal by the API, and tests ask for those. CSP violations arrive here too.
      const refusal = /Failed to load resource.*(status of (40[0149]|503)|net::ERR_)/.test(message.text()) && message.location().url.includes("/api/");
      if (message.type() === "error" && !refusal) errors.push(message.text());
    });
    try {
      await page.goto((await site()).secureUrl);
      await signIn(page, guest);
      await page.getByRole("heading", { name: "Overview" }).waitFor();
      await body(page);
    } catch (error) {
      t.diagnostic(`The page showed:\n${await page.locator("body").innerText()}\n${errors.join("\n")}`);
      throw error;
    }
    assert.deepEqual(errors, []);
  });
}

/**
 * @param {Page} page
 * @param {string} section
 * @param {...string} names
 */
export async function visit(page, section, ...names) {
  await page.goto(`${new URL(page.url()).origin}/#/${path(section, ...names)}`);
  await page.locator(`[aria-current][href="#/${section}"]`).waitFor();
}

/**
 * @param {Page} page
 * @param {string} text
 */
export const row = (page, text) => page.getByRole("row").filter({ hasText: text });

/**
 * @param {Page} page
 * @param {string} name
 */
export const card = (page, name) => page.getByRole("region", { name, exact: true });

/**
 * Fills fields of the open dialog by their labels.
 * @param {Page} page
 * @param {Record<string, string | boolean>} values
 */
export async function fill(page, values) {
  for (const [label, value] of Object.entries(values)) {
    const field = page.getByRole("dialog").getByLabel(label, { exact: true }).last();
    if (typeof value === "boolean") await field.setChecked(value);
    else if (await field.evaluate((element) => element.tagName === "SELECT")) await field.selectOption(value);
    else await field.fill(value);
  }
}

/**
 * Presses a button of the open dialog, and waits for the dialog to go.
 * @param {Page} page
 * @param {string} name
 */
export async function finish(page, name) {
  await press(page.getByRole("dialog"), name);
  await page.locator("dialog").waitFor({ state: "detached" });
}

/**
 * Chooses a file on the page of definitions.
 * @param {Page} page
 * @param {object | string} file
 */
export async function previewImport(page, file) {
  const buffer = Buffer.from(typeof file === "string" ? file : JSON.stringify(file));
  await page.getByLabel("Definitions file").setInputFiles({ name: "definitions.json", mimeType: "application/json", buffer });
  await press(page, "Preview import");
}

/** @param {Page} page */
export const onPhone = (page) => page.setViewportSize({ width: 360, height: 740 });

/**
 * Fails if anything on the page is cut off or can be reached only by scrolling sideways.
 * @param {Page} page
 */
export async function assertFits(page) {
  const overflowing = await page.evaluate(() => [document.documentElement, ...document.querySelectorAll("main *, dialog, dialog *")]
    .filter((element) => element.scrollWidth > element.clientWidth + 1 && element.checkVisibility() && !element.closest("svg, .unseen, [type=file]"))
    .filter((element) => element === document.documentElement || getComputedStyle(element).overflowX !== "visible")
    .map((element) => element.outerHTML.slice(0, 120)));
  assert.deepEqual(overflowing, [], `on ${page.url()}`);
}

/**
 * @param {string} name
 * @param {object} [args]
 */
export const addQueue = (name, args = {}) => broker.api("PUT", path("queues", vhost, name), { durable: true, arguments: args });

/**
 * @param {string} queue
 * @param {string} payload
 * @param {object} [properties]
 */
export function publish(queue, payload, properties = {}) {
  const message = { routing_key: queue, payload, payload_encoding: "string", properties };
  return broker.api("POST", path("exchanges", vhost, "amq.default", "publish"), message);
}

/**
 * Waits for a queue's page to show how many messages are ready.
 * @param {Page} page
 * @param {number} count
 */
export const seeReady = (page, count) => page.locator(".tile", { hasText: `Ready${count}waiting` }).waitFor();
