package target

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

// The properties that Reprise adds to messages. Brokers and stored messages hold them, so their forms are frozen.
const (
	// StampProperty travels with a hand-back; see Stamp.
	StampProperty = "REPRISE_HAND_BACK"
	// trailProperty lists the routes that have republished a dead letter.
	trailProperty = "REPRISE_REPUBLISHED_BY"
)

// Stamp says which attempt at which stored message a hand-back was.
type Stamp struct {
	Record  int64
	Attempt int32
	// Key is the record's dedupe key, which tells it from a record with the same ID in another database.
	Key uuid.UUID
}

// seal ties the stamp to one message on its way to one group, because applications copy properties
// onto the messages that they send. It guards against accidents, and is no signature.
func (s Stamp) seal(routeName, group string, m rocketmq.Message) string {
	plain := fmt.Sprintf("%d %d %s", s.Record, s.Attempt, s.Key)
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %q %q %q %q %x", plain, routeName, group, m.Topic, m.ID, sha256.Sum256(m.Body)))
	return fmt.Sprintf("%s %x", plain, sum[:8])
}

// StampOf reports whether a group's dead letter is a hand-back by the given route, and which.
func StampOf(routeName, group string, m rocketmq.Message) (Stamp, bool) {
	s, found := UnsealedStamp(m.Properties)
	return s, found && s.seal(routeName, group, m) == m.Properties[StampProperty]
}

// UnsealedStamp reads a stamp that may have been copied from another message.
func UnsealedStamp(properties map[string]string) (Stamp, bool) {
	var (
		s   Stamp
		key string
	)
	if _, err := fmt.Sscan(properties[StampProperty], &s.Record, &s.Attempt, &key); err != nil {
		return Stamp{}, false
	}
	s.Key, _ = uuid.Parse(key) // a bad one fails the seal
	return s, true
}

// Republished reports whether the route has already published this message to a topic as a dead letter.
func Republished(routeName string, m rocketmq.Message) bool {
	return slices.Contains(strings.Fields(m.Properties[trailProperty]), routeName)
}

// FromGroup returns a dead letter's properties as they are stored: with its group, and without a stamp.
func FromGroup(group string, properties map[string]string) map[string]string {
	stored := unmarked(properties)
	stored[route.GroupProperty] = group
	return stored
}

// Outgoing is a stored message as RocketMQ and its consumers should see it.
func Outgoing(m *reprise.Message) rocketmq.Message {
	return rocketmq.Message{ID: m.ID, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: unmarked(m.Properties),
		Body: m.Body, Flag: m.Flag, BornAt: m.BornAt, Deliveries: max(m.Attempt-1, 0)}
}

func unmarked(properties map[string]string) map[string]string {
	plain := make(map[string]string, len(properties)+1)
	maps.Copy(plain, properties)
	delete(plain, route.GroupProperty)
	delete(plain, StampProperty)
	return plain
}
