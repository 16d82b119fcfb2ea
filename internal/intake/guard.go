package intake

import (
	"context"

	"github.com/google/uuid"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/store"
)

// useFormerKeys has each candidate whose business key is stored in its former form claim that one instead.
func (in *Intake) useFormerKeys(ctx context.Context, candidates []*candidate) error {
	var (
		keyed []*candidate
		keys  []store.FormerKey
	)
	for _, c := range candidates {
		if c.former != uuid.Nil {
			keyed = append(keyed, c)
			keys = append(keys, store.FormerKey{Key: c.former, Topic: c.Message.Topic, Tag: c.Message.Tag})
		}
	}
	if len(keys) == 0 {
		return nil
	}
	hold, err := in.formerKeys.Do(ctx, keys...)
	if err != nil {
		return err
	}
	for i, c := range keyed {
		if hold[i] {
			c.Key, c.Message.IdempotencyKey = c.former, c.former.String()
		}
	}
	return nil
}

// drop leaves word of duplicates, so that they can be found afterwards.
func (in *Intake) drop(ctx context.Context, r *delivery.Route, duplicates []*candidate) error {
	if len(duplicates) == 0 {
		return nil
	}
	dropped := make([]store.Dropped, len(duplicates))
	for i, c := range duplicates {
		dropped[i] = store.Dropped{Message: &c.Message, Key: c.Key}
	}
	_, err := in.drops.Do(ctx, dropped...)
	if err == nil {
		in.metrics.Duplicates.WithLabelValues(r.Name).Add(float64(len(dropped)))
	}
	return err
}
