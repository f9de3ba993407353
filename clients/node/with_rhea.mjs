// Takes rhea on the tour that amqp10_test.go describes.

import assert from "node:assert/strict";
import { on, once } from "node:events";
import rhea from "rhea";

const queue = process.env.QUEUE;
const large = "x".repeat(300_000);

async function connect() {
  const { hostname, port, username, password } = new URL(process.env.AMQP_URL);
  const connection = rhea.create_container().connect({ host: hostname, port: Number(port), username, password, reconnect: false });
  await once(connection, "connection_open");
  return connection;
}

async function close(connection) {
  connection.close();
  await once(connection, "connection_close");
}

// Resolves to the outcome's name.
async function send(connection, address, body, fields) {
  const sender = connection.open_sender(address);
  await once(sender, "sendable");
  sender.send({ durable: true, body: rhea.message.data_section(Buffer.from(body)), ...fields });
  return Promise.race(["accepted", "rejected", "released"].map((outcome) => once(sender, outcome).then(() => outcome)));
}

// Returns a function that waits for the next message, and checks its body.
function subscribe(connection, address) {
  const events = on(connection.open_receiver({ source: address, autoaccept: false, credit_window: 10 }), "message");
  return async (body) => {
    const [context] = (await events.next()).value;
    assert.equal(context.message.body.content.toString(), body);
    return context;
  };
}

// rhea joins the outcomes of neighbouring deliveries that are settled in one turn of its loop, even if they differ.
async function settle(context, how, fields) {
  context.delivery[how](fields);
  await new Promise(setImmediate);
}

let connection = await connect();
const from091 = await subscribe(connection, `/queues/${queue}.in`)("from 0-9-1");
const { message_id, correlation_id, content_type, application_properties } = from091.message;
assert.deepEqual([message_id, correlation_id, content_type, application_properties], ["order-1", "cart-1", "text/plain", { who: "Zoë" }]);
await settle(from091, "accept");

assert.equal(await send(connection, `/queues/${queue}.full`, "too many"), "rejected");
assert.equal(await send(connection, `/exchanges/amq.direct/${queue}`, "lost"), "released");

const work = `/queues/${queue}.work`;
for (const body of ["accept", "reject", "retry", large]) {
  assert.equal(await send(connection, work, body), "accepted");
}
const expect = subscribe(connection, work);
await settle(await expect("accept"), "accept");
await settle(await expect("reject"), "reject");
let retry = await expect("retry");
await settle(await expect(large), "accept");
await settle(retry, "release");
retry = await expect("retry");
assert.ok(!retry.message.first_acquirer);
await settle(retry, "modified", { delivery_failed: true, message_annotations: { "x-opt-why": "busy" } });
retry = await expect("retry");
const isRabbitMQ = connection.properties.product === "RabbitMQ";
assert.deepEqual([retry.message.message_annotations["x-opt-why"], retry.message.delivery_count], isRabbitMQ ? ["busy", 1] : [undefined, 2]);
await settle(retry, "modified", { undeliverable_here: true });
assert.equal(await send(connection, work, "survivor"), "accepted");
await close(connection);

console.log("restart the broker");
await once(process.stdin, "data");
process.stdin.destroy();

connection = await connect();
await settle(await subscribe(connection, work)("survivor"), "accept");
const fields = { message_id: "order-2", correlation_id: "cart-2", content_type: "text/plain", application_properties: { who: "Zoë" } };
assert.equal(await send(connection, `/queues/${queue}.out`, "from 1.0", fields), "accepted");
await close(connection);
