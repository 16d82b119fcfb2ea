package transfer

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

// formatVersion rises only with a change that an older release would misread.
const formatVersion = 1

const (
	maxListLength = 100_000
	maxCount      = 1 << 30
	// maxPropertiesJSON fits wire.MaxHeaderBytes in JSON's most wasteful escapes.
	maxPropertiesJSON = 8 * wire.MaxHeaderBytes
)

// line is one dead letter in JSON Lines. Files outlive releases, so fields are only ever added.
type line struct {
	Version int    `json:"reprise_export"`
	Route   string `json:"route"`
	content
	Flag           int32          `json:"flag,omitempty"`
	BornAt         moment         `json:"born_at,omitzero"`
	IdempotencyKey string         `json:"idempotency_key"`
	OrderKey       string         `json:"order_key,omitempty"`
	State          string         `json:"state"`
	Reason         string         `json:"reason"`
	Cause          string         `json:"cause"`
	Error          string         `json:"error"`
	Note           string         `json:"note,omitempty"`
	ReceivedAt     moment         `json:"received_at"`
	FirstParkedAt  moment         `json:"first_parked_at"`
	ParkedAt       moment         `json:"parked_at"`
	Attempts       int            `json:"attempts"`
	Redrives       int            `json:"redrives"`
	History        list[attempt]  `json:"history,omitempty"`
	Revisions      list[revision] `json:"revisions,omitempty"`
	// Total counts an export's lines, and is on its last line alone. Verify expects it to be the last field.
	Total int64 `json:"export_total,omitempty"`
}

// moment is a time in RFC 3339, which also allows a space for the T, as data tools write it.
type moment struct{ time.Time }

func (m *moment) UnmarshalJSON(data []byte) error {
	return m.Time.UnmarshalJSON(bytes.Replace(data, []byte(" "), []byte("T"), 1))
}

type attempt struct {
	view.Attempt
	FinishedAt moment `json:"finished_at"`
}

type revision struct {
	ReplacedAt moment `json:"replaced_at"`
	Actor      string `json:"actor"`
	Reason     string `json:"reason"`
	NewKey     bool   `json:"new_key,omitempty"`
	content
}

// content is what a producer wrote.
type content struct {
	MessageID  string       `json:"message_id,omitempty"`
	Topic      string       `json:"topic,omitempty"`
	Tag        string       `json:"tag,omitempty"`
	Keys       list[string] `json:"keys,omitempty"`
	Properties properties   `json:"properties,omitempty"`
	// HeadersBase64 is set when one of the texts above is not UTF-8. Then all of them are encoded.
	HeadersBase64 bool    `json:"headers_base64,omitempty"`
	Body          *string `json:"body,omitempty"`
	BodyBase64    []byte  `json:"body_base64,omitempty"`
	BodySHA256    string  `json:"body_sha256"`
}

// list stops decoding at maxListLength, since an item can take far more memory than its JSON.
type list[T any] []T

func (l *list[T]) UnmarshalJSON(data []byte) error {
	if data[0] != '[' || len(data) < 2*maxListLength {
		return json.Unmarshal(data, (*[]T)(l))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		if len(*l) == maxListLength {
			return fmt.Errorf("a list has more than %d items", maxListLength)
		}
		var item T
		err = decoder.Decode(&item)
		*l = append(*l, item)
	}
	return err
}

type properties map[string]string

func (p *properties) UnmarshalJSON(data []byte) error {
	if len(data) > maxPropertiesJSON {
		return fmt.Errorf("the properties take more than %d KiB", maxPropertiesJSON>>10)
	}
	return json.Unmarshal(data, (*map[string]string)(p))
}

// mapHeaders returns c with f applied to each of its headers' texts.
func (c content) mapHeaders(f func(string) string) content {
	keys, named := c.Keys, c.Properties
	c.MessageID, c.Topic, c.Tag, c.Keys, c.Properties = f(c.MessageID), f(c.Topic), f(c.Tag), nil, make(properties, len(named))
	for _, key := range keys {
		c.Keys = append(c.Keys, f(key))
	}
	for name, value := range named {
		c.Properties[f(name)] = f(value)
	}
	return c
}

// isText reports whether a body can be shown as it is.
func isText(body []byte) bool {
	return utf8.Valid(body) && !slices.ContainsFunc(body, func(b byte) bool { return b < ' ' && b != '\t' && b != '\n' && b != '\r' })
}

func digest(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

func contentOf(m *reprise.Message) content {
	c := content{MessageID: m.ID, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, BodySHA256: digest(m.Body)}
	if isText(m.Body) {
		c.Body = new(string(m.Body))
	} else {
		c.BodyBase64 = m.Body
	}
	c.mapHeaders(func(text string) string {
		c.HeadersBase64 = c.HeadersBase64 || !utf8.ValidString(text)
		return text
	})
	if c.HeadersBase64 {
		return c.mapHeaders(func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) })
	}
	return c
}

