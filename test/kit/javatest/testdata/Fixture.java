import com.alibaba.fastjson.JSON;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;
import org.apache.rocketmq.remoting.RPCHook;

/**
 * An ordinary RocketMQ consumer or producer. The first line of input is the job, or else the one argument is, and a
 * consumer then runs until it is killed. Lines of output that start with "> " are JSON for the test; the rest is
 * the client's own. A message with the property "fails" is failed until it has been delivered that many times.
 */
public class Fixture {
    public static class Job {
        public String nameServer, accessKey, secretKey;
        public Consumer consumer;
        public List<Item> messages;
        public boolean batch;
    }

    public static class Consumer {
        public String group, topic, otherTopic, tags, namespace;
        public int maxReconsumeTimes;
        public boolean orderly, broadcast, failing;
    }

    public static class Item {
        public String id, topic, tag;
        public List<String> keys;
        public Map<String, String> properties;
        public byte[] body;
        public int flag, deliveries;
    }

    private static final BufferedReader INPUT =
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    private static volatile boolean failing;

    public static void main(String[] args) {
        // The client's threads would keep the process alive.
        try {
            Job job = JSON.parseObject(args.length > 0 ? args[0] : INPUT.readLine(), Job.class);
            RPCHook acl = job.accessKey.isEmpty() ? null
                : new AclClientRPCHook(new SessionCredentials(job.accessKey, job.secretKey));
            if (job.consumer != null) {
                DefaultMQPushConsumer consumer = consume(job, acl);
                if (args.length > 0) {
                    Thread.currentThread().join();
                }
                obeyInput();
                consumer.shutdown();
            } else {
                produce(job, acl);
            }
            System.exit(0);
        } catch (Throwable e) {
            e.printStackTrace();
            System.exit(1);
        }
    }

    @SuppressWarnings("deprecation") // 4.9 has no other way to give a namespace, or to see the queues being read
    private static DefaultMQPushConsumer consume(Job job, RPCHook acl) throws Exception {
        Consumer config = job.consumer;
        failing = config.failing;
        String namespace = config.namespace.isEmpty() ? null : config.namespace;
        DefaultMQPushConsumer consumer =
            new DefaultMQPushConsumer(namespace, config.group, acl, new AllocateMessageQueueAveragely());
        consumer.setNamesrvAddr(job.nameServer);
        consumer.setPollNameServerInterval(500);
        consumer.setMqClientApiTimeout(30000);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setMaxReconsumeTimes(config.maxReconsumeTimes);
        consumer.setSuspendCurrentQueueTimeMillis(50);
        if (config.broadcast) {
            // The enum moved to another package in 5.0.
            consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
        }
        consumer.subscribe(config.topic, config.tags.isEmpty() ? "*" : config.tags);
        if (!config.otherTopic.isEmpty()) {
            consumer.subscribe(config.otherTopic, "*");
        }
        if (config.orderly) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) ->
                handle(messages) ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT);
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) ->
                handle(messages) ? ConsumeConcurrentlyStatus.CONSUME_SUCCESS
                    : ConsumeConcurrentlyStatus.RECONSUME_LATER);
        }
        consumer.start();
        int topics = (config.broadcast ? 1 : 2) + (config.otherTopic.isEmpty() ? 0 : 1);
        while (topicsBeingRead(consumer) < topics) {
            Thread.sleep(50);
        }
        report("done", true);
        return consumer;
    }

    private static void obeyInput() throws Exception {
        for (String line; (line = INPUT.readLine()) != null; ) {
            failing = Boolean.parseBoolean(line);
            report("done", true);
        }
    }

    @SuppressWarnings("deprecation") // as above
    private static long topicsBeingRead(DefaultMQPushConsumer consumer) {
        return consumer.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable().keySet().stream()
            .map(MessageQueue::getTopic).distinct().count();
    }

    private static boolean handle(List<MessageExt> messages) {
        boolean succeed = !failing;
        for (MessageExt message : messages) {
            Item item = new Item();
            item.id = message.getMsgId();
            item.topic = message.getTopic();
            item.tag = message.getTags();
            item.keys = message.getKeys() == null ? null : Arrays.asList(message.getKeys().split(" "));
            item.properties = new HashMap<>(message.getProperties());
            item.body = message.getBody();
            item.flag = message.getFlag();
            item.deliveries = message.getReconsumeTimes();
            succeed &= item.deliveries >= Integer.parseInt(item.properties.getOrDefault("fails", "0"));
            report("delivery", item);
        }
        return succeed;
    }

    /** A name server can lag behind a new topic, and the producer would then guess at its queues. */
    private static void awaitRoute(DefaultMQProducer producer, String topic) throws Exception {
        for (int tries = 1; ; tries++) {
            try {
                producer.fetchPublishMessageQueues(topic);
                return;
            } catch (MQClientException missing) {
                if (tries == 300) {
                    throw missing;
                }
                Thread.sleep(200);
            }
        }
    }

    private static void produce(Job job, RPCHook acl) throws Exception {
        DefaultMQProducer producer = new DefaultMQProducer("fixture", acl);
        producer.setNamesrvAddr(job.nameServer);
        producer.setSendMsgTimeout(60000);
        producer.setMqClientApiTimeout(30000);
        producer.setMaxMessageSize(64 << 20);
        producer.start();
        List<Message> messages = new ArrayList<>();
        for (Item item : job.messages) {
            Message message = new Message(item.topic, item.tag, "", item.flag, item.body, true);
            if (item.keys != null) {
                message.setKeys(item.keys);
            }
            if (item.properties != null) {
                item.properties.forEach(message::putUserProperty);
            }
            messages.add(message);
        }
        awaitRoute(producer, messages.get(0).getTopic());
        if (job.batch) {
            requireStored(producer.send(messages));
        } else {
            for (Message message : messages) {
                requireStored(producer.send(message));
            }
        }
        for (Message message : messages) {
            report("sent", message.getProperty("UNIQ_KEY"));
        }
        producer.shutdown();
    }

    private static void requireStored(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException(result.toString());
        }
    }

    private static void report(String kind, Object value) {
        System.out.println("> " + JSON.toJSONString(Map.of(kind, value)));
    }
}
