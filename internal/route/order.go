package route

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/rocketmq"
)

// The order keys that are not read from a message.
const (
	// ByQueue keeps the order of each whole queue.
	ByQueue = "queue"
	// Unordered ignores even a sharding key.
	Unordered = "none"
)

// maxOrderKey keeps a key within what an index entry can hold.
const maxOrderKey = 200

// Order says which messages must be delivered one after another.
type Order struct {
	// Key is "property:NAME", "keys", "json:PATH", ByQueue or Unordered. If it is empty, a
	// message is ordered by its sharding key or else, if it is for an orderly consumer, by its queue.
	Key string `json:"key,omitempty"`
	// PassParked lets a parked message's successors go on.
	PassParked bool `json:"pass_parked,omitempty"`
}

// Validate checks the form of the key.
func (o Order) Validate() error {
	if o.Key == "" || o.Key == ByQueue || o.Key == Unordered || isKeySource(o.Key) {
		return nil
	}
	return fmt.Errorf(`order key %q: use "keys", "property:NAME", "json:PATH", "queue" or "none"`, o.Key)
}

// NamesKey reports whether the route expects every message to have a key.
func (o Order) NamesKey() bool { return o.Key != "" && o.Key != Unordered }

// Queue is where a message was read. It is zero for one that came another way.
type Queue struct {
	Name string
	// Orderly means that its consumer is, or was, an orderly one.
	Orderly bool
}

// KeyOf returns the key that m is ordered by, or nothing. Keys are stored, so their form is frozen.
// The dead letters of different consumer groups do not wait for each other.
func (o Order) KeyOf(m *reprise.Message, from Queue) string {
	var key string
	switch o.Key {
	case Unordered:
	case ByQueue:
		key = from.Name
	case "":
		key = rocketmq.ShardingKey(m.Properties)
		if key == "" && from.Orderly {
			key = from.Name
		}
	default:
		key = strings.ReplaceAll(readKey(o.Key, m), "\x00", " ")
	}
	if group := m.Properties[GroupProperty]; key != "" && group != "" {
		key = group + "/" + key
	}
	return StorableOrderKey(key)
}

// StorableOrderKey puts a hash in place of a key that is too long for Postgres to index, or is not text.
func StorableOrderKey(key string) string {
	if len(key) > maxOrderKey || !utf8.ValidString(key) || strings.Contains(key, "\x00") {
		return fmt.Sprintf("sha256:%.16x", sha256.Sum256([]byte(key)))
	}
	return key
}
