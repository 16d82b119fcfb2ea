package rocketmq

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

// magicLongTopic marks a record whose topic length takes two bytes.
const magicLongTopic = 0xDAA320AB

// record is one stored copy of a message.
type record struct {
	topic         string
	properties    map[string]string
	body          []byte
	flag, sysFlag int32
	bornMillis    int64
	storedMillis  int64
	deliveries    int
	queueOffset   int64
	offsetID      string
}

// decodeRecords reads commit log entries. The bodies point into data.
func decodeRecords(data []byte) ([]record, error) {
	var records []record
	for log := remoting.NewReader(data); log.More(); {
		entry := remoting.NewReader(log.Bytes(int(log.Int(4)) - 4))
		records = append(records, decodeRecord(entry))
		if err := entry.Err(); err != nil {
			return nil, fmt.Errorf("read a stored message: %w", err)
		}
	}
	return records, nil
}

func decodeRecord(entry *remoting.Reader) record {
	var r record
	host := func(v6 int32) []byte {
		if r.sysFlag&v6 != 0 {
			return entry.Bytes(16 + 4)
		}
		return entry.Bytes(4 + 4)
	}
	topicWidth := 1
	if entry.Int(4) == magicLongTopic {
		topicWidth = 2
	}
	entry.Bytes(4 + 4) // body CRC, queue ID
	r.flag = int32(entry.Int(4))
	r.queueOffset = entry.Int(8)
	logOffset := entry.Bytes(8)
	r.sysFlag = int32(entry.Int(4))
	r.bornMillis = entry.Int(8)
	host(flagBornHostV6)
	r.storedMillis = entry.Int(8)
	r.offsetID = fmt.Sprintf("%X%X", host(flagStoreHostV6), logOffset)
	r.deliveries = int(int32(entry.Int(4)))
	entry.Bytes(8) // transaction offset
	r.body = entry.Sized(4)
	r.topic = string(entry.Sized(topicWidth))
	r.properties = decodeProperties(string(entry.Sized(2)))
	return r
}

// message takes over the record's properties. The body is a copy, so that one slow message does not keep a
// whole pull in memory.
func (r record) message() Message {
	origin := r.properties[propertyOrigin]
	m := Message{
		Topic:      businessTopic(r.topic, r.properties[propertyRetryTopic]),
		Tag:        r.properties[propertyTag],
		Flag:       r.flag,
		Deliveries: r.deliveries,
		Origin:     r.offsetID,
	}
	// The proxy dead-letters a gRPC group's message in place of a delivery, which the broker counts too.
	if isDeadLetterTopic(r.topic) && strings.HasPrefix(r.properties[propertyRetryTopic], retryPrefix) {
		m.Deliveries = max(m.Deliveries-1, 1)
	}
	// On a first delivery the property is another message's, forwarded by an application.
	if origin != "" && (r.deliveries > 0 || IsGroupTopic(r.topic)) {
		m.Origin, m.SentBack = origin, true
	}
	m.ID = cmp.Or(r.properties[propertyID], m.Origin)
	for key := range strings.SplitSeq(r.properties[propertyKeys], " ") {
		if key != "" {
			m.Keys = append(m.Keys, key)
		}
	}
	if r.bornMillis != 0 {
		m.BornAt = time.UnixMilli(r.bornMillis)
	}
	maps.DeleteFunc(r.properties, func(name, _ string) bool { return isSystemProperty(name) })
	m.Properties = r.properties

	if r.sysFlag&flagCompressed != 0 {
		plain, err := inflate(codecOf(r.sysFlag), r.body)
		if err == nil {
			m.Body = plain
			return m
		}
		m.Damage = err.Error()
	}
	m.Body = bytes.Clone(r.body)
	return m
}

// asDeadLetterOf makes a record of a topic that a cloud saves a group's dead letters in look like one of the
// group's own dead-letter topic. Such a copy has a new ID, and keeps the first one in a property.
func (r record) asDeadLetterOf(group string) record {
	noted := cmp.Or(r.properties["DLQ_ORIGIN_TOPIC"], r.properties[propertyRetryTopic], r.topic)
	r.topic, r.properties[propertyRetryTopic] = DeadLetterTopic(group), noted
	r.properties[propertyID] = cmp.Or(r.properties["DLQ_ORIGIN_MESSAGE_ID"], r.properties[propertyID])
	return r
}

// businessTopic undoes the moves to a group's retry and dead-letter topics. After POP retries, the topic
// that the broker noted is itself a retry topic: %RETRY%group_topic or %RETRY%group+topic.
func businessTopic(stored, noted string) string {
	if !IsGroupTopic(stored) {
		return stored
	}
	group := strings.TrimPrefix(strings.TrimPrefix(stored, retryPrefix), deadLetterPrefix)
	topic := cmp.Or(noted, stored)
	if _, business, ok := strings.Cut(topic, "+"); ok {
		return business
	}
	return strings.TrimPrefix(topic, retryPrefix+group+"_")
}
