package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

var duplicateListing = listing[view.Duplicate]{
	headers: []string{"DROPPED", "ROUTE", "MESSAGE ID", "TAG", "IDEMPOTENCY KEY", "ORIGINAL"},
	cells: func(d view.Duplicate) []string {
		original := "finished at " + timestamp(d.OriginalDoneAt)
		if d.OriginalDoneAt.IsZero() {
			original = "message " + decimal(d.Original)
		}
		return []string{timestamp(d.At), d.Route, d.MessageID, d.Tag, d.IdempotencyKey, original}
	},
	none: "No dropped duplicate matches.",
}

func (a *app) duplicates() *cobra.Command {
	var filter view.DuplicateFilter
	var limit int
	cmd := &cobra.Command{
		Use:     "duplicates",
		Short:   "List the messages that were dropped as duplicates, newest first",
		Example: "  reprise duplicates --route orders --key order-7",
		Args:    noArgs,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			return duplicateListing.print(a, c.Duplicates(ctx, filter, limit))
		}),
	}
	a.routeFlag(cmd, &filter.Route)
	cmd.Flags().Var(condition{&filter.MessageID}, "message-id", "only this RocketMQ message ID")
	cmd.Flags().Var(condition{&filter.Key}, "key", "only messages with this key")
	limitFlag(cmd, &limit)
	return cmd
}
