"""Takes Qpid Proton on the tour that amqp10_test.go describes."""

import os
import sys
import unittest

from proton import Delivery, Message, symbol
from proton.utils import BlockingConnection

QUEUE = os.environ["QUEUE"]
LARGE = "x" * 300_000
check = unittest.TestCase()


def connect():
    return BlockingConnection(os.environ["AMQP_URL"], timeout=30, allowed_mechs="PLAIN", allow_insecure_mechs=True)


def send(connection, address, body, **fields):
    sender = connection.create_sender(address)
    delivery = sender.send(Message(body=body.encode(), durable=True, inferred=True, **fields), error_states=[])
    sender.close()
    return delivery.remote_state


def expect(receiver, body):
    message = receiver.receive()
    check.assertEqual(bytes(message.body).decode(), body)
    return message, receiver.fetcher.unsettled.popleft()


def settle(delivery, outcome):
    delivery.update(outcome)
    delivery.settle()


connection = connect()
message, delivery = expect(connection.create_receiver(f"/queues/{QUEUE}.in"), "from 0-9-1")
check.assertEqual((message.id, message.correlation_id, message.content_type), ("order-1", "cart-1", "text/plain"))
check.assertEqual(message.properties, {"who": "Zoë"})
settle(delivery, Delivery.ACCEPTED)

check.assertEqual(send(connection, f"/queues/{QUEUE}.full", "too many"), Delivery.REJECTED)
check.assertEqual(send(connection, f"/exchanges/amq.direct/{QUEUE}", "lost"), Delivery.RELEASED)

work = f"/queues/{QUEUE}.work"
for body in ("accept", "reject", "retry", LARGE):
    check.assertEqual(send(connection, work, body), Delivery.ACCEPTED)
receiver = connection.create_receiver(work, credit=10, name="worker")
settle(expect(receiver, "accept")[1], Delivery.ACCEPTED)
settle(expect(receiver, "reject")[1], Delivery.REJECTED)
_, retry = expect(receiver, "retry")
settle(expect(receiver, LARGE)[1], Delivery.ACCEPTED)
settle(retry, Delivery.RELEASED)
message, retry = expect(receiver, "retry")
is_rabbitmq = connection.conn.remote_properties["product"] == "RabbitMQ"
check.assertEqual((message.first_acquirer, message.delivery_count), (False, 0 if is_rabbitmq else 1))
retry.local.failed = True
retry.local.annotations = {symbol("x-opt-why"): "busy"}
settle(retry, Delivery.MODIFIED)
message, retry = expect(receiver, "retry")
check.assertEqual((message.annotations.get("x-opt-why"), message.delivery_count), ("busy", 1) if is_rabbitmq else (None, 2))
retry.local.undeliverable = True
settle(retry, Delivery.MODIFIED)
check.assertEqual(send(connection, work, "survivor"), Delivery.ACCEPTED)
connection.close()

print("restart the broker", flush=True)
sys.stdin.readline()

connection = connect()
settle(expect(connection.create_receiver(work), "survivor")[1], Delivery.ACCEPTED)
fields = {"id": "order-2", "correlation_id": "cart-2", "content_type": "text/plain", "properties": {"who": "Zoë"}}
check.assertEqual(send(connection, f"/queues/{QUEUE}.out", "from 1.0", **fields), Delivery.ACCEPTED)
connection.close()
