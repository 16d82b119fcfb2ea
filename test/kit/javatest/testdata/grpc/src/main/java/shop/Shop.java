package shop;

import java.io.IOException;
import java.time.Duration;
import java.util.Map;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.message.MessageView;

/**
 * An ordinary gRPC push consumer of -Dtopic, in each of the comma-separated -Dgroups, behind the proxy at -Dproxy.
 * It fails every message until it reads a line, and runs until its input closes.
 */
public final class Shop {
    private static volatile boolean broken = true;

    public static void main(String[] args) throws ClientException, IOException {
        ClientConfiguration configuration = ClientConfiguration.newBuilder()
                .setEndpoints(System.getProperty("proxy"))
                .setRequestTimeout(Duration.ofSeconds(30))
                .enableSsl(false)
                .build();
        for (String group : System.getProperty("groups").split(",")) {
            ClientServiceProvider.loadService().newPushConsumerBuilder()
                    .setClientConfiguration(configuration)
                    .setConsumerGroup(group)
                    .setSubscriptionExpressions(Map.of(System.getProperty("topic"), FilterExpression.SUB_ALL))
                    .setMessageListener(message -> handle(group, message))
                    .build();
        }
        System.out.println("> ready");
        while (System.in.read() >= 0) {
            broken = false;
            System.out.println("> fixed");
        }
        Runtime.getRuntime().halt(0);
    }

    private static ConsumeResult handle(String group, MessageView message) {
        boolean fails = broken;
        String outcome = fails ? "failed" : "handled";
        System.out.println("> " + outcome + " " + group + " " + message.getTopic() + " " + message.getMessageId());
        return fails ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
    }
}
