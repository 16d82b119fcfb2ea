package target

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/reprise-mq/reprise"
)

// abridgedOverhead covers the names of an abridged message's headers, and the two that say what it lacks.
const abridgedOverhead = 288

// NeedsRecord reports whether a delivery of m would leave something out, which the function can then get only
// from the API. Such a message should be stored before its first delivery.
func NeedsRecord(to Target, m *reprise.Message) bool {
	t, isHTTP := to.(*httpTarget)
	if !isHTTP {
		return false
	}
	buffer := headBuffers.Get().(*[headBufferSize]byte)
	defer headBuffers.Put(buffer)
	size := len(t.heads.appendMessage(buffer[:0], m))
	if size <= leastRoom {
		return false
	}
	head, err := t.heads.appendDelivery(append(buffer[:0], t.heads.start...), &Delivery{Message: m})
	if t.credentials != nil {
		size += t.credentials.headerBytes()
	}
	return err == nil && size > t.heads.room(head)
}

// abridge returns as much of m as fits in room bytes of headers, and counts what it left out. A value goes
// whole or not at all, and every attempt gets the same ones.
func abridge(m *reprise.Message, room int) (*reprise.Message, url.Values) {
	room -= abridgedOverhead
	part, omitted := &reprise.Message{Properties: map[string]string{}}, url.Values{}
	label := func(name, value, substitute string) string {
		size := len(percentEncode(nil, value))
		if size > room/2 {
			omitted.Set(name, "1")
			return substitute
		}
		room -= size
		return value
	}
	// A CloudEvent must have an ID.
	part.ID = label("id", m.ID, m.IdempotencyKey)
	part.Topic, part.Tag = label("topic", m.Topic, ""), label("tag", m.Tag, "")

	var allKeys []byte
	for _, key := range m.Keys {
		allKeys = appendKey(allKeys, key)
	}
	forKeys := min(len(allKeys), room/2)
	sizes := make(map[string]int, len(m.Properties))
	for name, value := range m.Properties {
		sizes[name] = len(appendProperty(nil, name, value))
		if traceHeader(name) != "" {
			sizes[name] += len(value)
		}
	}
	// Trace context goes first. After it, the smallest properties are the likeliest to be ones that steer the function.
	for _, name := range slices.SortedFunc(maps.Keys(sizes), func(a, b string) int {
		return cmp.Or(cmp.Compare(traceHeader(b), traceHeader(a)), cmp.Compare(sizes[a], sizes[b]), cmp.Compare(a, b))
	}) {
		if sizes[name] <= room-forKeys {
			part.Properties[name] = m.Properties[name]
			room -= sizes[name]
		}
	}
	for _, key := range m.Keys {
		if size := len(appendKey(nil, key)); size <= room {
			part.Keys = append(part.Keys, key)
			room -= size
		}
	}
	if n := len(m.Keys) - len(part.Keys); n > 0 {
		omitted.Set("keys", strconv.Itoa(n))
	}
	if n := len(m.Properties) - len(part.Properties); n > 0 {
		omitted.Set("properties", strconv.Itoa(n))
	}
	return part, omitted
}
