"""Everyday use of pika. Arguments: three AMQP URLs."""

import datetime
import decimal
import sys
import unittest
import uuid

import pika
from pika import exceptions

URLS = sys.argv[1:]
PATIENCE = 45


class Pika(unittest.TestCase):
    def setUp(self):
        self.out = self.connect(URLS[0])
        self.out.confirm_delivery()
        self.into = self.connect(URLS[1])

    def connect(self, url):
        connection = pika.BlockingConnection(pika.URLParameters(url))
        self.addCleanup(connection.close)
        return connection.channel()

    def declare(self, arguments=None, durable=False):
        name = f"pika-{uuid.uuid4()}"
        self.out.queue_declare(name, durable=durable, arguments=arguments)
        self.addCleanup(self.out.queue_delete, name)
        return name

    def consume(self, queue, **options):
        return self.into.consume(queue, inactivity_timeout=PATIENCE, **options)

    def test_capabilities(self):
        connection = self.out.connection
        self.assertTrue(connection.basic_nack and connection.consumer_cancel_notify)
        self.assertTrue(connection.exchange_exchange_bindings and connection.publisher_confirms)

    def test_work_queue(self):
        queue = self.declare({"x-queue-type": "quorum"}, durable=True)
        for body in (b"first", b"second"):
            self.out.basic_publish("", queue, body, pika.BasicProperties(delivery_mode=2))
        self.into.basic_qos(prefetch_count=1)
        deliveries = self.consume(queue)
        method, _, _ = next(deliveries)
        self.into.basic_nack(method.delivery_tag)
        method, properties, body = next(deliveries)
        self.assertEqual((body, method.redelivered, properties.headers), (b"first", True, {"x-delivery-count": 1}))
        self.into.basic_ack(method.delivery_tag)
        self.assertEqual(next(deliveries)[2], b"second")
        self.into.cancel()

    def test_headers_survive_dead_lettering(self):
        dead = self.declare()
        queue = self.declare({"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": dead})
        headers = {
            "big": 2**40, "text": "grüß", "bytes": b"\xff", "none": None, "list": [1, [True]],
            "decimal": decimal.Decimal("1.25"), "time": datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc),
        }
        self.out.basic_publish("", queue, b"x" * 300_000, pika.BasicProperties(headers=headers))
        _, properties, body = next(self.consume(dead, auto_ack=True))
        self.into.cancel()
        self.assertEqual(len(body), 300_000)
        self.assertEqual(properties.headers["x-death"][0]["reason"], "expired")
        properties.headers["time"] = properties.headers["time"].replace(tzinfo=datetime.timezone.utc)
        self.assertEqual({key: properties.headers[key] for key in headers}, headers)

    def test_unroutable_and_refused(self):
        with self.assertRaises(exceptions.UnroutableError):
            self.out.basic_publish("amq.direct", "nowhere", b"", mandatory=True)
        full = self.declare({"x-max-length": 0, "x-overflow": "reject-publish"})
        with self.assertRaises(exceptions.NackError):
            self.out.basic_publish("", full, b"")

    def test_channel_error_spares_the_connection(self):
        with self.assertRaises(exceptions.ChannelClosedByBroker) as caught:
            self.into.queue_declare(str(uuid.uuid4()), passive=True)
        self.assertEqual(caught.exception.reply_code, 404)
        self.into.connection.channel().queue_declare("", exclusive=True)

    def test_idle_connection_lives_on_heartbeats(self):
        channel = self.connect(URLS[2] + "?heartbeat=2")
        channel.connection.sleep(8)
        channel.queue_declare("", exclusive=True)

    def test_wrong_password(self):
        with self.assertRaises(exceptions.ProbableAuthenticationError):
            self.connect(URLS[2].replace(":guest@", ":wrong@"))


unittest.main(argv=sys.argv[:1])
