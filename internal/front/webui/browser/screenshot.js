// Saves a picture of the overview of a real broker under a light order workload: node screenshot.js FILE

/** @import { Message } from "amqplib" */
import { setTimeout as sleep } from "node:timers/promises";
import { guest, signIn, startBroker, startBrowser } from "./harness.js";

const tickMs = 20;
const chartedMs = 60_000;

/** @type {NodeJS.Timeout[]} */
const timers = [];

const [broker, browser] = await Promise.all([startBroker("cluster_name = orders\n"), startBrowser()]);
const publisher = await (await broker.connect("/", "checkout")).createConfirmChannel();
await publisher.assertExchange("orders", "topic");

// Shipping takes only so many a tick, so a backlog builds at each peak and drains after it.
for (const [queue, perTick] of Object.entries({ billing: 100, shipping: 24 })) {
  const channel = await (await broker.connect("/", queue)).createChannel();
  await channel.assertQueue(queue);
  await channel.bindQueue(queue, "orders", "order.*");
  await channel.prefetch(200);
  /** @type {Message[]} */
  const held = [];
  await channel.consume(queue, (message) => message && held.push(message));
  timers.push(setInterval(() => {
    const last = held.splice(0, perTick).at(-1);
    if (last) channel.ack(last, true);
  }, tickMs));
}

let tick = 0;
let order = 0;
timers.push(setInterval(() => {
  tick++;
  for (let n = 22 + 8 * Math.sin(tick / 220) + 3 * Math.sin(tick / 70); n > 0; n--) {
    const body = JSON.stringify({ order: ++order, status: "placed", currency: "EUR", total: order % 9973 });
    publisher.publish("orders", "order.placed", Buffer.from(body), { persistent: true });
  }
}, tickMs));

const page = await browser.newPage({ viewport: { width: 1360, height: 794 }, deviceScaleFactor: 1.5 });
await page.goto(broker.url);
await sleep(6000); // rates need a few seconds to settle
await signIn(page, guest);
await sleep(chartedMs);
await page.screenshot({ path: process.argv[2] });
await browser.close();
for (const timer of timers) clearInterval(timer);
await broker.stop();
