package workflows

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/duration"
)

const (
	// maxSummary is the length that the Temporal UI shows, and maxKeyword what SQL visibility stores.
	maxSummary = 200
	maxKeyword = 255
	// briefWait is too short to be worth a write to the search index, which lags by about as much.
	briefWait = 3 * time.Second
)

// listing is what the search attributes say of a workflow.
type listing struct {
	state, cause    string
	retry, messages int
	next            time.Time
}

func (in RetryInput) listing() listing {
	s := in.Status
	return listing{in.state(), s.Cause, s.Retry, s.Waiting + s.Parked, s.DueAt}
}

func (in RetryInput) state() string {
	switch s := in.Status; {
	case s.Hold != "":
		return "held"
	case s.Waiting > 0:
		return "waiting"
	case s.Parked > 0:
		return "parked"
	case s.Fate == "":
		return "finished"
	case s.Fate == "succeeded" || s.Fate == "handed_back" || s.Fate == "discarded":
		return s.Fate
	}
	return "moved"
}

// updates are changes to search attributes, less those that the namespace lacks.
type updates struct {
	without []string
	list    []temporal.SearchAttributeUpdate
}

func (u *updates) add(key temporal.SearchAttributeKey, update temporal.SearchAttributeUpdate) {
	if !slices.Contains(u.without, key.GetName()) {
		u.list = append(u.list, update)
	}
}

func (in RetryInput) attributes() updates {
	l, u := in.listing(), updates{without: in.Without}
	u.add(StateAttribute, StateAttribute.ValueSet(l.state))
	u.add(MessagesAttribute, MessagesAttribute.ValueSet(int64(l.messages)))
	if l.cause != "" {
		u.add(CauseAttribute, CauseAttribute.ValueSet(l.cause))
	}
	if l.next.IsZero() {
		u.add(NextAttemptAttribute, NextAttemptAttribute.ValueUnset())
		u.add(RetryAttribute, RetryAttribute.ValueUnset())
	} else {
		u.add(NextAttemptAttribute, NextAttemptAttribute.ValueSet(l.next.UTC()))
		u.add(RetryAttribute, RetryAttribute.ValueSet(int64(l.retry)))
	}
	return u
}

// SearchAttributes are those that the workflow starts with.
func (in RetryInput) SearchAttributes() temporal.SearchAttributes {
	u := in.attributes()
	u.add(RouteAttribute, RouteAttribute.ValueSet(in.Cohort.Route))
	if in.Cohort.MessageID != "" {
		u.add(MessageIDAttribute, MessageIDAttribute.ValueSet(cause.Shorten(in.Cohort.MessageID, maxKeyword)))
	}
	return temporal.NewSearchAttributes(u.list...)
}

// Summary is the line under the workflow's title in the Temporal UI.
func (in RetryInput) Summary() string {
	if in.Cohort.Record != 0 {
		return withQuote("Route "+code(in.Cohort.Route)+", message ", in.Cohort.MessageID)
	}
	return fmt.Sprintf("Route %s, a cohort of %d messages", code(in.Cohort.Route), in.listing().messages)
}

// Details tells the reader of the workflow's page what they can do. It is shown even while no worker runs.
func (in RetryInput) Details(workflowID string) string {
	inspect := fmt.Sprintf("Body and every attempt's error: `reprise retries show %d`, or `reprise dlq show %[1]d` once parked.", in.Cohort.Record)
	if in.Cohort.Record == 0 {
		inspect = fmt.Sprintf("These messages failed at about the same time and share this workflow. Each keeps its own attempts and outcome. "+
			"List them with `reprise retries list --workflow %s`, and the parked ones with `reprise dlq list --workflow %[1]s`.", workflowID)
	}
	return fmt.Sprintf("%s\n\nUp to %d retries, after %s.\n\nSignals, which need no payload: `redrive` (try now), `park`, `discard`.",
		inspect, in.Policy.MaxRetries(), code(cause.Shorten(in.Policy.String(), 1000)))
}

