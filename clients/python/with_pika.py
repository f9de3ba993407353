"""Drives a broker with pika's blocking connection."""

import os
import unittest

import pika
from pika.exceptions import NackError, UnroutableError

QUEUE = os.environ["QUEUE"]
PERSISTENT = pika.BasicProperties(delivery_mode=2)


def connect():
    return pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))


class Pika(unittest.TestCase):
    def setUp(self):
        self.connection = connect()
        self.addCleanup(self.connection.close)
        self.channel = self.connection.channel()
        self.channel.confirm_delivery()

    def private_queue(self, arguments=None):
        return self.channel.queue_declare("", exclusive=True, arguments=arguments).method.queue

    def depth(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def receive(self, queue):
        method, properties, body = next(self.channel.consume(queue, inactivity_timeout=30))
        self.assertIsNotNone(method, "nothing was delivered")
        return method, properties, body

    def test_confirm_consume_ack(self):
        self.assertEqual(self.channel.queue_declare(QUEUE, durable=True).method.queue, QUEUE)
        for n in range(100):
            properties = pika.BasicProperties(delivery_mode=2, message_id=str(n), headers={"n": n, "who": "Zoë"})
            self.channel.basic_publish("", QUEUE, f"order {n}", properties, mandatory=True)
        self.channel.basic_qos(prefetch_count=10)
        for n in range(100):
            method, properties, body = self.receive(QUEUE)
            self.assertEqual(body.decode(), f"order {n}")
            self.assertEqual((properties.message_id, properties.headers), (str(n), {"n": n, "who": "Zoë"}))
            self.assertFalse(method.redelivered)
            self.channel.basic_ack(method.delivery_tag)

    def test_return_comes_before_the_confirm(self):
        with self.assertRaises(UnroutableError) as raised:
            self.channel.basic_publish("", QUEUE + ".nowhere", "lost", pika.BasicProperties(headers={"seq": 7}), True)
        [returned] = raised.exception.messages
        self.assertEqual((returned.method.reply_code, returned.properties.headers, returned.body), (312, {"seq": 7}, b"lost"))

    def test_full_queue_nacks(self):
        queue = self.private_queue({"x-max-length": 1, "x-overflow": "reject-publish"})
        self.channel.basic_publish("", queue, "fits")
        with self.assertRaises(NackError):
            self.channel.basic_publish("", queue, "does not")
        self.assertEqual(self.depth(queue), 1)

    def test_transaction(self):
        queue = self.private_queue()
        transacted = self.connection.channel()
        transacted.tx_select()
        transacted.basic_publish("", queue, "rolled back", PERSISTENT)
        transacted.tx_rollback()
        transacted.basic_publish("", queue, "committed", PERSISTENT)
        transacted.tx_commit()
        self.assertEqual(self.receive(queue)[2], b"committed")

    def test_direct_reply_to(self):
        queue = self.private_queue()
        caller = self.connection.channel()
        replies = caller.consume("amq.rabbitmq.reply-to", auto_ack=True, inactivity_timeout=0.1)
        next(replies)  # starts the consumer, which must precede the request
        caller.basic_publish("", queue, "ping", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
        self.channel.basic_publish("", self.receive(queue)[1].reply_to, "pong")
        self.assertIn(b"pong", (next(replies)[2] for _ in range(300)))

    def test_deleting_a_queue_cancels_its_consumer(self):
        queue = self.private_queue()
        cancelled = []
        self.channel.add_on_cancel_callback(lambda frame: cancelled.append(frame.method.consumer_tag))
        tag = self.channel.basic_consume(queue, lambda *_: None)
        self.connection.channel().queue_delete(queue)
        self.channel.start_consuming()  # returns when no consumer is left
        self.assertEqual(cancelled, [tag])

    def test_republished_death_count_carries_on(self):
        if self.connection._impl.server_properties["product"] != "StowMQ":
            self.skipTest("RabbitMQ starts the count again")
        dead = self.private_queue()
        work = self.private_queue({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
        properties = PERSISTENT
        for attempt in (1, 2, 3):
            self.channel.basic_publish("", work, "poison", properties)
            self.channel.basic_reject(self.channel.basic_get(work)[0].delivery_tag, requeue=False)
            method, properties, _ = self.receive(dead)
            self.channel.basic_ack(method.delivery_tag)
            [death] = properties.headers["x-death"]
            self.assertEqual((death["queue"], death["reason"], death["count"]), (work, "rejected", attempt))


if __name__ == "__main__":
    if not unittest.main(exit=False).result.wasSuccessful():
        raise SystemExit(1)
    with connect() as connection:
        connection.channel().basic_publish("", QUEUE, "done", PERSISTENT)
