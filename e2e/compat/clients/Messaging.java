import com.rabbitmq.client.*;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.*;

/** Routing, properties and the calls that Spring AMQP makes. Arguments: three AMQP URLs. */
public class Messaging {
    static final int PATIENCE_MS = 45_000;
    static Connection publishing, consuming;

    public static void main(String[] urls) throws Exception {
        try (Connection first = connect(urls[0]); Connection second = connect(urls[1])) {
            publishing = first;
            consuming = second;
            for (String type : List.of("classic", "quorum")) {
                routes(type, "direct", "red", List.of("red", "blue", "red"), List.of("red", "red"));
                routes(type, "fanout", "ignored", List.of("red", "blue"), List.of("red", "blue"));
                routes(type, "topic", "a.*.c.#", List.of("a.b", "a.b.c", "a.b.d", "a.b.c.d"), List.of("a.b.c", "a.b.c.d"));
                everyProperty(type);
                springListener(type);
            }
            springConfirmsAndReturns();
            springRequestAndReply();
            springReadsCloseReasons(urls[2]);
        }
    }

    static void routes(String type, String kind, String binding, List<String> keys, List<String> want) throws Exception {
        Channel out = confirming(), in = consuming.createChannel();
        String queue = declare(out, type);
        out.exchangeDeclare(queue, kind, true, true, null);
        out.queueBind(queue, queue, binding);
        for (String key : keys) {
            out.basicPublish(queue, key, MessageProperties.PERSISTENT_TEXT_PLAIN, bytes(key));
        }
        out.waitForConfirmsOrDie(PATIENCE_MS);
        BlockingQueue<Delivery> deliveries = consume(in, queue);
        for (String key : want) {
            equal(kind, key, next(deliveries).getEnvelope().getRoutingKey());
        }
        equal("messages left", 0, in.queueDelete(queue).getMessageCount());
        equal("extra deliveries", 0, deliveries.size());
    }

    static void everyProperty(String type) throws Exception {
        Date time = new Date(1_700_000_000_000L);
        Map<String, Object> headers = new HashMap<>(Map.of(
            "boolean", true, "byte", (byte) -1, "short", (short) -2, "int", -3, "long", -4L << 40,
            "float", 1.5f, "double", 2.5, "decimal", new java.math.BigDecimal("3.14"), "time", time));
        headers.put("text", com.rabbitmq.client.impl.LongStringHelper.asLongString("text"));
        headers.put("list", List.of(1, 2L));
        headers.put("table", Map.of("nested", 1));
        headers.put("void", null);
        AMQP.BasicProperties sent = new AMQP.BasicProperties.Builder()
            .contentType("application/json").contentEncoding("identity").deliveryMode(2).priority(4)
            .correlationId("correlation").replyTo("reply").expiration("3600000").messageId("id").timestamp(time)
            .type("type").userId("guest").appId("app").clusterId("cluster").headers(headers).build();
        Channel out = confirming();
        String queue = declare(out, type);
        out.basicPublish("", queue, sent, bytes("{}"));
        out.waitForConfirmsOrDie(PATIENCE_MS);
        AMQP.BasicProperties got = next(consume(consuming.createChannel(), queue)).getProperties();
        equal("headers", headers, got.getHeaders());
        equal("properties", sent.builder().headers(null).build().toString(), got.builder().headers(null).build().toString());
        out.queueDelete(queue);
    }

    /** A transacted listener container: passive declare, qos, consume, rollback and reject, ack and commit, cancel. */
    static void springListener(String type) throws Exception {
        Channel out = confirming(), in = consuming.createChannel();
        String queue = declare(out, type);
        out.basicPublish("", queue, MessageProperties.PERSISTENT_BASIC, bytes("job"));
        out.waitForConfirmsOrDie(PATIENCE_MS);
        in.txSelect();
        in.queueDeclarePassive(queue);
        in.basicQos(250, false);
        BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
        BlockingQueue<String> cancelled = new LinkedBlockingQueue<>();
        String tag = in.basicConsume(queue, false, "", false, false, Map.of("x-priority", 1),
            (t, delivery) -> deliveries.add(delivery), (CancelCallback) cancelled::add);

        long failed = next(deliveries).getEnvelope().getDeliveryTag();
        in.txRollback();
        in.basicNack(failed, true, true);
        in.txCommit();
        Envelope again = next(deliveries).getEnvelope();
        equal("redelivered", true, again.isRedeliver());
        in.basicAck(again.getDeliveryTag(), true);
        in.txCommit();
        in.basicRecover(true);
        out.queueDelete(queue);
        equal("cancelled consumer", tag, next(cancelled));
        equal("deliveries after the commit", 0, deliveries.size());
    }

