package store

import (
	"context"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

// FormerKey is a message's business key as format version 1 stored it, which left out the topic and the tag.
// Such keys come from that release's tables, and from its exports.
type FormerKey struct {
	Key        uuid.UUID
	Topic, Tag string
}

// FormerKeysHold reports for each key whether it is still in the dedupe table, and so is the one that its message must
// claim. It is not if the message that has it is stored, and is thus known to have another topic or tag.
func (s *Store) FormerKeysHold(ctx context.Context, keys []FormerKey) (hold []bool, err error) {
	batch := batchByKey()
	batch.Queue(`
		select exists (
			select from reprise.dedupe d where d.key = c.key and not `+keyExpired+` and not exists (
				select from reprise.messages where id = d.message and (topic, tag) <> (c.topic, c.tag)) offset 0)
		from unnest($1::uuid[], $2::text[], $3::text[]) with ordinality c (key, topic, tag, place) order by place`,
		column(keys, func(k FormerKey) [16]byte { return k.Key }),
		column(keys, func(k FormerKey) string { return storable(k.Topic) }),
		column(keys, func(k FormerKey) string { return storable(k.Tag) }),
	).Query(into(&hold, pgx.RowTo[bool]))
	err = send(ctx, s.hot, batch)
	return hold, err
}
