package delivery

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	simulatedRetries = 3
	simulatedWait    = 10 * time.Second
)

type simulatedMessage struct {
	miss
	// poison, if set, is how the message misses a target that is well.
	poison             *missKind
	arrived, due, done time.Time
	spent              int
}

func (m *simulatedMessage) parked() bool { return m.spent > simulatedRetries }

// simulation is one route in simulated time, in steps of a second. Its target misses everything while trouble is set.
type simulation struct {
	*evidence
	now      time.Time
	breaker  store.BreakerState
	trouble  *missKind
	messages []*simulatedMessage
	openings int
}

func newSimulation() *simulation {
	return &simulation{evidence: newEvidence(route.Spec{}.WithDefaults().Breaker), now: time.Unix(1e9, 0), breaker: store.BreakerClosed}
}

func (s *simulation) send(count int, poison *missKind) []*simulatedMessage {
	for range count {
		s.messages = append(s.messages,
			&simulatedMessage{miss: miss{message: fmt.Sprint(len(s.messages))}, poison: poison, arrived: s.now, due: s.now})
	}
	return s.messages[len(s.messages)-count:]
}

func (s *simulation) run(length time.Duration) {
	for end := s.now.Add(length); s.now.Before(end); s.now = s.now.Add(time.Second) {
		due := slices.DeleteFunc(slices.Clone(s.messages), func(m *simulatedMessage) bool {
			return !m.done.IsZero() || m.parked() || m.due.After(s.now)
		})
		if s.breaker == store.BreakerOpen && len(due) > 0 {
			s.attempt(s.probeOf(due))
			continue
		}
		for _, m := range due {
			if s.breaker != store.BreakerOpen {
				s.attempt(m)
			}
		}
	}
}

func (s *simulation) probeOf(due []*simulatedMessage) *simulatedMessage {
	members := make([]store.Due, len(due))
	for i, m := range due {
		members[i] = store.Due{RowVersion: store.RowVersion{ID: int64(i)}, Missed: !m.since.IsZero(), Attempts: int32(m.due.Unix())}
	}
	return due[NextProbe(members).ID]
}

func (s *simulation) attempt(m *simulatedMessage) {
	s.now = s.now.Add(time.Microsecond)
	kind := s.trouble
	if kind == nil {
		kind = m.poison
	}
	if kind == nil {
		m.done, s.breaker = s.now, store.BreakerClosed
		s.answered(s.now)
		return
	}
	m.kind = *kind
	if s.showsOutage(s.now, m.miss) && s.breaker == store.BreakerClosed {
		s.breaker = store.BreakerOpen
		s.openings++
	}
	excused, pause := s.excuses(s.now, m.miss, s.breaker)
	if !excused {
		m.spent, pause = m.spent+1, simulatedWait
	}
	if m.due = s.now.Add(pause); m.since.IsZero() {
		m.since = s.now
	}
}

func TestBadMessagesOnAQuietRouteHoldNoOtherAndThenPark(t *testing.T) {
	for _, kind := range []missKind{unanswered, unauthorized} {
		s := newSimulation()
		bad := s.send(25, &kind)
		s.run(10 * time.Minute)
		require.Equal(t, store.BreakerOpen, s.breaker, "nothing yet tells them from an outage")

		healthy := s.send(1, nil)[0]
		s.run(2 * time.Minute)
		require.WithinDuration(t, healthy.arrived, healthy.done, time.Second)
		require.False(t, slices.ContainsFunc(bad, func(m *simulatedMessage) bool { return !m.parked() }))
		require.Equal(t, 1, s.openings)
	}
}

func TestALoneMessageParksUnlessTheTroubleIsPlainlyTheTargets(t *testing.T) {
	for kind, parks := range map[missKind]bool{unanswered: true, unauthorized: false, down: false, throttled: false} {
		s := newSimulation()
		lone := s.send(1, &kind)[0]
		s.run(time.Hour)
		require.Equal(t, parks, lone.parked(), "kind %d", kind)
		require.Equal(t, !parks, s.breaker == store.BreakerOpen, "a message that spends nothing must show as a hold")
	}
}

func TestAMessageThatIsThrottledWhileOthersPassIsExcusedOnlyUpToTheLongestHold(t *testing.T) {
	s := newSimulation()
	s.MaxHold = time.Hour
	throttledAlone := s.send(1, new(throttled))[0]
	s.send(1, nil)
	s.run(59 * time.Minute)
	require.Zero(t, throttledAlone.spent)
	s.run(5 * time.Minute)
	require.True(t, throttledAlone.parked())
	require.Zero(t, s.openings)
}

func TestMixesOfOutageThrottlingPoisonAndQuiet(t *testing.T) {
	for seed := range uint64(100) {
		random, s := rand.New(rand.NewPCG(seed, 0)), newSimulation()
		ambiguousOutages := 0
		for range 8 {
			// A spell of trouble, then one without, each quiet or busy.
			kind := missKind(random.IntN(4))
			if s.trouble = &kind; kind == unanswered {
				ambiguousOutages++
				s.send(s.Threshold, nil)
			}
			for range 2 {
				s.send(random.IntN(3)*random.IntN(12), new(unanswered))
				s.send(random.IntN(3)*random.IntN(12), nil)
				s.run(time.Duration(1+random.IntN(120)) * time.Second)
				s.trouble = nil
			}
			latecomer := s.send(1, nil)[0]
			s.run(2 * time.Second)
			require.False(t, latecomer.done.IsZero(), "seed %d: a new message waited behind bad ones", seed)
			s.run(2 * time.Minute)
		}
		// Poison that had yet to be tried can open the breaker, and each healthy message then ends that.
		for range 50 {
			s.send(1, nil)
			s.run(simulatedWait)
		}

		spentByHealthy := 0
		for _, m := range s.messages {
			require.Equal(t, m.poison != nil, m.parked(), "seed %d, message %s", seed, m.message)
			require.Equal(t, m.poison == nil, !m.done.IsZero(), "seed %d, message %s", seed, m.message)
			if m.poison == nil {
				spentByHealthy += m.spent
			}
		}
		require.LessOrEqual(t, spentByHealthy, ambiguousOutages*(s.Threshold-1), "seed %d", seed)
	}
}
