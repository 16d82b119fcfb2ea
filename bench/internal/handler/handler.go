// Package handler is the HTTP function that every contender calls, and the
// checker of what it was given.
package handler

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/reprise-mq/reprise/bench/internal/corpus"
	"github.com/reprise-mq/reprise/internal/wire"
)

// IDHeader carries a message's ID.
const IDHeader = "Ce-Id"

// rounding allows for servers that keep times to the millisecond.
const rounding = 2 * time.Millisecond

// Behaviour is how the handler answers each message, and what it expects.
type Behaviour struct {
	// Failures is how many calls get a 500 before one gets a 200.
	Failures int
	// FailingEvery, unless 0, leaves those failures to one message in so many.
	FailingEvery int
	// Keys, if set, has each message's order key. None may be called before the last with its key has succeeded.
	Keys []int
	// Step is the least time from a failure to the next call.
	Step time.Duration
	// Delay is how long each call takes, unless the server stops first.
	Delay time.Duration
}

type record struct {
	checksum        uint32
	calls, failures int
	// previous is the last message with the same order key, if there is one.
	previous *record
	failedAt time.Time
}

// Handler answers for a fixed run of consecutive messages.
type Handler struct {
	behaviour Behaviour
	first     int
	done      chan struct{}

	mu        sync.Mutex
	records   []record
	succeeded int
	firstCall time.Time
	lateness  []time.Duration
	fault     error
}

// New expects the given messages, which are from one Corpus and in order.
func New(messages []wire.IntakeMessage, behaviour Behaviour) *Handler {
	h := &Handler{behaviour: behaviour, done: make(chan struct{}), records: make([]record, len(messages))}
	h.first, _ = corpus.Number(messages[0].ID)
	lastWithKey := map[int]*record{}
	for i, m := range messages {
		r := &h.records[i]
		r.checksum = crc32.ChecksumIEEE([]byte(m.Body))
		if i%max(behaviour.FailingEvery, 1) == 0 {
			r.failures = behaviour.Failures
		}
		if behaviour.Keys != nil {
			r.previous, lastWithKey[behaviour.Keys[i]] = lastWithKey[behaviour.Keys[i]], r
		}
	}
	return h
}

// Serve answers one call. It is written for fasthttp so that its own CPU time masks little of the contenders'.
func (h *Handler) Serve(c *fasthttp.RequestCtx) {
	arrived := time.Now()
	if h.behaviour.Delay > 0 {
		select {
		case <-time.After(h.behaviour.Delay):
		case <-c.Done():
			c.SetStatusCode(fasthttp.StatusServiceUnavailable)
			return
		}
	}
	if id := string(c.Request.Header.Peek(IDHeader)); !h.call(id, crc32.ChecksumIEEE(c.PostBody()), arrived) {
		c.Error("lock wait timeout exceeded on message "+id, fasthttp.StatusInternalServerError)
	}
}

// call records one delivery and reports whether it succeeds.
func (h *Handler) call(id string, checksum uint32, arrived time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	number, ok := corpus.Number(id)
	if !ok || number < h.first || number >= h.first+len(h.records) {
		h.fault = fmt.Errorf("message %q was delivered but never sent", id)
		return true
	}
	if h.firstCall.IsZero() {
		h.firstCall = arrived
	}
	m := &h.records[number-h.first]
	if checksum != m.checksum {
		h.fault = fmt.Errorf("message %d arrived with another body", number)
	}
	if m.previous != nil && m.previous.calls <= m.previous.failures {
		h.fault = fmt.Errorf("message %d overtook an earlier one with its key", number)
	}
	if m.calls++; m.calls-1 > m.failures {
		return true
	}
	if !m.failedAt.IsZero() {
		late := arrived.Sub(m.failedAt) - h.behaviour.Step
		if h.lateness = append(h.lateness, late); late < -rounding {
			h.fault = fmt.Errorf("message %d was retried %s early", number, -late)
		}
	}
	if m.calls <= m.failures {
		m.failedAt = time.Now()
		return false
	}
	if h.succeeded++; h.succeeded == len(h.records) {
		close(h.done)
	}
	return true
}

// FailedElsewhere starts the wait of the i-th message, so that its first call counts as a retry.
func (h *Handler) FailedElsewhere(i int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.records[i].failedAt = time.Now()
}

// Done is closed when every message has had its success.
func (h *Handler) Done() <-chan struct{} { return h.done }

// Succeeded counts the messages that have had their success.
func (h *Handler) Succeeded() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.succeeded
}

// FirstCall is when the first delivery arrived.
func (h *Handler) FirstCall() time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.firstCall
}

// Lateness is how long after it was due each retry arrived.
func (h *Handler) Lateness() []time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.lateness)
}

// Check fails unless each of the first sent messages had its failures and one
// success, with its own body and never early, and nothing else was delivered.
func (h *Handler) Check(sent int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var example string
	wrong := 0
	for i, m := range h.records {
		want := 0
		if i < sent {
			want = m.failures + 1
		}
		if m.calls != want {
			wrong++
			example = fmt.Sprintf("message %d had %d, not %d", h.first+i, m.calls, want)
		}
	}
	if wrong > 0 {
		return errors.Join(h.fault, fmt.Errorf("%d of %d messages had the wrong number of deliveries: %s", wrong, sent, example))
	}
	return h.fault
}
