// The sessions and links of a client that speaks AMQP 1.0.

import { createConnection } from "node:net";
import { addQueue, assertFits, broker, card, onPhone, publish, row, uiTest, vhost, visit } from "./fixture.js";
import { see } from "./harness.js";

// Just enough of the protocol to attach two links. No size here passes 255.
const [none, yes, no] = [[0x40], [0x41], [0x42]];
const uint = (/** @type {number} */ value) => [0x52, value];
const sized = (/** @type {number} */ code, /** @type {string} */ value) => [code, Buffer.byteLength(value), ...Buffer.from(value)];
const text = (/** @type {string} */ value) => sized(0xa1, value);
const list = (/** @type {number} */ descriptor, /** @type {number[][]} */ ...fields) => [0, 0x53, descriptor, 0xc0, fields.flat().length + 1, fields.length, ...fields.flat()];
const frame = (/** @type {number[]} */ body, type = 0) => [0, 0, 0, body.length + 8, 2, type, 0, 0, ...body];

uiTest("a connection of AMQP 1.0 shows its sessions and links", async (page) => {
  await addQueue("orders");
  await publish("orders", "order");
  const { hostname, port } = new URL(`amqp://${broker.amqpAddress}`);
  const socket = createConnection(Number(port), hostname).on("error", () => {}).resume();
  socket.write(Buffer.from([
    ...Buffer.from("AMQP"), 3, 1, 0, 0, ...frame(list(0x41, sized(0xa3, "PLAIN"), sized(0xa0, "\0guest\0guest")), 1),
    ...Buffer.from("AMQP"), 0, 1, 0, 0, ...frame(list(0x10, text("till-7"), text(`vhost:${vhost}`))),
    ...frame(list(0x11, none, uint(0), uint(99), uint(99))),
    ...frame(list(0x12, text("<b>out</b>"), uint(0), no, none, none, none, list(0x29, none))),
    ...frame(list(0x12, text("in"), uint(1), yes, none, none, list(0x28, text("/queues/orders")))),
    ...frame(list(0x13, uint(0), uint(99), uint(0), uint(99), uint(1), uint(0), uint(43))),
  ]));
  try {
    await visit(page, "connections");
    await row(page, "AMQP 1.0").getByRole("link").first().click();
    await see(card(page, "Details"), "till-7");
    await card(page, "Sessions").getByRole("columnheader", { name: "Unacked" }).waitFor();
    await see(row(page, "Named by each message"), "<b>out</b>");
    await row(page, "/queues/orders").getByRole("cell", { name: "42", exact: true }).waitFor();
    await onPhone(page);
    await assertFits(page);
  } finally {
    socket.destroy();
  }
});
