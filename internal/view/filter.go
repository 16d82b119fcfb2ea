package view

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/lifecycle"
)

// The states of a message, as text.
const (
	StateWaiting    = string(lifecycle.Waiting)
	StateBlocked    = string(lifecycle.Blocked)
	StateParked     = string(lifecycle.Parked)
	StateRedriving  = string(lifecycle.Redriving)
	StateHandedBack = string(lifecycle.HandedBack)
	StateResolved   = string(lifecycle.Resolved)
	StateDiscarded  = string(lifecycle.Discarded)
	StateDone       = string(lifecycle.Done)
)

// AnyState in a Filter matches dead letters in every state and, with an ID or a key, messages that are done.
const AnyState = "all"

// Filter selects messages. A message must match every field that is set.
type Filter struct {
	IDs        IDs       `json:"ids,omitempty" query:"id,explode" maxItems:"100000" doc:"Reprise's numbers or RocketMQ message IDs. One that could be either is taken as Reprise's."`
	Route      string    `json:"route,omitempty" query:"route" minLength:"1"`
	Topic      string    `json:"topic,omitempty" query:"topic" minLength:"1"`
	Tag        string    `json:"tag,omitempty" query:"tag" minLength:"1"`
	Key        string    `json:"key,omitempty" query:"key" minLength:"1" doc:"One of the message's keys."`
	MessageID  string    `json:"message_id,omitempty" query:"message_id" minLength:"1"`
	Workflow   string    `json:"workflow,omitempty" query:"workflow" minLength:"1" doc:"The ID of the Temporal workflow that holds or parked the message."`
	Properties []string  `json:"properties,omitempty" content:"true" query:"property,explode" maxItems:"100" doc:"Each as NAME=VALUE."`
	Change     int64     `json:"change,omitempty" query:"change" minimum:"1" doc:"The ID of an audit entry that is about the message."`
	FailedIn   int64     `json:"failed_in,omitempty" query:"failed_in" minimum:"1" doc:"A job in which the message failed again."`
	Cause      string    `json:"cause,omitempty" query:"cause" minLength:"1" doc:"A cause's ID or its whole text."`
	Error      string    `json:"error,omitempty" content:"true" query:"error" minLength:"1" maxLength:"4096" doc:"Text in the last error, in any case."`
	Body       string    `json:"body,omitempty" content:"true" minLength:"1" maxLength:"4096" doc:"Text in the body, in any case."`
	Since      time.Time `json:"since,omitzero" query:"since" doc:"Parked (for a retry, received) at or after this time."`
	Until      time.Time `json:"until,omitzero" query:"until" doc:"Parked (for a retry, received) before this time."`
	State      string    `json:"state,omitempty" query:"state" enum:"parked,redriving,handed_back,resolved,discarded,done,all" doc:"Not for retries. The default is parked; for a restore, discarded. all includes done only with an ID or a key."`
	Reason     string    `json:"reason,omitempty" query:"reason" minLength:"1" doc:"Dead letters only: why it was parked, such as exhausted or permanent."`
}

// Query is the filter as the query string of a GET.
func (f Filter) Query() url.Values {
	query := url.Values{}
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				query.Add(name, value)
			}
		}
	}
	add("id", f.IDs...)
	add("route", f.Route)
	add("topic", f.Topic)
	add("tag", f.Tag)
	add("key", f.Key)
	add("message_id", f.MessageID)
	add("workflow", f.Workflow)
	add("property", f.Properties...)
	add("cause", f.Cause)
	add("error", f.Error)
	add("body", f.Body)
	add("state", f.State)
	add("reason", f.Reason)
	for name, id := range map[string]int64{"change": f.Change, "failed_in": f.FailedIn} {
		if id != 0 {
			add(name, strconv.FormatInt(id, 10))
		}
	}
	for name, at := range map[string]time.Time{"since": f.Since, "until": f.Until} {
		if !at.IsZero() {
			add(name, at.UTC().Format(time.RFC3339Nano))
		}
	}
	return query
}

// Describe is the filter for people to read, as NAME=VALUE pairs. A value is quoted
// only if it needs escapes, as binary does, and a long list of IDs is only counted.
func (f Filter) Describe() string {
	const mostIDs = 5
	query := f.Query()
	if len(f.IDs) > mostIDs {
		query.Set("id", fmt.Sprintf("(%d IDs)", len(f.IDs)))
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(query)) {
		value := strings.Join(query[name], ",")
		if !strconv.CanBackquote(value) {
			value = strconv.Quote(value)
		}
		parts = append(parts, name+"="+value)
	}
	return strings.Join(parts, " ")
}

// IsEmpty reports whether the filter narrows nothing but the state.
func (f Filter) IsEmpty() bool {
	f.State = ""
	return len(f.Query()) == 0
}

// IDs name messages. In JSON each is a number or a string.
type IDs []string

// UnmarshalJSON takes numbers as well as strings, since responses give Reprise's IDs as numbers.
func (ids *IDs) UnmarshalJSON(data []byte) error {
	var items []json.RawMessage
	if err := json.Unmarshal(data, &items); err != nil {
		return err
	}
	*ids = make(IDs, len(items))
	for i, item := range items {
		if item[0] != '"' {
			(*ids)[i] = string(item)
		} else if err := json.Unmarshal(item, &(*ids)[i]); err != nil {
			return err
		}
	}
	return nil
}

// BulkResult is what a BulkRequest did.
type BulkResult struct {
	Changed int64 `json:"changed"`
	Skipped int64 `json:"skipped" doc:"Matched, but were being attempted or had just been changed by someone else."`
}
