package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/view"
)

// filterFlags are the flags that select messages.
type filterFlags struct{ view.Filter }

// register adds the flags that apply to waiting messages and dead letters alike.
func (f *filterFlags) register(a *app, cmd *cobra.Command) {
	flags := cmd.Flags()
	a.routeFlag(cmd, &f.Route)
	flags.Var(condition{&f.Topic}, "topic", "only messages of this topic")
	flags.Var(condition{&f.Tag}, "tag", "only messages with this tag")
	flags.Var(condition{&f.Key}, "key", "only messages with this among their keys")
	flags.Var(condition{&f.Workflow}, "workflow", "only messages that this Temporal workflow holds or parked")
	flags.Var(condition{&f.MessageID}, "message-id", "only messages with this RocketMQ message ID")
	flags.StringArrayVar(&f.Properties, "property", nil, "only messages with this property, as `NAME=VALUE`; can be repeated")
	flags.Var(condition{&f.Cause}, "cause", "only messages with this cause, by its ID or its whole text")
	flags.Var(condition{&f.Error}, "error", "only messages whose last error contains this text")
	flags.Var(condition{&f.Body}, "body", "only messages whose body contains this text")
	flags.Var(moment{&f.Since}, "since", "only from this time on: an age such as 2h, a date, or RFC 3339")
	flags.Var(moment{&f.Until}, "until", "only before this time")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
}

// registerDLQ adds those flags, and the one that only dead letters have.
func (f *filterFlags) registerDLQ(a *app, cmd *cobra.Command) {
	f.register(a, cmd)
	cmd.Flags().Var(condition{&f.Reason}, "park-reason", "only dead letters parked for this reason, such as exhausted or permanent")
}

// registerState adds --state, for commands that read dead letters in any state.
func (f *filterFlags) registerState(cmd *cobra.Command) {
	choiceFlag(cmd, &f.State, "state", "only messages in this state, by default parked",
		view.StateParked, view.StateRedriving, view.StateHandedBack, view.StateResolved, view.StateDiscarded,
		view.StateDone, view.AnyState)
}

// filter joins the flags with the IDs that were given as arguments.
func (f *filterFlags) filter(ids []string) (view.Filter, error) {
	filter := f.Filter
	filter.IDs = ids
	if slices.Contains(ids, "") {
		return filter, errors.New("an ID is empty: is a shell variable unset?")
	}
	if _, err := parseProperties("--property", f.Properties); err != nil {
		return filter, err
	}
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return filter, errors.New("--since must be earlier than --until; with ages, as in --since 2h --until 1h")
	}
	return filter, nil
}

func parseProperties(flag string, pairs []string) (map[string]string, error) {
	properties := map[string]string{}
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found || name == "" {
			return nil, fmt.Errorf("%s %q: write it as NAME=VALUE", flag, pair)
		}
		properties[name] = value
	}
	return properties, nil
}

func (a *app) routeFlag(cmd *cobra.Command, route *string) {
	cmd.Flags().Var(condition{route}, "route", "only this route")
	complete(cmd, "route", a.completeRoutes)
}

// condition is a filter's text. An empty or a second value is refused, because
// dropping it would select other messages than the person meant.
type condition struct{ value *string }

func (t condition) String() string { return *t.value }
func (t condition) Type() string   { return "string" }

func (t condition) Set(text string) error {
	switch {
	case text == "":
		return errors.New("it is empty, which would match everything: is a shell variable unset?")
	case *t.value != "":
		return errors.New("it takes one value: run the command once for each")
	}
	*t.value = text
	return nil
}

// moment is a flag that holds a time.
type moment struct{ value *time.Time }

func (m moment) String() string { return timestamp(*m.value) }
func (m moment) Type() string   { return "time" }

func (m moment) Set(text string) (err error) {
	*m.value, err = parseMoment(text, time.Now())
	return err
}

// parseMoment reads an age, or a time that starts with the year. A time without an offset is in now's zone.
func parseMoment(text string, now time.Time) (time.Time, error) {
	if age, err := duration.Parse(text); err == nil {
		return now.Add(-age), nil
	}
	plain := strings.NewReplacer("/", "-", "T", " ").Replace(strings.ToUpper(strings.TrimSpace(text)))
	for _, layout := range []string{"2006-1-2 15:04:05Z07:00", "2006-1-2 15:04Z07:00", "2006-1-2 15:04:05", "2006-1-2 15:04", "2006-1-2"} {
		if at, err := time.ParseInLocation(layout, plain, now.Location()); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New(`write an age such as 2h or 3d, a local time such as 2026-03-01 or "2026-03-01 14:30", or RFC 3339`)
}

// choice is a flag that takes one of a few words.
type choice struct {
	value *string
	words []string
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return "string" }

func (c choice) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.words, text) {
		return fmt.Errorf("use one of %s", strings.Join(c.words, ", "))
	}
	*c.value = text
	return nil
}

func choiceFlag(cmd *cobra.Command, value *string, name, usage string, words ...string) {
	cmd.Flags().Var(choice{value, words}, name, usage+": "+strings.Join(words, ", "))
	complete(cmd, name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
}

// whole is a flag that holds a number from 0 up.
type whole struct{ value *int }

func (w whole) String() string { return decimal(*w.value) }
func (w whole) Type() string   { return "int" }

func (w whole) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return errors.New("give a whole number from 0 up")
	}
	*w.value = int(n)
	return nil
}

func limitFlag(cmd *cobra.Command, limit *int) {
	cmd.Flags().VarP(whole{limit}, "limit", "n", "stop after this many (default: all)")
}