    static void springConfirmsAndReturns() throws Exception {
        Channel out = confirming();
        BlockingQueue<String> events = new LinkedBlockingQueue<>();
        out.addReturnListener(r -> events.add(r.getReplyText() + " " + r.getProperties().getHeaders().get("correlation")));
        out.addConfirmListener((tag, multiple) -> events.add("ack " + tag), (tag, multiple) -> events.add("nack " + tag));
        out.basicPublish("amq.direct", name(), true, new AMQP.BasicProperties.Builder().headers(Map.of("correlation", 7)).build(), null);
        equal("first event", "NO_ROUTE 7", next(events));
        equal("second event", "ack 1", next(events));
    }

    static void springRequestAndReply() throws Exception {
        String replyTo = "amq.rabbitmq.reply-to";
        Channel caller = publishing.createChannel(), server = consuming.createChannel();
        String queue = declare(caller, "classic");
        caller.queueDeclarePassive(replyTo);
        BlockingQueue<Delivery> replies = consume(caller, replyTo);
        caller.basicPublish("", queue, new AMQP.BasicProperties.Builder().replyTo(replyTo).build(), bytes("ping"));
        server.basicPublish("", next(consume(server, queue)).getProperties().getReplyTo(), null, bytes("pong"));
        equal("reply", "pong", new String(next(replies).getBody(), StandardCharsets.UTF_8));
        server.queueDelete(queue);
    }

    /** Spring decides whether to retry by a close's code, class, method and text. */
    static void springReadsCloseReasons(String url) throws Exception {
        Connection connection = connect(url);
        Channel owner = connection.createChannel();
        String queue = name();
        owner.queueDeclare(queue, false, true, true, Map.of("x-queue-master-locator", "client-local"));
        owner.basicConsume(queue, true, "", false, true, null, new DefaultConsumer(owner));

        refused("404 50 10", "NOT_FOUND", () -> connection.createChannel().queueDeclarePassive(name()));
        refused("406 50 10", "PRECONDITION_FAILED", () -> connection.createChannel().queueDeclare(queue, false, true, false, null));
        refused("406 40 10", "PRECONDITION_FAILED", () -> connection.createChannel().exchangeDeclare("amq.topic", "fanout", true));
        refused("403 60 20", "exclusive", () -> consume(connection.createChannel(), queue));
        connection.close();
        AMQP.Connection.Close close = (AMQP.Connection.Close) connection.getCloseReason().getReason();
        equal("clean close", "200 OK", close.getReplyCode() + " " + close.getReplyText());
        try {
            connect(url.replace(":guest@", ":wrong@")).close();
        } catch (AuthenticationFailureException expected) {
            return;
        }
        throw new AssertionError("a wrong password was accepted");
    }

    static void refused(String codeClassMethod, String word, Callable<?> attempt) throws Exception {
        try {
            attempt.call();
        } catch (IOException e) {
            AMQP.Channel.Close close = (AMQP.Channel.Close) ((ShutdownSignalException) e.getCause()).getReason();
            equal("close", codeClassMethod, close.getReplyCode() + " " + close.getClassId() + " " + close.getMethodId());
            equal(word + " in " + close.getReplyText(), true, close.getReplyText().contains(word));
            return;
        }
        throw new AssertionError("no close with " + codeClassMethod);
    }

    static Connection connect(String url) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(url.replaceAll("/$", ""));
        factory.setAutomaticRecoveryEnabled(false);
        return factory.newConnection("compat");
    }

    static Channel confirming() throws IOException {
        Channel channel = publishing.createChannel();
        channel.confirmSelect();
        return channel;
    }

    static String declare(Channel channel, String type) throws IOException {
        return channel.queueDeclare(name(), true, false, false, Map.of("x-queue-type", type)).getQueue();
    }

    static BlockingQueue<Delivery> consume(Channel channel, String queue) throws IOException {
        BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
        channel.basicConsume(queue, true, (tag, delivery) -> deliveries.add(delivery), tag -> {});
        return deliveries;
    }

    static <T> T next(BlockingQueue<T> queue) throws InterruptedException {
        return Objects.requireNonNull(queue.poll(PATIENCE_MS, TimeUnit.MILLISECONDS), "nothing arrived");
    }

    static String name() {
        return "java-" + UUID.randomUUID();
    }

    static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static void equal(String what, Object want, Object got) {
        if (!want.equals(got)) {
            throw new AssertionError(what + ": got " + got + ", want " + want);
        }
    }
}
