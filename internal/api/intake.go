package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/wire"
)

const (
	// commitTimeout ends the wait for a Postgres that neither answers nor refuses.
	commitTimeout = time.Minute
	// commitBatch bounds a transaction, and the memory that preparing one takes.
	commitBatch = 2000

	// A decoded key or property takes many times the bytes that it has in a request, so the limit on bytes does
	// not bound memory. Entries are counted too: one for each key and property, and messageEntries for a message.
	maxRequestEntries  = 1_000_000
	messageEntries     = 4
	maxEntriesInFlight = maxRequestEntries + messageEntries*wire.MaxIntakeMessages
)

// registerIntake goes around huma, which would decode each request twice.
func (s *Server) registerIntake() {
	entries := semaphore.NewWeighted(maxEntriesInFlight)
	content := func(of reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{"application/json": {Schema: s.huma.OpenAPI().Components.Schemas.Schema(of, true, "")}}
	}
	s.registerRaw(wire.RoleIngest, huma.Operation{
		OperationID: "accept-messages", Method: http.MethodPost, Path: "/routes/{route}/messages", Summary: "Hand over messages that have failed",
		Parameters:  []*huma.Param{{Name: "route", In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}}},
		RequestBody: &huma.RequestBody{Required: true, Content: content(reflect.TypeFor[wire.IntakeRequest]())},
		Responses: map[string]*huma.Response{
			"202":     {Description: "Every message is committed, or is a duplicate.", Content: content(reflect.TypeFor[wire.IntakeResult]())},
			"default": {Description: "Error", Content: content(reflect.TypeFor[wire.Problem]())},
		},
	}, func(w http.ResponseWriter, r *http.Request) error { return s.accept(w, r, &entryShare{all: entries}) })
}

// entryShare is one request's part of the entries that the process may hold.
type entryShare struct {
	all               *semaphore.Weighted
	messages, entries int64
}

// take counts a decoded message. It does not wait for room, since requests that each held a part could wait for ever.
func (e *entryShare) take(m *reprise.Message) error {
	more := int64(len(m.Keys) + len(m.Properties))
	if e.entries+more > maxRequestEntries {
		return problem(http.StatusRequestEntityTooLarge,
			"the request has over %d keys and properties in all: send it in smaller parts", maxRequestEntries)
	}
	if !e.all.TryAcquire(messageEntries + more) {
		return problem(http.StatusServiceUnavailable, "the requests under way have reached the limit of %d keys, "+
			"properties and messages together: send this one again", maxEntriesInFlight)
	}
	e.messages, e.entries = e.messages+1, e.entries+more
	return nil
}

func (e *entryShare) release() {
	e.all.Release(e.messages*messageEntries + e.entries)
	e.messages, e.entries = 0, 0
}

func (s *Server) accept(w http.ResponseWriter, r *http.Request, share *entryShare) error {
	release, err := s.reserve(w, r, wire.MaxRequestBytes)
	if err != nil {
		return err
	}
	defer release()
	defer share.release()
	failures, err := readFailures(r.Body, share)
	if err != nil {
		share.release()
		// Many clients read no answer until they have sent everything, and would see only a broken connection.
		_, _ = io.Copy(io.Discard, r.Body)
		return err
	}
	ctx, cancel := context.WithTimeout(r.Context(), commitTimeout)
	defer cancel()
	name := r.PathValue("route")
	route, err := s.options.Engine.Route(ctx, name)
	if errors.Is(err, store.ErrNotFound) {
		// Without the list of routes, which the ingest role may not read.
		return problem(http.StatusNotFound, "there is no route %q: check the name against the service's configuration", name)
	}
	if err != nil {
		return err
	}
	var receipts []intake.Receipt
	for part := range slices.Chunk(failures, commitBatch) {
		more, err := s.options.Engine.Intake.Report(ctx, route, part)
		if err != nil {
			return err
		}
		receipts = append(receipts, more...)
	}
	result := wire.IntakeResult{Messages: make([]wire.Receipt, len(receipts))}
	for i, receipt := range receipts {
		result.Messages[i] = wire.Receipt{ID: receipt.ID, MessageID: failures[i].Message.ID, Status: string(receipt.Status)}
		if receipt.Status == intake.Duplicate {
			result.Duplicates++
		} else {
			result.Accepted++
		}
	}
	writeJSON(w, http.StatusAccepted, result)
	return nil
}

var (
	errShape   = errors.New(`send one JSON object, {"messages": [{"id": "...", "body": "..."}]}`)
	errNotUTF8 = errors.New("it is not UTF-8: send other bytes as body_base64")
)

