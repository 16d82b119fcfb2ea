package io.github.reprisemq.spring;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.net.httpserver.HttpServer;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.support.DefaultRocketMQListenerContainer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

@Timeout(120)
class ReporterTest {
    /** Fails every message as a listener would. */
    static class FailingContainer extends DefaultRocketMQListenerContainer {
        static final RuntimeException FAILURE = new IllegalStateException("cannot save", new Exception("disk full"));

        @Override
        public void handleMessage(MessageExt message) {
            throw FAILURE;
        }
    }

    private static MessageExt message() {
        MessageExt message = new MessageExt();
        message.setMsgId("A1");
        message.setBody("card 4111".getBytes(StandardCharsets.UTF_8));
        return message;
    }

    private static URI at(int port) {
        return URI.create("http://127.0.0.1:" + port + "/v1/errors");
    }

    @Test
    void aFailureIsRethrownAndReportedOnceTheServiceIsBack() throws Exception {
        BlockingQueue<String> taken = new LinkedBlockingQueue<>();
        AtomicInteger calls = new AtomicInteger();
        HttpServer service = HttpServer.create(new InetSocketAddress(InetAddress.getLoopbackAddress(), 0), 0);
        service.createContext("/v1/errors", exchange -> {
            String body = new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8);
            boolean down = calls.incrementAndGet() == 1;
            exchange.sendResponseHeaders(down ? 503 : 202, -1);
            if (!down) {
                taken.add(exchange.getRequestHeaders().getFirst("Authorization") + body);
            }
        });
        service.start();
        try (ListenerWatcher watcher = new ListenerWatcher(new Reporter(at(service.getAddress().getPort()), "t"))) {
            FailingContainer container = new FailingContainer();
            container.setConsumer(new DefaultMQPushConsumer("shop"));
            FailingContainer watched = (FailingContainer) watcher.postProcessAfterInitialization(container, "c");

            Throwable thrown = assertThrows(RuntimeException.class, () -> watched.handleMessage(message()));
            assertSame(FailingContainer.FAILURE, thrown);
            String request = taken.take();
            assertTrue(request.startsWith("Bearer t{\"errors\":[{\"group\":\"shop\""), request);
            assertTrue(request.contains("\"message_id\":\"A1\""), request);
            assertTrue(request.contains("Caused by: java.lang.Exception: disk full"), request);
            assertFalse(request.contains("card 4111"), request);
            assertEquals(2, calls.get());
        } finally {
            service.stop(0);
        }
    }

    @Test
    void aServiceThatNeverAnswersCostsBoundedMemoryAndNoWait() throws Exception {
        try (ServerSocket silent = new ServerSocket(0, 1, InetAddress.getLoopbackAddress());
                Reporter reporter = new Reporter(at(silent.getLocalPort()), "")) {
            Report report = Report.of("shop", message(), FailingContainer.FAILURE);
            long kept = IntStream.range(0, 3 * Reporter.CAPACITY).filter(i -> reporter.offer(report)).count();
            assertTrue(kept >= Reporter.CAPACITY && kept < 2 * Reporter.CAPACITY, "kept " + kept);
        }
    }
}
