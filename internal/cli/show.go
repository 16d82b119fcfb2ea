package cli

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	labelWidth    = 17
	maxShownText  = 16 << 10
	maxShownBytes = 512
)

// finder yields the IDs of up to limit messages that match.
type finder func(ctx context.Context, c *client.Client, filter view.Filter, limit int) iter.Seq2[int64, error]

func idsOf[T any](items iter.Seq2[T, error], id func(T) int64) iter.Seq2[int64, error] {
	return func(yield func(int64, error) bool) {
		for item, err := range items {
			if !yield(id(item), err) {
				return
			}
		}
	}
}

// show is the show command of both dlq and retries. A message that is named by its ID is shown in any state.
func (a *app) show(f *filterFlags, find finder) *cobra.Command {
	var raw bool
	var limit, revision int
	cmd := &cobra.Command{
		Use:   "show [ID...]",
		Short: "Show messages in full: body, every attempt, edits and the workflow",
		RunE: a.filtered(f, func(ctx context.Context, c *client.Client, filter view.Filter) error {
			switch {
			case filter.IsEmpty() && limit == 0:
				return errors.New("say which message: give an ID, a filter such as --key, or --limit 1 for the newest")
			case raw && isTerminal(a.out):
				return errors.New("--raw writes bytes that could take over the terminal: redirect them to a file or a pipe")
			case revision > 0 && !raw:
				return errors.New("--revision goes with --raw")
			}
			ids, err := resolveIDs(ctx, c, filter, limit, find)
			if err != nil {
				return err
			}
			if raw && len(ids) > 1 {
				return fmt.Errorf("--raw writes one body, but %d messages match: give one ID", len(ids))
			}
			for i, id := range ids {
				m, err := c.Message(ctx, id, filter.Route)
				switch {
				case err != nil:
				case raw:
					err = a.printRawBody(ctx, c, m.ID, revision)
				default:
					err = printSheet(a, m, strings.Repeat("\n", min(i, 1))+describe(m))
				}
				if err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&raw, "raw", false, "write only the body, byte for byte, to a file or a pipe")
	cmd.Flags().Var(whole{&revision}, "revision", "with --raw, the body before this edit; 1 is the original")
	limitFlag(cmd, &limit)
	return cmd
}

func resolveIDs(ctx context.Context, c *client.Client, filter view.Filter, limit int, find finder) ([]string, error) {
	rest := filter
	if rest.IDs, rest.Route = nil, ""; len(filter.IDs) > 0 && len(rest.Query()) == 0 {
		return filter.IDs, nil
	}
	var ids []string
	for id, err := range find(ctx, c, filter, limit) {
		if err != nil {
			return nil, err
		}
		ids = append(ids, decimal(id))
	}
	if ids == nil {
		return nil, errors.New("no message matches")
	}
	return ids, nil
}

func (a *app) printRawBody(ctx context.Context, c *client.Client, id int64, revision int) error {
	body, err := c.Body(ctx, id, revision)
	if err == nil {
		_, err = a.out.Write(body)
	}
	return err
}

// printSheet writes text or, with --json, the value that it describes.
func printSheet[T any](a *app, value T, text string) error {
	if a.json {
		return a.printJSON(value)
	}
	_, err := io.WriteString(a.out, text)
	return err
}

// sheet is a page of labelled values.
type sheet struct{ strings.Builder }

// field leaves out an empty value.
func (s *sheet) field(label, value string) {
	if value != "" {
		fmt.Fprintf(&s.Builder, "%-*s%s\n", labelWidth, label, inertLines(value, strings.Repeat(" ", labelWidth)))
	}
}

// addTable adds a titled table, unless it would be empty.
func addTable[T any](s *sheet, title string, l listing[T], items []T) {
	if len(items) == 0 {
		return
	}
	fmt.Fprintf(&s.Builder, "\n%s\n", title)
	t := newTable(s, l.headers...)
	for _, item := range items {
		t.add(l.cells(item)...)
	}
	_ = t.flush() // a strings.Builder cannot fail
}

var attemptListing = listing[view.Attempt]{
	headers: []string{"#", "FINISHED", "TOOK", "OUTCOME", "ERROR"},
	cells: func(at view.Attempt) []string {
		firstLine, _, _ := strings.Cut(at.Error, "\n")
		return []string{decimal(at.Number), timestamp(at.FinishedAt), decimal(at.DurationMS) + "ms", at.Outcome, firstLine}
	},
}

var revisionListing = listing[view.Revision]{
	headers: []string{"REVISION", "REPLACED", "BY", "SIZE", "REASON"},
	cells: func(r view.Revision) []string {
		return []string{decimal(r.Number), timestamp(r.ReplacedAt), r.Actor, decimal(r.BodySize), r.Reason}
	},
}

func describe(m view.Message) string {
	var s sheet
	s.field("ID", decimal(m.ID))
	s.field("Message ID", m.MessageID)
	s.field("Route", m.Route)
	s.field("State", m.State)
	if !m.ParkedAt.IsZero() {
		s.field("Parked", fmt.Sprintf("%s (%s)", timestamp(m.ParkedAt), m.Reason))
	}
	if !m.DueAt.IsZero() {
		s.field("Next", nextAttempt(m.Waiting)+", "+due(m.Waiting))
	}
	s.field("Order key", m.OrderKey)
	if m.Behind != 0 {
		s.field("Behind", "message "+decimal(m.Behind))
	}
	if m.Blocks != 0 {
		s.field("Blocks", counted(m.Blocks, "message"))
	}
	s.field("Waiting", m.Awaits)
	if m.Unconfirmed {
		s.field("Unconfirmed", m.Note)
	} else {
		s.field("Note", m.Note)
	}
	s.field("Topic", m.Topic)
	s.field("Tag", m.Tag)
	s.field("Keys", strings.Join(m.Keys, " "))
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		s.field("Property", name+"="+m.Properties[name])
	}
	s.field("Sent", timestamp(m.BornAt))
	s.field("Received", timestamp(m.ReceivedAt))
	s.field("Policy", fmt.Sprintf("%s, max_retries %d", m.Policy, m.MaxRetries))
	s.field("Generation", decimal(m.Generation))
	s.field("Idempotency key", m.IdempotencyKey)
	s.field("Workflow", m.WorkflowID)
	s.field("Temporal UI", m.WorkflowURL)
	if m.Cause != "" {
		s.field("Cause", fmt.Sprintf("%s (%s)", m.Cause, m.CauseID))
	}
	s.field("Last error", m.Error)
	addTable(&s, "Attempts", attemptListing, m.History)
	addTable(&s, "Edits", revisionListing, m.Revisions)
	addTable(&s, "Changes", auditListing, m.Audit)

	body, cut := displayBody(m.Body)
	fmt.Fprintf(&s.Builder, "\nBody, %s", counted(m.BodySize, "byte"))
	if cut {
		s.WriteString(", cut short here; --raw writes all of it")
	}
	fmt.Fprintf(&s.Builder, "\n  %s\n", inertLines(body, "  "))
	return s.String()
}

// displayBody indents JSON and dumps binary as hex.
func displayBody(body view.Body) (text string, cut bool) {
	if len(body.Base64) > 0 {
		return hex.Dump(body.Base64[:min(len(body.Base64), maxShownBytes)]), body.Cut || len(body.Base64) > maxShownBytes
	}
	if len(body.Text) > maxShownText {
		return strings.ToValidUTF8(body.Text[:maxShownText], ""), true
	}
	// Deep nesting makes indentation grow with the square of the size.
	var indented bytes.Buffer
	if strings.Count(body.Text, "[")+strings.Count(body.Text, "{") < 1000 && json.Indent(&indented, []byte(body.Text), "", "  ") == nil {
		return indented.String(), body.Cut
	}
	return body.Text, body.Cut
}
