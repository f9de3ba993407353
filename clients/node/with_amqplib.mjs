// Drives a broker with amqplib.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import amqp from 'amqplib';

const { AMQP_URL, QUEUE } = process.env;

// Consumes until count messages have been acked. Those for which refuse is true are requeued.
async function receive(channel, count, refuse = () => false) {
  const messages = [];
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const { consumerTag } = await channel.consume(QUEUE, (message) => {
    if (refuse(message)) return channel.nack(message, false, true);
    channel.ack(message);
    if (messages.push(message) === count) finish();
  });
  await finished;
  await channel.cancel(consumerTag);
  return messages;
}

async function confirmConsumeAck(channel) {
  const orders = Array.from({ length: 100 }, (_, n) => [`order ${n}`, { n, price: 1.5, tags: ['a', 'b'] }]);
  for (const [body, headers] of orders) channel.sendToQueue(QUEUE, Buffer.from(body), { persistent: true, headers });
  await channel.waitForConfirms();
  const messages = await receive(channel, orders.length);
  assert.deepEqual(messages.map((m) => [m.content.toString(), m.properties.headers]), orders);
}

async function requeue(channel) {
  channel.sendToQueue(QUEUE, Buffer.from('again'), { persistent: true });
  let deliveries = 0;
  const [message] = await receive(channel, 1, () => ++deliveries === 1);
  assert.deepEqual([message.content.toString(), message.fields.redelivered, deliveries], ['again', true, 2]);
}

// Older releases of amqplib ask for 4096, which RabbitMQ no longer accepts.
async function smallFrames(channel, product) {
  const url = new URL(AMQP_URL);
  url.searchParams.set('frameMax', product === 'StowMQ' ? 4096 : 8192);
  const small = await amqp.connect(url.href);
  const body = randomBytes(300_000);
  channel.sendToQueue(QUEUE, body, { persistent: true });
  const smallChannel = await small.createChannel();
  const [message] = await receive(smallChannel, 1);
  assert.ok(message.content.equals(body), 'the body differs');
  await smallChannel.close();
  await small.close();
}

// RabbitMQ drops the socket without a reason.
async function loginWithoutCredentials(product) {
  const credentials = { mechanism: 'AMQPLAIN', response: () => Buffer.alloc(0) };
  await assert.rejects(amqp.connect(AMQP_URL, { credentials }), product === 'StowMQ' ? /403/ : Error);
}

const connection = await amqp.connect(AMQP_URL);
const channel = await connection.createConfirmChannel();
await channel.assertQueue(QUEUE, { durable: true });
await channel.prefetch(10);
await confirmConsumeAck(channel);
await requeue(channel);
const { product } = connection.connection.serverProperties;
await smallFrames(channel, product);
await loginWithoutCredentials(product);
channel.sendToQueue(QUEUE, Buffer.from('done'));
await channel.waitForConfirms();
await connection.close();
