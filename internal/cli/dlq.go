package cli

import (
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

const maxCauses = 10_000

func (a *app) dlq() *cobra.Command {
	return group("dlq", "Find, understand and redrive dead letters", `  reprise dlq causes --since 2h
  reprise dlq list --route orders --error timeout --limit 20
  reprise dlq redrive --route orders --error timeout --wait`,
		a.dlqList(), a.dlqCount(), a.dlqShow(), a.dlqCauses(),
		a.dlqRedrive(), a.dlqDiscard(), a.dlqRestore(), a.dlqEdit(), a.dlqExport(), a.dlqImport(),
	)
}

var deadLetterListing = listing[view.DeadLetter]{
	headers: []string{"ID", "ROUTE", "MESSAGE ID", "STATE", "PARKED", "ATTEMPTS", "ERROR"},
	cells: func(d view.DeadLetter) []string {
		why := cmp.Or(d.Awaits, d.Error, d.Reason)
		if d.Unconfirmed {
			why = "unconfirmed: " + d.Note
		}
		if d.Blocks > 0 {
			why = fmt.Sprintf("(blocks %d) %s", d.Blocks, why)
		}
		return []string{decimal(d.ID), d.Route, d.MessageID, d.State, timestamp(d.ParkedAt), decimal(d.Attempts), why}
	},
	none: "No dead letters match.",
}

var causeListing = listing[view.Cause]{
	headers: []string{"CAUSE ID", "ROUTE", "COUNT", "FIRST SEEN", "LAST SEEN", "SAMPLE", "CAUSE"},
	cells: func(c view.Cause) []string {
		return []string{c.ID, c.Route, decimal(c.Count), timestamp(c.FirstSeen), timestamp(c.LastSeen), decimal(c.SampleID), c.Cause}
	},
	none: "No dead letters match.",
}

// filtered makes a RunE of a function that works on the messages selected by f and the arguments.
func (a *app) filtered(f *filterFlags, run func(context.Context, *client.Client, view.Filter) error) func(*cobra.Command, []string) error {
	return a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
		filter, err := f.filter(args)
		if err != nil {
			return err
		}
		return run(ctx, c, filter)
	})
}

func (a *app) dlqList() *cobra.Command {
	var f filterFlags
	var limit int
	cmd := &cobra.Command{
		Use:   "list [ID...]",
		Short: "List dead letters, newest first",
		Example: `  reprise dlq list --route orders --limit 20
  reprise dlq list --body 订单 --since 2026-03-01 --json
  reprise dlq list --state discarded`,
		RunE: a.filtered(&f, func(ctx context.Context, c *client.Client, filter view.Filter) error {
			return deadLetterListing.print(a, c.DeadLetters(ctx, filter, limit))
		}),
	}
	f.registerDLQ(a, cmd)
	f.registerState(cmd)
	limitFlag(cmd, &limit)
	return cmd
}

func (a *app) dlqCount() *cobra.Command {
	var f filterFlags
	cmd := &cobra.Command{
		Use:   "count [ID...]",
		Short: "Print the number of parked messages",
		Example: `  reprise dlq count
  reprise dlq count --route orders --since 1h`,
		RunE: a.filtered(&f, func(ctx context.Context, c *client.Client, filter view.Filter) error {
			return a.printCount(c.CountDeadLetters(ctx, filter))
		}),
	}
	f.registerDLQ(a, cmd)
	f.registerState(cmd)
	return cmd
}

// printCount prints a bare number, which is also JSON.
func (a *app) printCount(count int64, err error) error {
	if err != nil {
		return err
	}
	return a.printJSON(count)
}

func (a *app) dlqShow() *cobra.Command {
	var f filterFlags
	cmd := a.show(&f, func(ctx context.Context, c *client.Client, filter view.Filter, limit int) iter.Seq2[int64, error] {
		return idsOf(c.DeadLetters(ctx, filter, limit), func(d view.DeadLetter) int64 { return d.ID })
	})
	cmd.Example = `  reprise dlq show 7300001042
  reprise dlq show --error timeout --limit 1
  reprise dlq show 7300001042 --raw > body.json`
	f.registerDLQ(a, cmd)
	f.registerState(cmd)
	return cmd
}

