package route

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/google/uuid"

	"github.com/reprise-mq/reprise"
)

// Dedupe says which messages count as the same.
type Dedupe struct {
	// Key is "property:NAME", "keys", "json:PATH", or empty for the default key.
	Key string `json:"key"`
	// ConflictIsDuplicate drops, rather than parks, a message that has a known
	// business key and another body.
	ConflictIsDuplicate bool `json:"conflict_is_duplicate"`
}

// Validate checks the form of the key.
func (d Dedupe) Validate() error {
	if d.Key == "" || isKeySource(d.Key) {
		return nil
	}
	return fmt.Errorf(`dedupe key %q: use "property:NAME", "keys" or "json:PATH"`, d.Key)
}

// Identity is what the guard knows a message by. The hashes are stored, so the
// way they are computed is frozen.
type Identity struct {
	// Key is the business key, with the topic and the tag, if the message has one. Otherwise it is Own.
	Key uuid.UUID
	// Former is the business key as format version 1 stored it, without the topic and the tag, or zero.
	Former uuid.UUID
	// Own is the default key: route, topic, message ID and content.
	Own uuid.UUID
	// Content tells a duplicate from a conflict under one business key.
	Content uuid.UUID
}

// Identify computes m's identity. member is empty, except to tell apart members
// of one producer batch that are alike in everything else.
func (s *Spec) Identify(m *reprise.Message, member string) Identity {
	body := sha256.Sum256(m.Body)
	id := Identity{Content: uuid.UUID(body[:16])}
	id.Own = hash(append([]string{"own", s.Name, m.Topic, m.ID, member, string(body[:]), m.Tag}, m.Keys...)...)
	id.Key = id.Own
	if key := readKey(s.Dedupe.Key, m); key != "" {
		id.Key, id.Former = hash("business", s.Name, key, m.Topic, m.Tag), hash("business", s.Name, key)
	}
	return id
}

// hash puts each part's length before it, so that no two lists hash alike.
func hash(parts ...string) uuid.UUID {
	joined := make([]byte, 0, 256)
	for _, part := range parts {
		joined = append(binary.AppendUvarint(joined, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(joined)
	return uuid.UUID(sum[:16])
}

// Within keeps the identity apart from the same one in another scope, such as
// another consumer group. The empty scope changes nothing.
func (id Identity) Within(scope string) Identity {
	if scope == "" {
		return id
	}
	id.Key, id.Own = uuid.NewSHA1(id.Key, []byte(scope)), uuid.NewSHA1(id.Own, []byte(scope))
	if id.Former != uuid.Nil {
		id.Former = uuid.NewSHA1(id.Former, []byte(scope))
	}
	return id
}