// readFailures decodes a wire.IntakeRequest one message at a time, so that the
// request is never in memory twice and an error can say which message is at fault.
func readFailures(body io.Reader, share *entryShare) ([]intake.Failure, error) {
	// encoding/json would change a body by replacing what is not UTF-8.
	text := transform.NewReader(transform.NewReader(body, unicode.BOMOverride(transform.Nop)), encoding.UTF8Validator)
	decoder := json.NewDecoder(fullReads{text})
	decoder.DisallowUnknownFields()
	if err := expect(decoder, json.Delim('{'), "messages", json.Delim('[')); err != nil {
		return nil, unreadable("the request", err)
	}
	var failures []intake.Failure
	for decoder.More() {
		if len(failures) == wire.MaxIntakeMessages {
			return nil, problem(http.StatusRequestEntityTooLarge, "the request has over %d messages: send it in smaller parts", wire.MaxIntakeMessages)
		}
		failure, err := readFailure(decoder)
		if err != nil {
			return nil, unreadable(fmt.Sprintf("messages[%d]", len(failures)), err)
		}
		if err := share.take(&failure.Message); err != nil {
			return nil, err
		}
		failures = append(failures, failure)
	}
	if err := expect(decoder, json.Delim(']'), json.Delim('}')); err != nil {
		return nil, unreadable("the request", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, unreadable("the request", errors.Join(err, fmt.Errorf("there is more after its end: %w", errShape)))
	}
	return failures, nil
}

// fullReads fills each buffer. json.Decoder scans a run of white space from its
// start after every read, which with small reads takes quadratic time.
type fullReads struct{ io.Reader }

func (r fullReads) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = r.Reader.Read(p[n:])
		n += more
	}
	return n, err
}

func expect(decoder *json.Decoder, tokens ...json.Token) error {
	for _, want := range tokens {
		got, err := decoder.Token()
		if err != nil {
			return err
		}
		if got != want {
			return fmt.Errorf("found %q where %q belongs: %w", fmt.Sprint(got), fmt.Sprint(want), errShape)
		}
	}
	return nil
}

// bounded is a message's keys or properties. It refuses too many of them before they take up memory.
type bounded[T any] struct{ value T }

func (b *bounded[T]) UnmarshalJSON(data []byte) error {
	// Each comma stands for at least one byte as checkSize counts them.
	if bytes.Count(data, []byte(",")) > wire.MaxHeaderBytes {
		return problem(http.StatusRequestEntityTooLarge, "the keys and properties are over the limit of %d bytes",
			wire.MaxHeaderBytes)
	}
	return json.Unmarshal(data, &b.value)
}

func readFailure(decoder *json.Decoder) (intake.Failure, error) {
	var in struct {
		wire.IntakeMessage
		Keys       bounded[[]string]          `json:"keys"`
		Properties bounded[map[string]string] `json:"properties"`
	}
	if err := decoder.Decode(&in); err != nil {
		return intake.Failure{}, err
	}
	m := reprise.Message{ID: in.ID, Topic: in.Topic, Tag: in.Tag, Keys: in.Keys.value, Properties: in.Properties.value,
		Body: in.BodyBase64}
	switch {
	case in.ID == "":
		return intake.Failure{}, errors.New(`it has no "id", which is what tells a message sent twice from two that are alike`)
	case in.Body != "" && len(in.BodyBase64) > 0:
		return intake.Failure{}, errors.New("give body or body_base64, not both")
	case in.Body != "":
		m.Body = []byte(in.Body)
	}
	return intake.Failure{Message: m, Error: in.Error}, checkSize(&m, wire.MaxBodyBytes)
}

// unreadable says in the request's own terms what is wrong with a part of it.
func unreadable(part string, err error) error {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return err
	}
	status, detail := http.StatusUnprocessableEntity, strings.TrimPrefix(err.Error(), "json: ")
	if known, ok := errors.AsType[*wire.Problem](err); ok {
		status = known.Status
	} else if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		detail = "body_base64 is not padded, standard base64: " + detail
	} else if _, ok := errors.AsType[*json.SyntaxError](err); ok {
		status, detail = http.StatusBadRequest, "it is not JSON: "+detail
	} else if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		detail = fmt.Sprintf("%s holds a JSON %s; a message is an object of strings, with keys a list of strings and properties an object of strings",
			cmp.Or(strings.TrimPrefix(mismatch.Field, "IntakeMessage."), "it"), mismatch.Value)
	}
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		status, detail = http.StatusBadRequest, errNotUTF8.Error()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		status, detail = http.StatusBadRequest, "it ends early: "+errShape.Error()
	case errors.Is(err, os.ErrDeadlineExceeded):
		status, detail = http.StatusRequestTimeout, "it took too long to arrive"
	}
	return problem(status, "nothing was stored, because of %s: %s", part, detail)
}