// show brings the workflow's page and search attributes up to date.
func (r *retry) show(ctx workflow.Context) error {
	workflow.SetCurrentDetails(ctx, strings.TrimSpace(r.currentDetails()+"\n\n"+r.ignored))
	now := r.listing()
	if now == r.indexed || now.state == r.indexed.state && now.state == "waiting" && r.Status.Wait < briefWait {
		return nil
	}
	r.indexed = now
	changes := r.attributes().list
	if len(changes) == 0 {
		return nil
	}
	return workflow.UpsertTypedSearchAttributes(ctx, changes...)
}

func (r *retry) currentDetails() string {
	s := r.Status
	var headline string
	switch {
	case s.Hold != "":
		headline = "**On hold**: " + s.Hold + ". No retry is used up meanwhile."
	case s.Waiting > 0:
		headline = fmt.Sprintf("**%s** is due at %s.", r.attemptSummary(), s.DueAt.UTC().Format("2006-01-02 15:04:05 UTC"))
	case s.Parked > 0 && !r.closing:
		headline = "**Parked** (" + code(s.Reason) + "). Send the signal `redrive` to try again."
	default:
		return r.result().Summary
	}
	if r.Cohort.Record == 0 {
		headline += fmt.Sprintf(" %d waiting, %d parked.", s.Waiting, s.Parked)
	}
	if s.Blocks > 0 {
		headline += fmt.Sprintf(" **Blocking** at least %d later messages that must keep their order; "+
			"a success or a discard releases them. See `reprise retries blocked`.", s.Blocks)
	}
	return headline + "\n\nLast failure: " + code(s.Cause)
}

func (r *retry) attemptSummary() string {
	summary := "Delivery"
	if r.Status.Retry > 0 {
		summary = fmt.Sprintf("Retry %d of %d", r.Status.Retry, r.Policy.MaxRetries())
	}
	if r.Status.Waiting > 1 {
		summary += fmt.Sprintf(" for %d messages", r.Status.Waiting)
	}
	return summary
}

func (r *retry) timerSummary() string {
	switch s := r.Status; {
	case s.Hold != "":
		return "On hold: " + s.Hold
	case s.Waiting > 0:
		return withQuote(fmt.Sprintf("%s in %s, after ", r.attemptSummary(), duration.Format(max(s.Wait.Round(time.Second), time.Second))), s.Cause)
	}
	return withQuote("Parked, waiting for a signal, after ", r.Status.Cause)
}

func (r *retry) result() RetryResult {
	result := RetryResult{State: r.state()}
	switch result.State {
	case "succeeded":
		result.Summary = "The message was delivered."
	case "handed_back":
		result.Summary = "The message was handed back to its consumer group. If it fails there, it continues in a new workflow."
	case "discarded":
		result.Summary = "The message was discarded."
	case "moved":
		result.Summary = "The message was redriven, and continues in another workflow."
		if r.Status.Fate == "blocked" {
			result.Summary = fmt.Sprintf("The message was redriven, and waits for an earlier one with its order key. "+
				"`reprise retries show %d` names that one.", r.Cohort.Record)
		}
	case "parked":
		result.Summary = fmt.Sprintf("%d parked in the DLQ. Use `reprise dlq redrive` from here on.", r.Status.Parked)
	default:
		result.Summary = "Every message has succeeded, been discarded, or moved to another workflow."
	}
	return result
}

// code keeps text literal in the UI, which renders Markdown.
func code(text string) string {
	return "`" + strings.Join(strings.Fields(strings.ReplaceAll(text, "`", "'")), " ") + "`"
}

// withQuote appends as much of text as a summary has room for. JSON spells <, >
// and & in six bytes each, and the server refuses a summary over 400 when encoded.
func withQuote(prefix, text string) string {
	plain := strings.Map(func(r rune) rune {
		switch {
		case r == '<':
			return '‹'
		case r == '>':
			return '›'
		case r == '&' || r == '\\' || r == '"' || r < ' ':
			return ' '
		}
		return r
	}, text)
	return prefix + code(cause.Shorten(plain, maxSummary-len(prefix)-len("``")))
}
