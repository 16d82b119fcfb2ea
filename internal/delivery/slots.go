package delivery

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reprise-mq/reprise/internal/delivery/limit"
	"github.com/reprise-mq/reprise/internal/route"
)

// slots bounds a route's calls under way, and lets callers in by turns.
type slots struct {
	mu      sync.Mutex
	ceiling int
	// adaptive is nil for a route whose bound is always its ceiling.
	adaptive *limit.Limit
	busy     int
	// waiting has a channel for each caller in line, which is closed when it has its slot.
	waiting []chan struct{}
}

func newSlots(spec route.Spec) *slots {
	s := &slots{ceiling: spec.Concurrency}
	if spec.Adaptive {
		s.adaptive = limit.New(spec.Concurrency, spec.Timeout)
	}
	return s
}

func (s *slots) size() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sizeLocked()
}

func (s *slots) taken() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busy
}

func (s *slots) sizeLocked() int {
	if s.adaptive == nil {
		return s.ceiling
	}
	return s.adaptive.Value()
}

// take waits for a slot, and reports false if ctx ended first.
func (s *slots) take(ctx context.Context) bool {
	s.mu.Lock()
	if len(s.waiting) == 0 && s.busy < s.sizeLocked() {
		s.occupy()
		s.mu.Unlock()
		return true
	}
	turn := make(chan struct{})
	s.waiting = append(s.waiting, turn)
	s.mu.Unlock()

	select {
	case <-turn:
		return true
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if place := slices.Index(s.waiting, turn); place >= 0 {
		s.waiting = slices.Delete(s.waiting, place, place+1)
	} else {
		s.busy--
		s.admit()
	}
	return false
}

func (s *slots) free() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy--
	s.admit()
}

// adapt calls change, with the number of calls under way, if the route has a limit that adapts.
func (s *slots) adapt(change func(l *limit.Limit, busy int)) {
	if s.adaptive == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	change(s.adaptive, s.busy)
	s.admit()
}

func (s *slots) admit() {
	for len(s.waiting) > 0 && s.busy < s.sizeLocked() {
		s.occupy()
		close(s.waiting[0])
		s.waiting = slices.Delete(s.waiting, 0, 1)
	}
}

func (s *slots) occupy() {
	s.busy++
	if s.adaptive != nil {
		s.adaptive.Began(time.Now(), s.busy)
	}
}
