package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

const previewRows = 5

// selection holds the flags of a command that changes messages.
type selection struct {
	filterFlags
	all, yes bool
	why      string
}

func (s *selection) registerChange(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&s.all, "all", false, "take every message; needed when there is no ID or filter")
	cmd.Flags().BoolVarP(&s.yes, "yes", "y", false, "do not ask first")
	reasonFlag(cmd, &s.why)
}

func reasonFlag(cmd *cobra.Command, reason *string) {
	cmd.Flags().StringVar(reason, "reason", "", "why, for the audit trail")
}

func (s *selection) check(filter view.Filter) error {
	if filter.IsEmpty() && !s.all {
		return errors.New("say which messages: give IDs, a filter such as --route, or --all")
	}
	return nil
}

// agreed reports whether count messages can be changed without a question: one
// message, named by its ID, is no bulk change.
func (s *selection) agreed(filter view.Filter, count int64) bool {
	return s.yes || len(filter.IDs) == 1 && count == 1
}

// nothingMatches is a failure only if messages were named. A filter may rightly find none.
func (a *app) nothingMatches(filter view.Filter, noun string) error {
	if len(filter.IDs) > 0 {
		return unmatched(noun, filter.IDs)
	}
	a.note("No %s matches.", noun)
	return nil
}

// bulkChange is a change that the service makes in one request.
type bulkChange struct {
	verb, done, noun string
	list             lister
	count            func(*client.Client, context.Context, view.Filter) (int64, error)
	preview          func(context.Context, *client.Client, view.Filter) error
	apply            func(*client.Client, context.Context, wire.BulkRequest) (view.BulkResult, error)
	// noteEffects, if set, says what the change does to other messages, and reports whether it does anything.
	noteEffects func(context.Context, *client.Client, view.Filter) (bool, error)
	// makesDue is set if the change is for the messages to be attempted, which something may prevent.
	makesDue bool
}

func (a *app) bulk(s *selection, change bulkChange) *cobra.Command {
	cmd := &cobra.Command{RunE: a.filtered(&s.filterFlags, func(ctx context.Context, c *client.Client, filter view.Filter) error {
		if err := s.check(filter); err != nil {
			return err
		}
		if filter.State == view.StateHandedBack {
			change.noun = "handed-back message"
		}
		if err := checkIDs(ctx, c, change.list, filter, change.noun); err != nil {
			return err
		}
		request := wire.BulkRequest{Filter: filter, All: s.all, Reason: s.why}
		var err error
		if request.AsOf, err = a.review(ctx, c, s, change, filter); err != nil {
			return err
		}
		result, err := spin(a, "Working", func() (view.BulkResult, error) {
			return change.apply(c, ctx, request)
		})
		if ctx.Err() != nil && err != nil {
			a.note("Some of the messages may have been changed: `reprise audit` shows how many.")
		}
		if err != nil {
			return err
		}
		if result == (view.BulkResult{}) && len(filter.IDs) > 0 {
			return a.nothingMatches(filter, change.noun)
		}
		if err := a.result(result, "%s %s.", change.done, counted(result.Changed, change.noun)); err != nil {
			return err
		}
		if result.Skipped > 0 {
			a.note("Skipped %s, being attempted or changed at that moment. Run the command again for those that remain.", counted(result.Skipped, "message"))
		}
		if change.makesDue {
			return a.noteObstacles(ctx, c, filter.Route)
		}
		return nil
	})}
	s.registerChange(cmd)
	return cmd
}

// review shows the matches and asks. It returns the service's time when they were
// counted, so that the change can leave out what arrives while the person is reading.
func (a *app) review(ctx context.Context, c *client.Client, s *selection, change bulkChange, filter view.Filter) (_ time.Time, err error) {
	affectsOthers := false
	if change.noteEffects != nil {
		affectsOthers, err = change.noteEffects(ctx, c, filter)
	}
	if err != nil || s.yes {
		return time.Time{}, err
	}
	overview, err := c.Overview(ctx)
	if err != nil {
		return time.Time{}, err
	}
	count, err := change.count(c, ctx, filter)
	if err != nil || count == 0 || s.agreed(filter, count) && !affectsOthers {
		return overview.Now, err
	}
	if err := change.preview(ctx, c, filter); err != nil {
		return overview.Now, err
	}
	return overview.Now, a.confirm(ctx, s.yes, fmt.Sprintf("%s %s?", change.verb, counted(count, change.noun)))
}
