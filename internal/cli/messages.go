package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

var fates = map[string]string{
	view.FateDelivered:  "succeeded at the first try",
	view.FateDelivering: "its first delivery is under way",
	view.FateDuplicate:  "dropped as a duplicate",
	view.FateNoRecord:   "on the broker: unread, filtered out, or older than retention.dedupe",
}

var traceListing = listing[view.Trace]{
	headers: []string{"ROUTE", "MESSAGE ID", "STATE", "AT", "ID", "DETAIL"},
	cells: func(t view.Trace) []string {
		id, detail := "", fates[t.State]
		if t.ID != 0 {
			id = decimal(t.ID)
		}
		if detail == "" {
			detail = counted(int64(t.Attempts), "attempt") + ": " + t.Cause
		}
		return []string{t.Route, t.MessageID, t.State, timestamp(t.At), id, detail}
	},
	none: "No message has that ID or key.",
}

func (a *app) messages() *cobra.Command {
	return group("messages", "Find out what happened to a message, in any state", `  reprise messages list order-1042
  reprise messages show 7F000001A1B218B4AAC2000000000001`,
		a.traceCommand("list", "List the messages with an ID or a key, and what became of each", a.listTraces),
		a.traceCommand("show", "Show the messages with an ID or a key, and all that is stored of them", a.showTraces))
}

func (a *app) traceCommand(name, short string, write func(context.Context, *client.Client, []view.Trace) error) *cobra.Command {
	var route string
	cmd := &cobra.Command{
		Use:     name + " ID_OR_KEY",
		Short:   short,
		Example: "  reprise messages " + name + " order-1042 --route orders",
		Args:    oneArg,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			traces, err := c.Traces(ctx, args[0], route)
			if err != nil {
				return err
			}
			for _, gap := range traces.Gaps {
				a.note("Note: %s.", inert(gap))
			}
			return write(ctx, c, traces.Items)
		}),
	}
	a.routeFlag(cmd, &route)
	return cmd
}

func (a *app) listTraces(_ context.Context, _ *client.Client, traces []view.Trace) error {
	return traceListing.print(a, each(traces))
}

func (a *app) showTraces(ctx context.Context, c *client.Client, traces []view.Trace) error {
	if len(traces) == 0 {
		return errors.New("no message has that ID or key")
	}
	for i, trace := range traces {
		gap := strings.Repeat("\n", min(i, 1))
		if fate, isNotStored := fates[trace.State]; isNotStored {
			var s sheet
			s.field("Message ID", trace.MessageID)
			s.field("Route", trace.Route)
			s.field("State", trace.State+": "+fate)
			s.field("At", timestamp(trace.At))
			if err := printSheet(a, trace, gap+s.String()); err != nil {
				return err
			}
			continue
		}
		m, err := c.Message(ctx, decimal(trace.ID), trace.Route)
		if err == nil {
			err = printSheet(a, m, gap+describe(m))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
