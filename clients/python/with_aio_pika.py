"""Drives a broker with aio-pika."""

import asyncio
import os
import random

import aio_pika
from aio_pika import DeliveryMode, Message
from pamqp.commands import Basic

QUEUE = os.environ["QUEUE"]


async def receive(queue, count):
    """Consumes and acks count messages."""
    messages = []
    async with queue.iterator(timeout=30) as deliveries:
        async for message in deliveries:
            await message.ack()
            messages.append(message)
            if len(messages) == count:
                return messages


async def concurrent_confirms(channel):
    queue = await channel.declare_queue(QUEUE, durable=True)
    bodies = [random.Random(n).randbytes(size) for n, size in enumerate([0, 1, 1000, 300_000] * 25)]
    confirms = await asyncio.gather(
        *(channel.default_exchange.publish(Message(body, delivery_mode=DeliveryMode.PERSISTENT), QUEUE) for body in bodies)
    )
    assert all(isinstance(confirm, Basic.Ack) for confirm in confirms), confirms
    assert [message.body for message in await receive(queue, len(bodies))] == bodies, "the bodies differ"


async def priorities(channel):
    queue = await channel.declare_queue(exclusive=True, arguments={"x-max-priority": 5})
    for priority in (1, 5, 0, 3):
        await channel.default_exchange.publish(Message(b"", priority=priority), queue.name)
    order = [message.priority for message in await receive(queue, 4)]
    assert order == [5, 3, 1, 0], order


async def expiry_dead_letters(channel):
    due = await channel.declare_queue(exclusive=True)
    waiting = await channel.declare_queue(
        exclusive=True, arguments={"x-dead-letter-exchange": "", "x-dead-letter-routing-key": due.name}
    )
    await channel.default_exchange.publish(Message(b"later", expiration=0.05), waiting.name)
    [message] = await receive(due, 1)
    [death] = message.headers["x-death"]
    assert (message.body, death["reason"], death["queue"], death["count"]) == (b"later", "expired", waiting.name, 1), death


async def main():
    async with await aio_pika.connect_robust(os.environ["AMQP_URL"]) as connection:
        channel = await connection.channel(publisher_confirms=True)
        await channel.set_qos(prefetch_count=10)
        await concurrent_confirms(channel)
        await priorities(channel)
        await expiry_dead_letters(channel)
        await channel.default_exchange.publish(Message(b"done"), QUEUE)


asyncio.run(main())
