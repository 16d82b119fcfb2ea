package io.github.reprisemq.spring;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.commons.logging.Log;
import org.apache.commons.logging.LogFactory;

/**
 * Sends reports from a thread of its own. While Reprise is down it keeps a bounded number and drops the rest, which
 * costs those dead letters their error and nothing else.
 */
final class Reporter implements AutoCloseable {
    static final int CAPACITY = 10_000;

    private static final int BATCH = 500;
    private static final Duration TIMEOUT = Duration.ofSeconds(10);
    private static final Duration PAUSE = Duration.ofSeconds(1);
    private static final Duration BETWEEN_WARNINGS = Duration.ofMinutes(1);
    private static final Log LOG = LogFactory.getLog(Reporter.class);

    private final URI endpoint;
    private final String token;
    private final BlockingQueue<Report> waiting = new ArrayBlockingQueue<>(CAPACITY);
    private final AtomicLong dropped = new AtomicLong();
    private final ObjectMapper json = new ObjectMapper();
    private final HttpClient http =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).connectTimeout(TIMEOUT).build();
    private final Thread sender = new Thread(this::run, "reprise-reporter");
    private volatile boolean closing;
    private long nextWarning = System.nanoTime();

    Reporter(URI endpoint, String token) {
        this.endpoint = endpoint;
        this.token = token;
        sender.setDaemon(true);
        sender.start();
    }

    /** Never waits. Returns false if the report was dropped. */
    boolean offer(Report report) {
        boolean taken = waiting.offer(report);
        if (!taken) {
            dropped.incrementAndGet();
        }
        return taken;
    }

    /** Gives the last reports a second to leave. */
    @Override
    public void close() {
        closing = true;
        try {
            sender.join(PAUSE.toMillis());
        } catch (InterruptedException interrupted) {
            Thread.currentThread().interrupt();
        }
        sender.interrupt();
    }

    private void run() {
        try {
            while (!closing || !waiting.isEmpty()) {
                Report first = waiting.poll(100, TimeUnit.MILLISECONDS);
                if (first == null) {
                    continue;
                }
                List<Report> batch = new ArrayList<>(List.of(first));
                waiting.drainTo(batch, BATCH - 1);
                while (!send(batch)) {
                    Thread.sleep(PAUSE.toMillis());
                }
            }
        } catch (InterruptedException closed) {
            Thread.currentThread().interrupt();
        }
    }

    /** Returns false if the batch is worth sending again. */
    private boolean send(List<Report> batch) throws InterruptedException {
        try {
            HttpRequest.Builder request = HttpRequest.newBuilder(endpoint)
                    .timeout(TIMEOUT)
                    .header("Content-Type", "application/json")
                    .POST(HttpRequest.BodyPublishers.ofByteArray(json.writeValueAsBytes(Map.of("errors", batch))));
            if (!token.isEmpty()) {
                request.header("Authorization", "Bearer " + token);
            }
            int status = http.send(request.build(), HttpResponse.BodyHandlers.discarding()).statusCode();
            boolean passing = status >= 500 || status == 429;
            if (status >= 300) {
                warn("HTTP " + status + (passing ? "" : "; check reprise.url and reprise.token"));
            }
            return !passing;
        } catch (IOException | IllegalArgumentException failure) {
            // Only the class, because the text of a refused header would quote the token.
            warn(failure.getClass().getSimpleName());
            return false;
        }
    }

    private void warn(String why) {
        if (System.nanoTime() - nextWarning >= 0) {
            nextWarning = System.nanoTime() + BETWEEN_WARNINGS.toNanos();
            LOG.warn("Reprise is not taking error reports (" + why + "); " + dropped.get() + " did not fit so far");
        }
    }
}
