package store

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/lifecycle"
	"github.com/reprise-mq/reprise/internal/view"
)

// Filter selects dead letters or waiting messages. Its zero value matches every
// parked, or every waiting, message.
type Filter view.Filter

// params collects a statement's arguments while its text is being built.
type params []any

// add returns the placeholder of a new argument.
func (p *params) add(value any) string {
	*p = append(*p, value)
	return "$" + strconv.Itoa(len(*p))
}

// conditions are joined by "and".
type conditions []string

// where adds a condition in which each ? stands for value, unless value is empty.
func (c *conditions) where(p *params, condition, value string) {
	if value != "" {
		*c = append(*c, strings.ReplaceAll(condition, "?", p.add(storable(value))))
	}
}

func (c *conditions) between(p *params, column string, since, until time.Time) {
	if !since.IsZero() {
		*c = append(*c, column+" >= "+p.add(since))
	}
	if !until.IsZero() {
		*c = append(*c, column+" < "+p.add(until))
	}
}

func (c conditions) String() string { return cmp.Or(strings.Join(c, " and "), "true") }

// listedAt is when the ledger row l was parked or, if it never was, when it arrived. The indexes spell it the same way.
const listedAt = `coalesce(l.parked_at, l.round_at)`

// selection is a Filter as one of the two lists reads it.
type selection struct {
	Filter
	scope  scope
	states []lifecycle.State
	// ofBacklog makes times those of arrival, and the error that of the last attempt.
	ofBacklog bool
}

var everyState = []lifecycle.State{lifecycle.Waiting, lifecycle.Blocked, lifecycle.Parked, lifecycle.Redriving,
	lifecycle.HandedBack, lifecycle.Resolved, lifecycle.Discarded, lifecycle.Done}

// deadLetters selects the parked messages, or those in the filter's state. "all" is the states of
// a dead letter. A search for particular messages also finds those that a retry finished.
func (f Filter) deadLetters(ctx context.Context) selection {
	if f.State != view.AnyState {
		return f.inStates(ctx, cmp.Or(lifecycle.State(f.State), lifecycle.Parked))
	}
	states := []lifecycle.State{lifecycle.Parked, lifecycle.Redriving, lifecycle.HandedBack, lifecycle.Resolved,
		lifecycle.Discarded}
	if f.isLookup() {
		states = append(states, lifecycle.Done, lifecycle.Blocked)
	}
	if f.Change != 0 {
		states = everyState
	}
	return f.inStates(ctx, states...)
}

func (f Filter) inStates(ctx context.Context, states ...lifecycle.State) selection {
	return selection{Filter: f, scope: scopeOf(ctx), states: states}
}

// backlog selects the messages that wait for an attempt.
func (f Filter) backlog(ctx context.Context) selection {
	sel := f.inStates(ctx, lifecycle.Waiting, lifecycle.Redriving)
	sel.ofBacklog = true
	return sel
}

// backlogAndBlocked also selects those that wait for an earlier message.
func (f Filter) backlogAndBlocked(ctx context.Context) selection {
	sel := f.backlog(ctx)
	sel.states = append(sel.states, lifecycle.Blocked)
	return sel
}

func (s selection) includes(state lifecycle.State) bool { return slices.Contains(s.states, state) }

func (s selection) parkedOnly() bool { return len(s.states) == 1 && s.states[0] == lifecycle.Parked }

// inStates is the condition that a column named state is one of the selection's.
func (s selection) inStates(p *params) string {
	if len(s.states) == 1 {
		return `state = ` + p.add(s.states[0])
	}
	return `state = any(` + p.add(s.states) + `::text[])`
}

// rows is what follows "from" in a query for the selected ledger rows, as l. It ends in a where clause.
// Run it with search or collectInOrder, which plan each statement for its arguments.
func (s selection) rows(p *params) string {
	if !s.isLookup() {
		return `reprise.ledger l where ` + s.inRoute(p) + ` and ` + s.inStates(p) + ` and ` + s.conditions(p).String()
	}
	// "offset 0" has the few rows fetched first, whatever the planner believes of the other conditions.
	return `(select * from reprise.ledger where id = any(array(` + s.lookup(p) + `)) offset 0) l
		where ` + s.inRoute(p) + ` and ` + s.inStates(p) + ` and ` + s.conditions(p).String()
}

// inRoute names every route if the filter names none, because the index of states begins with the route.
func (s selection) inRoute(p *params) string {
	if s.Route == "" {
		return s.routeColumn() + ` = any(array(select name from reprise.routes where ` + s.scope.admits(p, "name") + `))`
	}
	return s.scope.onRoute(p, s.routeColumn(), s.Route)
}