func (a *app) dlqCauses() *cobra.Command {
	var f filterFlags
	limit := 50
	cmd := &cobra.Command{
		Use:   "causes [ID...]",
		Short: "Group dead letters by why they failed, largest group first",
		Example: `  reprise dlq causes
  reprise dlq causes --route orders --since 2h`,
		RunE: a.filtered(&f, func(ctx context.Context, c *client.Client, filter view.Filter) error {
			if limit < 1 || limit > maxCauses {
				return fmt.Errorf("--limit takes 1 to %d; beyond that, narrow the filter", maxCauses)
			}
			causes, err := c.Causes(ctx, filter, limit)
			if err != nil {
				return err
			}
			if err := causeListing.print(a, each(causes.Items)); err != nil {
				return err
			}
			if more := causes.Total - int64(len(causes.Items)); more > 0 {
				a.note("Not shown: %s. Raise --limit, or narrow the filter.", counted(more, "smaller cause"))
			}
			return nil
		}),
	}
	f.registerDLQ(a, cmd)
	f.registerState(cmd)
	cmd.Flags().VarP(whole{&limit}, "limit", "n", "how many causes to show")
	return cmd
}

func (a *app) dlqDiscard() *cobra.Command {
	var s selection
	cmd := a.bulk(&s, bulkChange{
		verb: "Discard", done: "Discarded", noun: "parked message",
		count: (*client.Client).CountDeadLetters, list: listDeadLetters, preview: a.previewDeadLetters, apply: (*client.Client).Discard,
		noteEffects: a.noteReleases,
	})
	cmd.Use = "discard [ID...]"
	cmd.Short = "Give up on dead letters; restore undoes it until they are purged"
	cmd.Example = `  reprise dlq discard 7300001042 --reason "test order"
  reprise dlq discard --topic refunds --until 2026-03-01 --reason "settled by hand" --yes
  reprise dlq discard --state handed_back --until 7d --reason "the consumer has handled them"`
	s.registerDLQ(a, cmd)
	choiceFlag(cmd, &s.State, "state", "which dead letters, by default parked", view.StateParked, view.StateHandedBack)
	return cmd
}

func (a *app) dlqRestore() *cobra.Command {
	var s selection
	s.State = view.StateDiscarded
	cmd := a.bulk(&s, bulkChange{
		verb: "Restore", done: "Restored", noun: "discarded message",
		count: (*client.Client).CountDeadLetters, list: listDeadLetters, preview: a.previewDeadLetters, apply: (*client.Client).Restore,
	})
	cmd.Use = "restore [ID...]"
	cmd.Short = "Park discarded messages again, or unconfirmed hand-backs that their consumer did not handle"
	cmd.Example = `  reprise dlq restore 7300001042
  reprise dlq restore --topic refunds --reason "discarded by mistake"
  reprise dlq restore --route orders --state handed_back --reason "the consumer never got them"`
	s.registerDLQ(a, cmd)
	choiceFlag(cmd, &s.State, "state", "which dead letters", view.StateDiscarded, view.StateHandedBack)
	return cmd
}

func (a *app) previewDeadLetters(ctx context.Context, c *client.Client, filter view.Filter) error {
	causes, err := c.Causes(ctx, filter, previewRows)
	if err != nil {
		return err
	}
	return a.previewCauses(causes.Items)
}

func (a *app) previewCauses(causes []view.Cause) error {
	t := newTable(a.errOut, "COUNT", "ROUTE", "LARGEST CAUSES")
	for _, cause := range causes {
		t.add(decimal(cause.Count), cause.Route, cause.Cause)
	}
	return t.flush()
}
