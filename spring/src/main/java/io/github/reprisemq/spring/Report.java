package io.github.reprisemq.spring;

import com.fasterxml.jackson.annotation.JsonProperty;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.HexFormat;
import org.apache.rocketmq.common.message.MessageExt;

/** Why a group failed a message, as Reprise's API takes it. It holds a hash of the body, and not the body. */
record Report(
        String group,
        @JsonProperty("message_id") String messageId,
        @JsonProperty("body_sha256") String bodySha256,
        String error) {
    // Reprise groups failures by the innermost exception, so the text must reach that one.
    private static final int MAX_EXCEPTIONS = 20;
    private static final int MAX_FRAMES = 6;
    private static final int MAX_LINE = 1000;

    static Report of(String group, MessageExt message, Throwable failure) {
        return new Report(group, message.getMsgId(), sha256(message.getBody()), shortTrace(failure));
    }

    private static String sha256(byte[] body) {
        try {
            return HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(body));
        } catch (NoSuchAlgorithmException impossible) {
            throw new IllegalStateException(impossible);
        }
    }

    private static String shortTrace(Throwable failure) {
        StringBuilder trace = new StringBuilder();
        Throwable next = failure;
        for (int depth = 0; next != null && depth < MAX_EXCEPTIONS; depth++) {
            String line = next.toString();
            trace.append(depth == 0 ? "" : "Caused by: ").append(line, 0, Math.min(line.length(), MAX_LINE));
            StackTraceElement[] frames = next.getStackTrace();
            for (int i = 0; i < Math.min(frames.length, MAX_FRAMES); i++) {
                trace.append("\n\tat ").append(frames[i]);
            }
            trace.append('\n');
            next = next.getCause();
        }
        return trace.toString();
    }
}