func (c content) message() (reprise.Message, error) {
	var malformed error
	if c.HeadersBase64 {
		c = c.mapHeaders(func(text string) string {
			decoded, err := base64.StdEncoding.DecodeString(text)
			malformed = cmp.Or(malformed, err)
			return string(decoded)
		})
	}
	m := reprise.Message{ID: c.MessageID, Topic: c.Topic, Tag: c.Tag, Keys: c.Keys, Properties: c.Properties, Body: c.BodyBase64}
	if c.Body != nil {
		m.Body = []byte(*c.Body)
	}
	switch {
	case malformed != nil:
		return m, fmt.Errorf("headers_base64 is set, but a header has %w", malformed)
	case (c.Body == nil) == (c.BodyBase64 == nil):
		return m, errors.New("it needs one of body and body_base64")
	case len(m.Body) > rocketmq.MaxBodyBytes:
		return m, fmt.Errorf("the body is over the limit of %d MiB", rocketmq.MaxBodyBytes>>20)
	case c.BodySHA256 != "" && c.BodySHA256 != digest(m.Body):
		return m, errors.New("the body does not match body_sha256, so it has changed since the export; if that was meant, remove body_sha256")
	}
	return m, nil
}

func lineOf(l *store.Letter) *line {
	out := &line{
		Version: formatVersion, Route: l.Message.Route, content: contentOf(&l.Message), Flag: l.Message.Flag, BornAt: moment{l.Message.BornAt.UTC()},
		IdempotencyKey: l.Key.String(), State: l.State, Reason: l.Reason, Cause: l.Cause, Error: l.Error, Note: l.Note,
		OrderKey:   l.OrderKey,
		ReceivedAt: moment{l.ReceivedAt.UTC()}, FirstParkedAt: moment{l.FirstParkedAt.UTC()}, ParkedAt: moment{l.ParkedAt.UTC()}, Attempts: l.Attempts, Redrives: l.Redrives,
	}
	for _, a := range l.History {
		out.History = append(out.History, attempt{a, moment{a.FinishedAt.UTC()}})
	}
	for _, r := range l.Revisions {
		out.Revisions = append(out.Revisions, revision{moment{r.ReplacedAt.UTC()}, r.Actor, r.Reason, r.NewKey,
			contentOf(&reprise.Message{Properties: r.Properties, Body: r.Body})})
	}
	return out
}

// letter checks the line, so that nothing in it can fail the rows that it is stored with.
func (in *line) letter() (l store.Letter, err error) {
	l = store.Letter{
		State: cmp.Or(in.State, view.StateParked), Reason: in.Reason, Cause: in.Cause, Error: in.Error, Note: in.Note,
		OrderKey:   in.OrderKey,
		ReceivedAt: in.ReceivedAt.Time, FirstParkedAt: in.FirstParkedAt.Time, ParkedAt: in.ParkedAt.Time, Attempts: in.Attempts, Redrives: in.Redrives,
	}
	for _, a := range in.History {
		a.Attempt.FinishedAt = a.FinishedAt.Time
		l.History = append(l.History, a.Attempt)
	}
	if l.Message, err = in.message(); err != nil {
		return l, err
	}
	l.Message.Route, l.Message.Flag, l.Message.BornAt = in.Route, in.Flag, in.BornAt.Time
	if in.IdempotencyKey != "" {
		if l.Key, err = uuid.Parse(in.IdempotencyKey); err != nil {
			return l, fmt.Errorf("idempotency_key: %w", err)
		}
	}
	switch l.State {
	case view.StateRedriving:
		l.State = view.StateParked
	case view.StateParked, view.StateHandedBack, view.StateResolved, view.StateDiscarded, view.StateDone:
	default:
		return l, fmt.Errorf("state %.40q is not a dead letter's", l.State)
	}
	if l.Cause == "" {
		l.Cause = cause.Of(l.Error, &l.Message)
	}
	for i, r := range in.Revisions {
		was, err := r.message()
		if err != nil {
			return l, fmt.Errorf("revision %d: %w", i+1, err)
		}
		l.Revisions = append(l.Revisions, store.Revision{ReplacedAt: r.ReplacedAt.Time, Actor: r.Actor, Reason: r.Reason, NewKey: r.NewKey,
			Properties: was.Properties, Body: was.Body})
	}
	return l, cmp.Or(in.checkTimes(), in.checkHistory())
}

func (in *line) checkTimes() error {
	times := []time.Time{in.BornAt.Time, in.ReceivedAt.Time, in.FirstParkedAt.Time, in.ParkedAt.Time}
	for _, a := range in.History {
		times = append(times, a.FinishedAt.Time)
	}
	for _, r := range in.Revisions {
		times = append(times, r.ReplacedAt.Time)
	}
	for _, at := range times {
		if !store.CanHold(at) {
			return fmt.Errorf("the time %s is outside the years 1 to 9998: correct it or leave it out", at.Format(time.RFC3339))
		}
	}
	return nil
}

var outcomes = []route.Outcome{route.Succeeded, route.Failed, route.Held, route.Unknown, route.HandedBack}

func (in *line) checkHistory() error {
	inRange := func(counts ...int) bool { return slices.Min(counts) >= 0 && slices.Max(counts) <= maxCount }
	if !inRange(in.Attempts, in.Redrives) {
		return fmt.Errorf("attempts and redrives must be between 0 and %d", maxCount)
	}
	previous := -1
	for _, a := range in.History {
		switch {
		case a.Number <= previous || a.Number > in.Attempts:
			return fmt.Errorf("history: attempt %d is out of order, or past the %d that attempts counts", a.Number, in.Attempts)
		case !inRange(a.Retry, a.DurationMS):
			return fmt.Errorf("history: attempt %d: retry and duration_ms must be between 0 and %d", a.Number, maxCount)
		case !slices.Contains(outcomes, route.Outcome(a.Outcome)):
			return fmt.Errorf("history: attempt %d: outcome %.40q is none of %v", a.Number, a.Outcome, outcomes)
		}
		previous = a.Number
	}
	return nil
}
