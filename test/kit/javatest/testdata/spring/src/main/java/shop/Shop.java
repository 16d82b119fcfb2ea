package shop;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.sql.SQLException;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.stereotype.Component;

/**
 * An ordinary Spring Boot service that knows nothing of Reprise, with one concurrent and one orderly listener. With
 * -Dbroken=true it has three bugs, which a message's tag chooses from. It runs until its input closes.
 */
@SpringBootApplication
public class Shop {
    public static void main(String[] args) throws IOException {
        ConfigurableApplicationContext context = SpringApplication.run(Shop.class, args);
        System.out.println("> ready");
        System.in.readAllBytes();
        System.exit(SpringApplication.exit(context));
    }

    static void handle(String listener, MessageExt message) {
        String order = new String(message.getBody(), StandardCharsets.UTF_8);
        if (!Boolean.getBoolean("broken")) {
            System.out.println("> " + listener + " " + message.getTopic() + " " + message.getMsgId());
            return;
        }
        switch (message.getTags()) {
            case "paid" -> throw new IllegalStateException(
                    "cannot save " + order, new SQLException("Lock wait timeout exceeded"));
            case "refunded" -> throw new IllegalArgumentException("no account for " + order);
            default -> System.out.println(message.getProperty("coupon").length());
        }
    }

    @Component
    @RocketMQMessageListener(topic = "${topic}", consumerGroup = "${group}", maxReconsumeTimes = 0)
    static class Concurrent implements RocketMQListener<MessageExt> {
        @Override
        public void onMessage(MessageExt message) {
            handle("concurrent", message);
        }
    }

    @Component
    @RocketMQMessageListener(topic = "${topic}", consumerGroup = "${group}-orderly", maxReconsumeTimes = 0,
            consumeMode = ConsumeMode.ORDERLY)
    static class Orderly implements RocketMQListener<MessageExt> {
        @Override
        public void onMessage(MessageExt message) {
            handle("orderly", message);
        }
    }
}
