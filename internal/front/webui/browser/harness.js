// Starts the real broker and a real browser, for the tests and the screenshot.

/** @import { Locator, Page } from "playwright-core" */
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import amqp from "amqplib";
import { chromium } from "playwright-core";

/** Bounds every wait. Only a failing test reaches it. */
export const patienceMs = Number(process.env.UI_PATIENCE_MS ?? 60_000);

export const guest = { name: "guest", password: "guest" };

/** @param {...string} names */
export const path = (...names) => names.map(encodeURIComponent).join("/");

/**
 * Starts $STOWMQ_BIN on free ports, with a data directory of its own.
 * @param {string} [configuration] The text of a rabbitmq.conf.
 * @param {number} [httpPort] For a test that visits the broker before it has started.
 */
export async function startBroker(configuration = "", httpPort = 0) {
  const binary = process.env.STOWMQ_BIN;
  if (!binary) throw new Error("Set STOWMQ_BIN to the broker's path, or run make test-ui.");
  const dir = await mkdtemp(join(tmpdir(), "stowmq-ui-"));
  const config = join(dir, "rabbitmq.conf");
  await writeFile(config, configuration);
  const child = spawn(binary, [
    "serve", "--data-dir", join(dir, "data"), "--config", config, "--amqp-addr", "127.0.0.1:0", "--http-addr", `127.0.0.1:${httpPort}`,
  ], { timeout: 30 * 60_000 });
  const end = () => child.kill() && child.kill("SIGCONT"); // a frozen one would never see the first
  process.once("exit", end);
  const exited = once(child, "close");

  /** @type {RegExpExecArray} */
  const [, amqpAddress, httpAddress, httpsAddress] = await new Promise((resolve, reject) => {
    let log = "";
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        log += String(chunk);
        const started = /Server startup complete.* amqp=(\S+).* http=(\S+)(?: https=(\S+))?.*\n/.exec(log);
        if (started) resolve(started);
      });
    }
    exited.then(() => reject(new Error(`The broker exited:\n${log}`)), reject);
  });
  const url = `http://${httpAddress}`;

  /**
   * Calls the API as guest.
   * @param {string} method
   * @param {string} target
   * @param {object} [body]
   */
  const request = (method, target, body) => fetch(`${url}/api/${target}`, {
    method,
    body: JSON.stringify(body),
    headers: { Authorization: `Basic ${btoa("guest:guest")}`, "Content-Type": "application/json" },
  });

  /**
   * As `request`, but it must succeed. Returns the answer's JSON, if it has some.
   * @param {string} method
   * @param {string} target
   * @param {object} [body]
   * @returns {Promise<Record<string, unknown>>}
   */
  async function api(method, target, body) {
    const response = await request(method, target, body);
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${target}: ${response.status} ${text}`);
    return JSON.parse(text || "{}");
  }

  return {
    url,
    amqpAddress,
    /** The address for a browser: that of HTTPS, if the configuration has it. */
    secureUrl: httpsAddress ? `https://${httpsAddress}` : url,
    api,
    request,
    exists: async (/** @type {string} */ target) => (await request("GET", target)).status !== 404,
    /**
     * @param {string} vhost
     * @param {string} name
     */
    async connect(vhost, name) {
      const address = `amqp://guest:guest@${amqpAddress}/${path(vhost)}`;
      const connection = await amqp.connect(address, { noDelay: true, clientProperties: { connection_name: name } });
      connection.on("error", () => {}); // the broker closes them, on request and when it stops
      return connection;
    },
    /** Makes it hang: its sockets stay open, and nothing answers. */
    freeze: () => child.kill("SIGSTOP"),
    thaw: () => child.kill("SIGCONT"),
    async stop() {
      end();
      await exited;
      await rm(dir, { recursive: true, force: true });
    },
  };
}

/** @typedef {Awaited<ReturnType<typeof startBroker>>} Broker */

/** Starts $CHROMIUM, or the chromium on the PATH. */
export function startBrowser() {
  const executablePath = process.env.CHROMIUM || execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * @param {Page} page A page that shows the login form.
 * @param {{name: string, password: string}} user
 */
export async function signIn(page, { name, password }) {
  await page.getByLabel("Username").fill(name);
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
}

/**
 * @param {Page | Locator} scope
 * @param {string} name
 */
export const press = (scope, name) => scope.getByRole("button", { name, exact: true }).click();

/**
 * Waits for a text to be visible.
 * @param {Page | Locator} scope
 * @param {string | RegExp} text
 */
export const see = (scope, text) => scope.getByText(text).filter({ visible: true }).first().waitFor();
