package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

// idsPerLookup keeps a lookup's URL within what proxies allow.
const idsPerLookup = 100

// lister calls found for each message that matches the filter.
type lister func(ctx context.Context, c *client.Client, filter view.Filter, found func(view.Summary)) error

func listDeadLetters(ctx context.Context, c *client.Client, filter view.Filter, found func(view.Summary)) error {
	for d, err := range c.DeadLetters(ctx, filter, 0) {
		if err != nil {
			return err
		}
		found(d.Summary)
	}
	return nil
}

func listRetries(ctx context.Context, c *client.Client, filter view.Filter, found func(view.Summary)) error {
	for r, err := range c.Retries(ctx, filter, 0) {
		if err != nil {
			return err
		}
		found(r.Summary)
	}
	return nil
}

// checkIDs fails if any of the filter's IDs selects nothing, so that a typo cannot pass for success.
func checkIDs(ctx context.Context, c *client.Client, list lister, filter view.Filter, noun string) error {
	ids, matched := slices.Clone(filter.IDs), map[string]bool{}
	for some := range slices.Chunk(ids, idsPerLookup) {
		filter.IDs = some
		if err := list(ctx, c, filter, func(m view.Summary) { matched[decimal(m.ID)], matched[m.MessageID] = true, true }); err != nil {
			return err
		}
	}
	if ids = slices.DeleteFunc(ids, func(id string) bool { return matched[id] }); len(ids) > 0 {
		return unmatched(noun, ids)
	}
	return nil
}

func unmatched(noun string, ids []string) error {
	return fmt.Errorf("no %s matches %q, so nothing was changed: `reprise dlq show ID` gives a message's state", noun, ids)
}
