package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

var blockedKeyListing = listing[view.BlockedKey]{
	headers: []string{"ROUTE", "ORDER KEY", "BLOCKED", "SINCE", "BEHIND", "WHICH IS", "CAUSE"},
	cells: func(k view.BlockedKey) []string {
		return []string{k.Route, k.OrderKey, decimal(k.Blocked), timestamp(k.Since), decimal(k.Head), k.HeadState, k.HeadCause}
	},
	none: "No order key is blocked.",
}

func (a *app) retriesBlocked() *cobra.Command {
	var route string
	limit := 50
	cmd := &cobra.Command{
		Use:     "blocked",
		Short:   "List the order keys whose messages have waited longest for an earlier one",
		Example: "  reprise retries blocked --route orders",
		Args:    noArgs,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			keys, err := c.BlockedKeys(ctx, route, limit)
			if err != nil {
				return err
			}
			return blockedKeyListing.print(a, each(keys.Items))
		}),
	}
	cmd.Flags().StringVar(&route, "route", "", "only this route's")
	cmd.Flags().VarP(whole{&limit}, "limit", "n", "how many keys to show")
	return cmd
}

// noteReleases says what discarding the matches would set going, and reports whether that is anything.
func (a *app) noteReleases(ctx context.Context, c *client.Client, filter view.Filter) (bool, error) {
	blocked, err := c.CountBlockedBy(ctx, filter)
	if blocked > 0 {
		a.note("A discard releases the %s behind, to be delivered without what is discarded.", counted(blocked, "blocked message"))
	}
	return blocked > 0, err
}
