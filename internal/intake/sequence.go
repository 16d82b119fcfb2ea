package intake

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/periodic"
)

// troubleBackoff paces a line whose message cannot be settled, as while Postgres is down.
var troubleBackoff = periodic.Backoff{First: 50 * time.Millisecond, Longest: time.Second}

// Sequence makes the first deliveries of one queue's messages. Those that share an order key go
// one at a time, in the order in which they were added, and all others go at once.
//
// A message has its turn once the one before it is settled in Postgres: done, or stored. So two processes
// that read the same queue, as they do for a moment in a rebalance, cannot overtake each other either.
type Sequence struct {
	ctx      context.Context
	in       *Intake
	route    *delivery.Route
	warnings rate.Sometimes

	mu sync.Mutex
	// lines has the turns that are not settled. A goroutine serves each line for as long as it is here.
	lines map[string][]*turn
}

// turn is a message in a line.
type turn struct {
	Arrival
	orderKey string
	// ended is closed once the message is settled, or err is set.
	ended chan struct{}
	err   error
}

// NewSequence returns a Sequence that begins no delivery after ctx has ended. Those under way finish and are recorded.
func (in *Intake) NewSequence(ctx context.Context, r *delivery.Route) *Sequence {
	return &Sequence{ctx: ctx, in: in, route: r, lines: map[string][]*turn{}, warnings: rate.Sometimes{Interval: 30 * time.Second}}
}

// Add does not block. settle returns nil once each of the messages is done, is a duplicate, or has
// been committed to the ledger. After an error it may be called again.
func (s *Sequence) Add(arrivals []Arrival) (settle func() error) {
	var (
		turns []*turn
		free  []Arrival
	)
	// With one call at a time, users expect the queue's order, and lose no speed by it.
	oneLine := s.route.Concurrency == 1
	for _, a := range arrivals {
		key := s.in.orderKeyOf(s.route, &a)
		if key == "" && !oneLine {
			free = append(free, a)
			continue
		}
		t := &turn{Arrival: a, orderKey: key, ended: make(chan struct{})}
		if oneLine {
			key = ""
		}
		s.join(key, t)
		turns = append(turns, t)
	}
	return func() error {
		err := s.in.deliverFree(s.ctx, s.route, free)
		if err == nil {
			free = nil
		}
		for _, t := range turns {
			if <-t.ended; t.err != nil {
				err = t.err
			}
		}
		return err
	}
}

func (s *Sequence) join(line string, t *turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.lines[line]) == 0 {
		go s.serve(line, t)
	}
	s.lines[line] = append(s.lines[line], t)
}

// serve settles a line's messages from its first until there are no more.
func (s *Sequence) serve(line string, first *turn) {
	for first != nil {
		settled := 1
		err := troubleBackoff.Retry(s.ctx, func() (err error) {
			if settled, err = s.settle(line, first); err != nil && s.ctx.Err() == nil {
				s.warnings.Do(func() { slog.Warn("ordered messages are waiting for Postgres", "route", s.route.Name, "error", err) })
			}
			return err
		})
		first = s.end(line, settled, err)
	}
}

// settle delivers a line's first message. If an earlier message with its key is stored and unfinished, it stores the
// first instead, with all that have lined up behind it. It returns how many turns that was.
func (s *Sequence) settle(line string, first *turn) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 1, err
	}
	blocked, err := s.in.deliverInTurn(s.ctx, s.route, first.candidate(s.route))
	if !blocked {
		return 1, err
	}
	s.mu.Lock()
	run := s.lines[line]
	s.mu.Unlock()
	if other := slices.IndexFunc(run, func(t *turn) bool { return t.orderKey != first.orderKey }); other >= 0 {
		run = run[:other]
	}
	candidates := make([]*candidate, len(run))
	for i, t := range run {
		candidates[i] = t.candidate(s.route)
	}
	return len(run), s.in.storeUndelivered(s.ctx, s.route, candidates, blockedCause)
}

func (t *turn) candidate(r *delivery.Route) *candidate { return newCandidate(r, t.Arrival, t.orderKey) }

// end takes turns off the front of a line, and returns the one that is first now.
func (s *Sequence) end(line string, count int, err error) *turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	turns := s.lines[line]
	for i, t := range turns[:count] {
		t.err, turns[i] = err, nil
		close(t.ended)
	}
	if len(turns) == count {
		delete(s.lines, line)
		return nil
	}
	s.lines[line] = turns[count:]
	return turns[count]
}
