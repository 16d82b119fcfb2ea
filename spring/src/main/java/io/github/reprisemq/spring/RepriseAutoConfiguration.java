package io.github.reprisemq.spring;

import java.net.URI;
import org.apache.rocketmq.spring.support.DefaultRocketMQListenerContainer;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnClass;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.context.annotation.Bean;
import org.springframework.core.env.Environment;

/**
 * Reports the exceptions of every {@code @RocketMQMessageListener} to the Reprise service at {@code reprise.url}.
 * If that service has tokens, {@code reprise.token} is one with the role ingest.
 */
@AutoConfiguration
@ConditionalOnClass(DefaultRocketMQListenerContainer.class)
@ConditionalOnProperty("reprise.url")
public class RepriseAutoConfiguration {
    /** Static, as Spring asks of a bean post-processor. */
    @Bean
    static ListenerWatcher repriseListenerWatcher(Environment environment) {
        String url = environment.getRequiredProperty("reprise.url").strip();
        if (!url.matches("(?i)https?://[^/].*")) {
            throw new IllegalArgumentException("reprise.url must be like http://reprise.example:8080");
        }
        URI endpoint = URI.create(url.replaceAll("/+$", "") + "/v1/errors");
        return new ListenerWatcher(new Reporter(endpoint, environment.getProperty("reprise.token", "").strip()));
    }
}
