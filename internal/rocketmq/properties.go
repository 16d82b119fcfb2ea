package rocketmq

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

const (
	propertyID         = "UNIQ_KEY"
	propertyTag        = "TAGS"
	propertyKeys       = "KEYS"
	propertyRetryTopic = "RETRY_TOPIC"
	propertyOrigin     = "ORIGIN_MESSAGE_ID"

	// RocketMQ separates properties with these bytes and has no way to escape them.
	endOfName  = "\x01"
	endOfValue = "\x02"

	maxPropertyBytes = math.MaxInt16
)

// ShardingKeyProperty has a 5.x client's message group.
const ShardingKeyProperty = "__SHARDINGKEY"

// ShardingKey is the key by which a producer asks for order, or nothing. rocketmq-client-go has its own name for it.
func ShardingKey(properties map[string]string) string {
	return cmp.Or(properties[ShardingKeyProperty], properties["SHARDING_KEY"])
}

// isSystemProperty reports whether RocketMQ, not the user, owns the name. Sent again, these would delay a
// message, hide it as half of a transaction, weaken its durability, or describe a copy that it no longer is.
func isSystemProperty(name string) bool {
	switch name {
	case propertyID, propertyTag, propertyKeys, propertyRetryTopic, propertyOrigin,
		"WAIT", "MSG_TYPE", "RECONSUME_TIME", "MAX_RECONSUME_TIMES", "REAL_TOPIC", "REAL_QID",
		"TRAN_MSG", "PGROUP", "__transactionId__", "TRAN_PREPARED_QUEUE_OFFSET", "TRANSACTION_CHECK_TIMES",
		"CHECK_IMMUNITY_TIME_IN_SECONDS", "POP_CK", "POP_CK_OFFSET", "1ST_POP_TIME",
		"MIN_OFFSET", "MAX_OFFSET", "CONSUME_START_TIME", "CLUSTER", "MSG_REGION", "TRACE_ON", "DUP_INFO", "__CRC32#",
		"INNER_NUM", "INNER_BASE", "INNER_MULTI_DISPATCH", "INNER_MULTI_QUEUE_OFFSET", "__BORNHOST", "BORN_TIMESTAMP",
		"TIMER_ENQUEUE_MS", "TIMER_DEQUEUE_MS", "TIMER_ROLL_TIMES", "TIMER_OUT_MS", "TIMER_DEL_UNIQKEY", "TIMER_DELAY_LEVEL",
		"DLQ_ORIGIN_TOPIC", "DLQ_ORIGIN_MESSAGE_ID":
		return true
	}
	return isDelayProperty(name) || strings.HasPrefix(name, "__RMQ.TRANSIENT.")
}

// isDelayProperty reports whether the name is one by which a producer asks for later delivery.
func isDelayProperty(name string) bool {
	return name == "DELAY" || name == "TIMER_DELAY_SEC" || name == "TIMER_DELAY_MS" || name == "TIMER_DELIVER_MS"
}

// decodeProperties keeps the first of two IDs: a batch member's own comes before its batch's.
func decodeProperties(encoded string) map[string]string {
	properties := map[string]string{}
	for pair := range strings.SplitSeq(encoded, endOfValue) {
		name, value, _ := strings.Cut(pair, endOfName)
		if name != "" && value != "" && (name != propertyID || properties[name] == "") {
			properties[name] = value
		}
	}
	return properties
}

func encodeProperties(properties map[string]string) (string, error) {
	var encoded strings.Builder
	for name, value := range properties {
		if name == "" || !isPropertyText(name) || !isPropertyText(value) {
			return "", fmt.Errorf("%w: property %.100q needs a name, and must be UTF-8 text without the bytes 0x01 and 0x02", ErrInvalid, name)
		}
		encoded.WriteString(name + endOfName + value + endOfValue)
	}
	if encoded.Len() > maxPropertyBytes {
		return "", fmt.Errorf("%w: properties, tag and keys take %d bytes, and the limit is %d", ErrInvalid, encoded.Len(), maxPropertyBytes)
	}
	return encoded.String(), nil
}

func isPropertyText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsAny(s, endOfName+endOfValue)
}
