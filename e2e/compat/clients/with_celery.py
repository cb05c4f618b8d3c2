"""A Celery worker ("work") and its caller ("call"). Variables: BROKER, QUEUE, QUEUE_TYPE."""

import os
import sys
import time

from celery import Celery
from kombu import Exchange, Queue

QUEUE = os.environ["QUEUE"]
PATIENCE = 45

app = Celery("compat", broker=os.environ["BROKER"], backend="rpc://")
app.conf.update(
    task_queues=[Queue(QUEUE, Exchange(QUEUE, "topic"), QUEUE, queue_arguments={"x-queue-type": os.environ["QUEUE_TYPE"]})],
    task_default_queue=QUEUE,
    task_default_exchange=QUEUE,
    task_default_exchange_type="topic",
    task_default_routing_key=QUEUE,
    task_acks_late=True,
    worker_prefetch_multiplier=1,
    control_exchange=QUEUE,
    broker_transport_options={"confirm_publish": True},
)


@app.task(name="now")
def now():
    return time.time()


@app.task(name="stubborn", bind=True)
def stubborn(self):
    if self.request.retries < 2:
        raise self.retry(countdown=1)
    return self.request.retries


def call():
    assert app.control.ping(timeout=PATIENCE, limit=1), "the worker did not answer"

    # More distant tasks than the worker's prefetch must not hold up the rest.
    distant = [now.apply_async(countdown=3600) for _ in range(5)]
    for result in [now.delay() for _ in range(20)]:
        result.get(PATIENCE)

    start = time.time()
    waited = now.apply_async(countdown=3).get(PATIENCE) - start
    # The broker-side delay is in whole seconds, rounded down.
    assert waited >= 2, f"a countdown of 3 s ran after {waited} s"
    assert stubborn.delay().get(PATIENCE) == 2
    assert not any(result.ready() for result in distant)


if sys.argv[1] == "work":
    app.worker_main(["worker", "--concurrency=2", "--loglevel=info", f"--hostname={QUEUE}"])
else:
    call()
