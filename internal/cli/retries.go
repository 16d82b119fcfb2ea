package cli

import (
	"context"
	"iter"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

func (a *app) retries() *cobra.Command {
	return group("retries", "See and steer the messages that are waiting for a retry", `  reprise retries list --route orders --limit 20
  reprise retries now --route orders`,
		a.retriesList(), a.retriesCount(), a.retriesShow(), a.retriesBlocked(), a.retriesNow(), a.retriesPark())
}

var retryListing = listing[view.Retry]{
	headers: []string{"ID", "ROUTE", "MESSAGE ID", "NEXT", "DUE", "ERROR"},
	cells: func(r view.Retry) []string {
		if r.State == view.StateBlocked {
			return []string{decimal(r.ID), r.Route, r.MessageID, "blocked", "after " + decimal(r.Behind), r.Error}
		}
		return []string{decimal(r.ID), r.Route, r.MessageID, nextAttempt(r.Waiting), due(r.Waiting), r.Error}
	},
	none: "No waiting messages match.",
}

func nextAttempt(w view.Waiting) string {
	if w.Retry == 0 {
		return "delivery"
	}
	return "retry " + decimal(w.Retry)
}

func due(w view.Waiting) string {
	if w.Running {
		return "running"
	}
	return timestamp(w.DueAt)
}

func (a *app) retriesList() *cobra.Command {
	var f filterFlags
	var limit int
	cmd := &cobra.Command{
		Use:   "list [ID...]",
		Short: "List waiting messages, newest first",
		Example: `  reprise retries list --route orders --limit 20
  reprise retries list --key order-1042 --json`,
		RunE: a.filtered(&f, func(ctx context.Context, c *client.Client, filter view.Filter) error {
			return retryListing.print(a, c.Retries(ctx, filter, limit))
		}),
	}
	f.register(a, cmd)
	limitFlag(cmd, &limit)
	return cmd
}

func (a *app) retriesCount() *cobra.Command {
	var f filterFlags
	cmd := &cobra.Command{
		Use:     "count [ID...]",
		Short:   "Print the number of waiting messages",
		Example: "  reprise retries count --route orders",
		RunE: a.filtered(&f, func(ctx context.Context, c *client.Client, filter view.Filter) error {
			return a.printCount(c.CountRetries(ctx, filter))
		}),
	}
	f.register(a, cmd)
	return cmd
}

func (a *app) retriesShow() *cobra.Command {
	var f filterFlags
	cmd := a.show(&f, func(ctx context.Context, c *client.Client, filter view.Filter, limit int) iter.Seq2[int64, error] {
		return idsOf(c.Retries(ctx, filter, limit), func(r view.Retry) int64 { return r.ID })
	})
	cmd.Example = `  reprise retries show 7300001042
  reprise retries show --key order-1042`
	f.register(a, cmd)
	return cmd
}

func (a *app) retriesNow() *cobra.Command {
	var s selection
	cmd := a.bulk(&s, bulkChange{
		verb: "Retry", done: "Brought forward", noun: "waiting message", makesDue: true,
		count: (*client.Client).CountRetries, list: listRetries, preview: a.previewRetries, apply: (*client.Client).RetryNow,
	})
	cmd.Use = "now [ID...]"
	cmd.Short = "Make the next retry of waiting messages at once"
	cmd.Example = `  reprise retries now 7300001042
  reprise retries now --route orders --reason "the database is back" --yes`
	s.register(a, cmd)
	return cmd
}

func (a *app) retriesPark() *cobra.Command {
	var s selection
	cmd := a.bulk(&s, bulkChange{
		verb: "Park", done: "Parked", noun: "waiting message",
		count: (*client.Client).CountRetries, list: listRetries, preview: a.previewRetries, apply: (*client.Client).Park,
	})
	cmd.Use = "park [ID...]"
	cmd.Short = "Stop retrying messages and move them to the DLQ"
	cmd.Example = `  reprise retries park 7300001042
  reprise retries park --route orders --error "unknown currency" --reason "needs a release"`
	s.register(a, cmd)
	return cmd
}

func (a *app) previewRetries(ctx context.Context, c *client.Client, filter view.Filter) error {
	t := newTable(a.errOut, retryListing.headers...)
	for retry, err := range c.Retries(ctx, filter, previewRows) {
		if err != nil {
			return err
		}
		t.add(retryListing.cells(retry)...)
	}
	return t.flush()
}
