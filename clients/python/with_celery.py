"""Starts a Celery worker, which imports this file for its tasks, and gives it work."""

import os
import subprocess
import sys
import time

from celery import Celery
from kombu import Exchange, Queue

QUEUE = os.environ["QUEUE"]
WORKER = f"{QUEUE}@localhost"  # this becomes part of a queue's name
PATIENCE = 60

app = Celery("with_celery", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(
    broker_transport_options={"confirm_publish": True},
    task_acks_late=True,
    # Every name starts with QUEUE, so a broker that others use is left as it was.
    task_default_queue=QUEUE,
    control_exchange=QUEUE,
    event_exchange=QUEUE + ".events",
    event_queue_prefix=QUEUE + ".events",
)
EXCHANGES = [QUEUE, QUEUE + ".pidbox", f"reply.{QUEUE}.pidbox", QUEUE + ".events"]


@app.task(name="add")
def add(a, b):
    return a + b


@app.task(name="flaky", bind=True, max_retries=3)
def flaky(self):
    if self.request.retries < 3:
        raise self.retry(countdown=0)
    return self.request.retries


def run_tasks():
    results = [add.delay(n, n) for n in range(50)]
    sums = [result.get(timeout=PATIENCE) for result in results]
    assert sums == [2 * n for n in range(50)], sums

    assert flaky.delay().get(timeout=PATIENCE) == 3

    # The worker holds such a task unacked, and raises its prefetch meanwhile.
    start = time.monotonic()
    assert add.apply_async((1, 2), countdown=1).get(timeout=PATIENCE) == 3
    assert time.monotonic() - start >= 0.9

    replies = app.control.ping([WORKER], timeout=PATIENCE)
    assert replies == [{WORKER: {"ok": "pong"}}], replies


def declare_delay_queue(channel):
    """Declares a queue like the longest of kombu's delay chain. py-amqp writes its TTL as field type L."""
    arguments = {"x-message-ttl": 2**27 * 1000, "x-overflow": "reject-publish", "x-dead-letter-exchange": QUEUE}
    queue = Queue(QUEUE + ".delay", exclusive=True, durable=False, queue_arguments=arguments, channel=channel)
    assert queue.queue_declare().queue == queue.name


def main():
    worker = subprocess.Popen(
        [sys.executable, "-m", "celery", "--quiet", "--app", "with_celery", "worker"]
        + ["--hostname", WORKER, "--concurrency", "2", "--task-events"],
        cwd=os.path.dirname(os.path.abspath(__file__)),
        stdout=sys.stderr,
    )
    with app.connection_for_write() as connection:
        try:
            run_tasks()
            declare_delay_queue(connection.channel())
            app.control.shutdown([WORKER])
            assert worker.wait(PATIENCE) == 0
        finally:
            worker.terminate()
            worker.wait()
            channel = connection.channel()
            channel.queue_delete(app.backend.binding.name)
            for name in EXCHANGES:
                Exchange(name, channel=channel).delete()
        connection.Producer().publish("done", routing_key=QUEUE)


if __name__ == "__main__":
    main()
