package store

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/cause"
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

// deadLetters is the filter as a condition on reprise.dead_letters d. Run it on
// Store.pool, which plans each statement for its arguments.
func (f Filter) deadLetters(p *params) string {
	c := f.named(p, "d.id")
	// Without statistics the planner cannot tell which index is the narrowest, so
	// the others are ruled out: only the collation "C" matches an index.
	collation, state := ` collate "C"`, `d.state collate "C" = ?`
	if f.isLookup() {
		collation = ""
	}
	if len(c) > 0 {
		state = `d.state || '' = ?`
	}
	c.where(p, state, f.state())
	c.where(p, `d.route`+collation+` = ?`, f.Route)
	c.where(p, `d.cause_id`+collation+` = ?`, f.causeID())
	for column, value := range map[string]string{"d.topic": f.Topic, "d.tag": f.Tag} {
		c.where(p, column+` = ?`, value)
		if !f.isLookup() {
			c.where(p, `hashtext(`+column+`) = hashtext(?)`, value)
		}
	}
	c.where(p, `d.key_hashes @> array[hashtext(?)]`, f.Key)
	c.where(p, `d.workflow_id = ?`, f.Workflow)
	c.where(p, `d.reason = ?`, f.Reason)
	c.where(p, `strpos(lower(d.error), lower(?)) > 0`, f.Error)
	c.between(p, "d.parked_at", f.Since, f.Until)
	return append(c, f.content(p, "d.id", nil)...).String()
}

// lastError is the latest error of the ledger row l.
const lastError = `coalesce((select error from reprise.attempts where message = l.id order by number desc limit 1), l.cause)`

// waiting is the filter as a condition on reprise.ledger l.
func (f Filter) waiting(p *params) string {
	c := f.named(p, "l.id")
	c.where(p, `l.route = ?`, f.Route)
	c.where(p, `l.cohort = (select id from reprise.cohorts where workflow_id = ?)`, f.Workflow)
	// As cause.ID: the ledger holds only the text.
	c.where(p, `starts_with(encode(sha256(convert_to(l.cause, 'UTF8')), 'hex'), ?)`, f.causeID())
	c.where(p, `strpos(lower(`+lastError+`), lower(?)) > 0`, f.Error)
	var headers conditions
	headers.where(p, `m.topic = ?`, f.Topic)
	headers.where(p, `m.tag = ?`, f.Tag)
	headers.between(p, "m.received_at", f.Since, f.Until)
	return append(c, f.content(p, "l.id", headers)...).String()
}

// named limits the column id to the messages that the filter names outright.
func (f Filter) named(p *params, id string) conditions {
	var c conditions
	if len(f.IDs) > 0 {
		numbers := column(f.IDs, func(ref string) int64 {
			// 0 is no message's number. A message ID may be digits with leading zeros.
			if n, err := strconv.ParseInt(ref, 10, 64); err == nil && strconv.FormatInt(n, 10) == ref {
				return n
			}
			return 0
		})
		c = append(c, id+` = any(array(
			select unnest(coalesce(
				(select array[id] from reprise.messages where id = r.number),
				array(select id from reprise.messages where message_id = r.ref)))
			from unnest(`+p.add(column(f.IDs, storable))+`::text[], `+p.add(numbers)+`::bigint[]) r (ref, number)))`)
	}
	c.where(p, id+` = any(array(select id from reprise.messages where message_id = ?))`, f.MessageID)
	return c
}

// content is the part of the filter, with c, that needs the message's own row, m.
func (f Filter) content(p *params, id string, c conditions) conditions {
	c.where(p, `? = any(m.keys)`, f.Key)
	for _, property := range f.Properties {
		name, value, _ := strings.Cut(storable(property), "=")
		c = append(c, `m.properties ->> `+p.add(name)+`::text = `+p.add(value))
	}
	if f.Body != "" {
		c = append(c, bodyContains(p, f.Body))
	}
	if len(c) == 0 {
		return nil
	}
	// "offset 0" keeps this a lookup per row, made after the cheaper conditions.
	return conditions{`exists (select from reprise.messages m where m.id = ` + id + ` and ` + c.String() + ` offset 0)`}
}

// state is the state that dead letters must have, or empty for any.
func (f Filter) state() string {
	if f.State == view.AnyState {
		return ""
	}
	return cmp.Or(f.State, view.StateParked)
}

var causeIDPattern = regexp.MustCompile(`^[0-9a-f]{12}$`)

func (f Filter) causeID() string {
	if f.Cause == "" || causeIDPattern.MatchString(f.Cause) {
		return f.Cause
	}
	return cause.ID(f.Cause)
}

// isLookup reports whether the filter has a part that is expected to match few rows.
func (f Filter) isLookup() bool { return len(f.IDs) > 0 || f.MessageID != "" || f.Key != "" }

// isCounted reports whether the kept counts can answer for the filter.
func (f Filter) isCounted() bool {
	if f.state() == view.StateParked {
		f.Cause = ""
	}
	f.Route = ""
	return view.Filter(f).IsEmpty()
}
