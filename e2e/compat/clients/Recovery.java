import com.rabbitmq.client.*;
import java.net.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import java.util.concurrent.*;

/**
 * Automatic recovery over a list of addresses. Arguments: "break-socket", or "wait" for
 * somebody to kill the node that it names; then the AMQP URLs.
 */
public class Recovery {
    static final int PATIENCE_MS = 45_000;

    public static void main(String[] args) throws Exception {
        List<Address> addresses = new ArrayList<>();
        for (String url : Arrays.asList(args).subList(1, args.length)) {
            addresses.add(new Address(new URI(url).getHost(), new URI(url).getPort()));
        }
        Deque<Socket> sockets = new ConcurrentLinkedDeque<>();
        ConnectionFactory factory = new ConnectionFactory();
        factory.setUri(args[1].replaceAll("/$", ""));
        factory.setNetworkRecoveryInterval(500);
        factory.setSocketConfigurator(sockets::add);

        try (Connection connection = factory.newConnection(addresses)) {
            CountDownLatch recovered = new CountDownLatch(1);
            ((Recoverable) connection).addRecoveryListener(new RecoveryListener() {
                public void handleRecoveryStarted(Recoverable r) {}

                public void handleRecovery(Recoverable r) {
                    recovered.countDown();
                }
            });
            Channel channel = connection.createChannel();
            channel.confirmSelect();
            channel.basicQos(10);
            String name = "java-" + UUID.randomUUID();
            channel.exchangeDeclare(name, "fanout", true);
            channel.queueDeclare(name, true, false, false, Map.of("x-queue-type", "quorum"));
            BlockingQueue<String> durable = subscribe(channel, name, name);
            BlockingQueue<String> temporary = subscribe(channel, channel.queueDeclare().getQueue(), name);

            publish(channel, name, "before");
            expect(durable, "before");
            expect(temporary, "before");
            System.out.println("working through " + connection.getAddress().getHostAddress() + ":" + connection.getPort());
            if (args[0].equals("break-socket")) {
                sockets.getLast().close();
            }
            if (!recovered.await(PATIENCE_MS, TimeUnit.MILLISECONDS)) {
                throw new AssertionError("the connection did not recover");
            }
            expect(durable, "before again");
            publish(channel, name, "after");
            expect(durable, "after");
            expect(temporary, "after");
            channel.queueDelete(name);
            channel.exchangeDelete(name);
        }
    }

    /** Consumes without ever acknowledging. */
    static BlockingQueue<String> subscribe(Channel channel, String queue, String exchange) throws Exception {
        BlockingQueue<String> bodies = new LinkedBlockingQueue<>();
        channel.queueBind(queue, exchange, "");
        channel.basicConsume(queue, false, (tag, delivery) -> bodies.add(
            new String(delivery.getBody(), StandardCharsets.UTF_8) + (delivery.getEnvelope().isRedeliver() ? " again" : "")), tag -> {});
        return bodies;
    }

    static void publish(Channel channel, String exchange, String body) throws Exception {
        channel.basicPublish(exchange, "", MessageProperties.PERSISTENT_TEXT_PLAIN, body.getBytes(StandardCharsets.UTF_8));
        channel.waitForConfirmsOrDie(PATIENCE_MS);
    }

    static void expect(BlockingQueue<String> bodies, String want) throws InterruptedException {
        String got = bodies.poll(PATIENCE_MS, TimeUnit.MILLISECONDS);
        if (!want.equals(got)) {
            throw new AssertionError("got " + got + ", want " + want);
        }
    }
}
