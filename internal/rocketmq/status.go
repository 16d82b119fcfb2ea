package rocketmq

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// runningInfo answers mqadmin consumerStatus and the dashboard. Like the Java client's
// answer it is not JSON, because its table of queues has objects for keys.
func (c *consumer) runningInfo() []byte {
	// Strings and filters always marshal.
	properties, _ := json.Marshal(map[string]string{
		"PROP_NAMESERVER_ADDR":          strings.Join(c.client.nameServers, ";"),
		"PROP_CONSUME_TYPE":             "CONSUME_PASSIVELY",
		"PROP_CONSUMEORDERLY":           "false",
		"PROP_CLIENT_VERSION":           "Reprise",
		"PROP_CONSUMER_START_TIMESTAMP": strconv.FormatInt(c.started.UnixMilli(), 10),
	})
	subscriptions, _ := json.Marshal([]filter{c.filter, everything(RetryTopic(c.group))})
	var queues []string
	c.ownedMu.Lock()
	defer c.ownedMu.Unlock()
	for q, r := range c.owned {
		handled := r.progress.handledUpTo()
		queues = append(queues, fmt.Sprintf(`%s:{"commitOffset":%d,"cachedMsgCount":%d}`,
			q.wireName(), handled, max(r.progress.position()-handled, 0)))
	}
	return fmt.Appendf(nil, `{"properties":%s,"subscriptionSet":%s,"mqTable":{%s},"statusTable":{}}`,
		properties, subscriptions, strings.Join(queues, ","))
}

// wireName is the queue as a JSON object.
func (q queue) wireName() string {
	return fmt.Sprintf(`{"brokerName":%q,"queueId":%d,"topic":%q}`, q.broker.Name, q.id, q.topic)
}
