import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;

import com.rabbitmq.client.*;
import com.rabbitmq.client.impl.LongStringHelper;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.*;
import java.util.concurrent.*;

/** Drives a broker with the Java client, in the ways that Spring AMQP uses it. */
public class WithJavaClient {
    static final String QUEUE = System.getenv("QUEUE");
    static final String EXCHANGE = QUEUE + ".orders";
    static final int PATIENCE = 60; // seconds
    static final int PREFETCH = 10;

    public static void main(String[] args) {
        try {
            try (Connection connection = args[0].equals("restart") ? throughRestart() : features()) {
                Channel channel = connection.createChannel();
                channel.exchangeDelete(EXCHANGE);
                channel.basicPublish("", QUEUE, null, "done".getBytes(UTF_8));
                channel.close();
            }
            System.exit(0);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1); // the client's threads would keep the process alive
        }
    }

    static Connection features() throws Exception {
        Connection connection = factory(false).newConnection();
        Channel channel = declare(connection);
        publish(channel, 0, 100);
        new Listener(connection).ack(0, 100).close();
        returnPrecedesConfirm(channel);
        fieldTypesThroughExchangeBindings(channel);
        springProbes(connection);
        return connection;
    }

    /** Spring turns the client's recovery off, and reconnects and redeclares by itself. Both ways are tried. */
    static Connection throughRestart() throws Exception {
        Connection first = factory(false).newConnection();
        BlockingQueue<ShutdownSignalException> shutdowns = new LinkedBlockingQueue<>();
        first.addShutdownListener(shutdowns::add);
        publish(declare(first), 0, 50);
        Listener interrupted = new Listener(first).ack(0, 20);
        interrupted.awaitPrefetch();

        Connection recovering = factory(true).newConnection();
        BlockingQueue<String> audit = new LinkedBlockingQueue<>();
        BlockingQueue<Recoverable> recoveries = new LinkedBlockingQueue<>();
        ((Recoverable) recovering).addRecoveryListener(new RecoveryListener() {
            public void handleRecovery(Recoverable recovered) { recoveries.add(recovered); }
            public void handleRecoveryStarted(Recoverable recovered) {}
        });
        Channel auditor = recovering.createChannel();
        String anonymous = auditor.queueDeclare().getQueue();
        auditor.queueBind(anonymous, EXCHANGE, "order.#");
        auditor.basicConsume(anonymous, true, (tag, delivery) -> audit.add(text(delivery)), tag -> {});

        System.out.println("restart the broker");
        check("close code", 320, ((AMQP.Connection.Close) next(shutdowns).getReason()).getReplyCode());
        Connection second = reconnect();
        next(recoveries);

        publish(declare(second), 50, 60);
        Listener listener = new Listener(second);
        listener.redeliveredBelow = 20 + PREFETCH;
        listener.ack(20, 60).close();
        for (int n = 50; n < 60; n++) {
            check("recovered consumer", "order " + n, next(audit));
        }
        recovering.close();
        return second;
    }

    static ConnectionFactory factory(boolean recover) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        // This client reads a trailing slash as the empty vhost.
        factory.setUri(System.getenv("AMQP_URL").replaceFirst("/$", ""));
        factory.setAutomaticRecoveryEnabled(recover);
        factory.setNetworkRecoveryInterval(200);
        return factory;
    }

    static Connection reconnect() throws Exception {
        for (long deadline = System.nanoTime() + SECONDS.toNanos(PATIENCE); ; Thread.sleep(100)) {
            try {
                return factory(false).newConnection();
            } catch (IOException refused) {
                if (System.nanoTime() > deadline) throw refused;
            }
        }
    }

    /** Declares the topology, and returns a channel in confirm mode. */
    static Channel declare(Connection connection) throws IOException {
        Channel channel = connection.createChannel();
        channel.exchangeDeclare(EXCHANGE, "topic", true);
        channel.queueDeclare(QUEUE, true, false, false, Map.of("x-queue-type", "classic"));
        channel.queueBind(QUEUE, EXCHANGE, "order.*");
        channel.confirmSelect();
        return channel;
    }

    static void publish(Channel channel, int from, int to) throws Exception {
        for (int n = from; n < to; n++) {
            channel.basicPublish(EXCHANGE, "order.new", true, MessageProperties.PERSISTENT_TEXT_PLAIN, ("order " + n).getBytes(UTF_8));
        }
        channel.waitForConfirmsOrDie(SECONDS.toMillis(PATIENCE));
    }

    /** A manual-ack consumer of QUEUE. */
    static class Listener {
        final BlockingQueue<Delivery> inbox = new LinkedBlockingQueue<>();
        final Channel channel;
        int redeliveredBelow;

        Listener(Connection connection) throws Exception {
            channel = connection.createChannel();
            int depth = channel.queueDeclarePassive(QUEUE).getMessageCount();
            channel.basicQos(PREFETCH);
            channel.basicConsume(QUEUE, false, (tag, delivery) -> inbox.add(delivery), tag -> {});
            awaitPrefetch();
            check("left in the queue", depth - PREFETCH, channel.queueDeclarePassive(QUEUE).getMessageCount());
        }

        void awaitPrefetch() throws InterruptedException {
            for (int tries = 0; inbox.size() < PREFETCH && tries < PATIENCE * 100; tries++) {
                Thread.sleep(10);
            }
            check("unacked deliveries", PREFETCH, inbox.size());
        }

        Listener ack(int from, int to) throws Exception {
            for (int n = from; n < to; n++) {
                Delivery delivery = next(inbox);
                check("body", "order " + n, text(delivery));
                // After a restart, a message that was never delivered may be marked too.
                if (n < redeliveredBelow || redeliveredBelow == 0) {
                    check("redelivered " + n, n < redeliveredBelow, delivery.getEnvelope().isRedeliver());
                }
                channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
            }
            return this;
        }

        void close() throws Exception {
            channel.close();
        }
    }

    static void returnPrecedesConfirm(Channel channel) throws Exception {
        BlockingQueue<String> events = new LinkedBlockingQueue<>();
        channel.addReturnListener(r -> events.add(r.getReplyCode() + " " + r.getProperties().getHeaders()));
        channel.addConfirmListener((tag, multiple) -> events.add("ack " + tag), (tag, multiple) -> events.add("nack"));
        long tag = channel.getNextPublishSeqNo();
        channel.basicPublish(EXCHANGE, "nowhere", true, withHeaders(Map.of("spring_returned_message_correlation", "c1")), new byte[0]);
        check("return", "312 {spring_returned_message_correlation=c1}", next(events));
        check("confirm", "ack " + tag, next(events));
    }

    static void fieldTypesThroughExchangeBindings(Channel channel) throws Exception {
        List<String> queues = new ArrayList<>();
        for (String name : List.of(QUEUE + ".billing", QUEUE + ".shipping")) {
            channel.exchangeDeclare(name, "fanout", false, true, null);
            channel.exchangeBind(name, EXCHANGE, "typed");
            queues.add(channel.queueDeclare().getQueue());
            channel.queueBind(queues.get(queues.size() - 1), name, "");
        }
        Map<String, Object> headers = new HashMap<>(Map.of(
            "byte", (byte) -1, "short", (short) -2, "int", -3, "long", 1L << 40, "float", 1.5f, "double", 2.5,
            "decimal", new BigDecimal("12.34"), "time", new Date(1_000_000), "bool", false,
            "text", LongStringHelper.asLongString("Zo\u00eb")));
        headers.putAll(Map.of("list", List.of(1, true), "table", Map.of("depth", 2)));
        headers.put("void", null);
        channel.basicPublish(EXCHANGE, "typed", withHeaders(headers), new byte[0]);
        channel.waitForConfirmsOrDie(SECONDS.toMillis(PATIENCE));
        for (String queue : queues) {
            check("headers", headers, channel.basicGet(queue, true).getProps().getHeaders());
        }
    }

    static void springProbes(Connection connection) throws Exception {
        Channel channel = connection.createChannel();
        check("reply-to probe", "amq.rabbitmq.reply-to", channel.queueDeclarePassive("amq.rabbitmq.reply-to").getQueue());
        check("deleting a missing queue", 0, channel.queueDelete(QUEUE + ".missing").getMessageCount());
        for (String locator : List.of("x-queue-master-locator", "x-queue-leader-locator")) {
            String name = QUEUE + "." + locator;
            check(locator, name, channel.queueDeclare(name, false, true, true, Map.of(locator, "client-local")).getQueue());
        }

        // Spring decides what to do from the code, the class, the method and one word.
        String taken = channel.queueDeclare().getQueue();
        channel.basicConsume(taken, true, "", false, true, null, new DefaultConsumer(channel));
        refused(connection, "403 60/20", "exclusive", c -> c.basicConsume(taken, new DefaultConsumer(c)));
        refused(connection, "404 50/10", "NOT_FOUND", c -> c.queueDeclarePassive(QUEUE + ".missing"));
        refused(connection, "406 50/10", "inequivalent", c -> c.queueDeclare(QUEUE, true, false, false, Map.of("x-max-length", 1)));
        refused(connection, "406 40/10", "inequivalent", c -> c.exchangeDeclare(EXCHANGE, "direct", true));
    }

    interface Request {
        void send(Channel channel) throws IOException;
    }

    static void refused(Connection connection, String want, String word, Request request) throws IOException {
        Channel channel = connection.createChannel();
        try {
            request.send(channel);
        } catch (IOException expected) {
            AMQP.Channel.Close close = (AMQP.Channel.Close) channel.getCloseReason().getReason();
            check(close.getReplyText(), want, close.getReplyCode() + " " + close.getClassId() + "/" + close.getMethodId());
            check(close.getReplyText() + " mentions " + word, true, close.getReplyText().contains(word));
            return;
        }
        throw new AssertionError("want " + want + ", but the request was accepted");
    }

    static AMQP.BasicProperties withHeaders(Map<String, Object> headers) {
        return new AMQP.BasicProperties.Builder().headers(headers).build();
    }

    static String text(Delivery delivery) {
        return new String(delivery.getBody(), UTF_8);
    }

    static <T> T next(BlockingQueue<T> from) throws InterruptedException {
        return Objects.requireNonNull(from.poll(PATIENCE, SECONDS), "timed out");
    }

    static void check(String what, Object want, Object got) {
        if (!want.equals(got)) throw new AssertionError(what + ": want " + want + ", got " + got);
    }
}
