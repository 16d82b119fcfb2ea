package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"reflect"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"golang.org/x/sync/semaphore"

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