// routeColumn is the route of the ledger row l, spelled as in the narrowest index that serves the selection.
func (s selection) routeColumn() string {
	if s.parkedOnly() && (s.Cause != "" || s.Topic != "" || s.Tag != "") {
		return `l.route collate "C"`
	}
	return `l.route`
}

// conditions are on the ledger row l, apart from its ID, route and state.
func (s selection) conditions(p *params) (c conditions) {
	if s.parkedOnly() {
		c.where(p, `l.cause_id = ?`, s.causeID())
	} else {
		// As cause.ID. Only a parked row keeps it up to date.
		c.where(p, `starts_with(encode(sha256(convert_to(l.cause, 'UTF8')), 'hex'), ?)`, s.causeID())
	}
	c.where(p, `l.topic = ? and hashtext(l.topic) = hashtext(?)`, s.Topic)
	c.where(p, `l.tag = ? and hashtext(l.tag) = hashtext(?)`, s.Tag)
	c.where(p, `l.workflow_id = ?`, s.Workflow)
	c.where(p, `l.reason = ?`, s.Reason)
	c.where(p, `strpos(lower(`+s.shownError()+`), lower(?)) > 0`, s.Error)

	var content conditions
	if s.ofBacklog {
		content.between(p, "m.received_at", s.Since, s.Until)
	} else {
		c.between(p, listedAt, s.Since, s.Until)
	}
	for _, property := range s.Properties {
		name, value, _ := strings.Cut(storable(property), "=")
		content = append(content, `m.properties ->> `+p.add(name)+`::text = `+p.add(value))
	}
	if s.Body != "" {
		content = append(content, bodyContains(p, s.Body))
	}
	if len(content) > 0 {
		// "offset 0" keeps this a lookup for each row, made after the cheaper conditions.
		c = append(c, `exists (select from reprise.messages m where m.id = l.id and `+content.String()+` offset 0)`)
	}
	return c
}

// shownError is the error that the selection's list shows of the ledger row l.
func (s selection) shownError() string {
	if s.ofBacklog {
		return lastError
	}
	return `coalesce(l.error, ` + lastError + `)`
}

// lookup is a query for the IDs of the messages that meet the parts of the filter which name few.
func (f Filter) lookup(p *params) string {
	var queries []string
	if len(f.IDs) > 0 {
		numbers := column(f.IDs, func(ref string) int64 {
			// 0 is no message's number. A message ID may be digits with leading zeros.
			if n, err := strconv.ParseInt(ref, 10, 64); err == nil && strconv.FormatInt(n, 10) == ref {
				return n
			}
			return 0
		})
		queries = append(queries, `
			select unnest(coalesce(
				(select array[id] from reprise.messages where id = r.number),
				array(select id from reprise.messages where message_id = r.ref)))
			from unnest(`+p.add(column(f.IDs, storable))+`::text[], `+p.add(numbers)+`::bigint[]) r (ref, number)`)
	}
	if f.MessageID != "" {
		queries = append(queries, `select id from reprise.messages where message_id = `+p.add(storable(f.MessageID)))
	}
	if f.Key != "" {
		key := p.add(storable(f.Key))
		queries = append(queries, `select id from reprise.messages
			where keys <> '{}' and reprise.key_hashes(keys) @> array[hashtext(`+key+`)] and `+key+` = any(keys)`)
	}
	if f.Change != 0 {
		queries = append(queries, `select unnest(messages) from reprise.audit where id = `+p.add(f.Change))
	}
	if f.FailedIn != 0 {
		queries = append(queries, `select message from reprise.job_items where job = `+p.add(f.FailedIn)+` and state = 'failed'`)
	}
	return strings.Join(queries, " intersect ")
}

var causeIDPattern = regexp.MustCompile(`^[0-9a-f]{12}$`)

func (f Filter) causeID() string {
	if f.Cause == "" || causeIDPattern.MatchString(f.Cause) {
		return f.Cause
	}
	return cause.ID(f.Cause)
}

// namesMessages reports whether the filter picks messages one by one.
func (f Filter) namesMessages() bool { return len(f.IDs) > 0 || f.MessageID != "" }

// isLookup reports whether the filter has a part that is expected to match few rows.
func (f Filter) isLookup() bool {
	return f.namesMessages() || f.Key != "" || f.Change != 0 || f.FailedIn != 0
}

// isCounted reports whether the kept counts can answer for the selection.
func (s selection) isCounted() bool {
	if s.parkedOnly() {
		s.Cause = ""
	}
	s.Route = ""
	return view.Filter(s.Filter).IsEmpty()
}
