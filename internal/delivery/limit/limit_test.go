package limit_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/delivery/limit"
)

const (
	ceiling = 512
	timeout = 10 * time.Second
	tick    = 200 * time.Millisecond
)

// server says how long a call takes that begins at a time since the start, beside busy others that it has taken.
// A negative time is a refusal.
type server func(at time.Duration, busy int) time.Duration

const refuse = -time.Millisecond

type call struct {
	began, ends time.Duration
	refused     bool
}

// score is what came of a run. highest is the most calls that were under way together.
type score struct {
	answered, refused, timedOut, highest int
	took                                 time.Duration
}

func (s score) rate() float64 { return float64(s.answered) / s.took.Seconds() }

// simulate keeps as many calls under way as l allows, until the server has answered the given number.
func simulate(l *limit.Limit, answers int, serve server) (s score) {
	var (
		zero     = time.Unix(1e9, 0)
		running  []call
		accepted int
		nextTick = tick
	)
	for s.answered < answers {
		for len(running) < l.Value() {
			takes := serve(s.took, accepted)
			c := call{s.took, s.took + min(takes.Abs(), timeout), takes < 0}
			if !c.refused {
				accepted++
			}
			place, _ := slices.BinarySearchFunc(running, c.ends+1, func(c call, t time.Duration) int { return int(c.ends - t) })
			running = slices.Insert(running, place, c)
			l.Began(zero.Add(s.took), len(running))
		}
		s.highest = max(s.highest, len(running))
		if nextTick < running[0].ends {
			s.took, nextTick = nextTick, nextTick+tick
			l.Tick(zero.Add(s.took), len(running))
			continue
		}
		c := running[0]
		running, s.took = running[1:], c.ends
		switch began, now := zero.Add(c.began), zero.Add(c.ends); {
		case c.refused:
			s.refused++
			l.Throttled(began, now, len(running), 0)
			continue
		case c.ends-c.began == timeout:
			s.timedOut++
			l.TimedOut(began, now)
		default:
			s.answered++
			l.Answered(began, now)
		}
		accepted--
	}
	return s
}

// varying draws times around a median, of which one in twenty is over 1.6 times as long.
func varying(seed uint64) func(median time.Duration) time.Duration {
	random := rand.New(rand.NewPCG(seed, 0))
	return func(median time.Duration) time.Duration {
		return time.Duration(float64(median) * math.Exp(0.3*random.NormFloat64()))
	}
}

// queue serves calls in turn with the given number of workers, which also finish the calls that have timed out.
func queue(workers int, work func(at time.Duration) time.Duration) server {
	freeAt := make([]time.Duration, workers)
	return func(at time.Duration, _ int) time.Duration {
		slices.Sort(freeAt)
		freeAt[0] = max(freeAt[0], at) + work(at)
		return freeAt[0] - at
	}
}

func eachSeed(t *testing.T, test func(t *testing.T, around func(time.Duration) time.Duration)) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, varying(seed)) })
	}
}

func TestATargetThatRefusesPastItsCapacityGetsMostOfItAndFewRefusals(t *testing.T) {
	eachSeed(t, func(t *testing.T, around func(time.Duration) time.Duration) {
		for _, capacity := range []int{3, 20, 100} {
			s := simulate(limit.New(ceiling, timeout), 75*capacity, func(_ time.Duration, busy int) time.Duration {
				if busy >= capacity {
					return refuse
				}
				return around(50 * time.Millisecond)
			})
			require.Greater(t, s.rate(), 0.8*float64(capacity)*19, "capacity %d: %+v", capacity, s)
			require.Less(t, s.refused, s.answered/10, "capacity %d", capacity)
		}
	})
}

func TestATargetThatTakesAnyLoadGetsItUpToTheCeiling(t *testing.T) {
	eachSeed(t, func(t *testing.T, around func(time.Duration) time.Duration) {
		serve := func(time.Duration, int) time.Duration { return around(200 * time.Millisecond) }
		s := simulate(limit.New(ceiling, timeout), 20_000, serve)
		require.Greater(t, s.rate(), 1500.0, "%+v", s)
		require.Equal(t, ceiling, s.highest)
		require.Equal(t, 3, simulate(limit.New(3, timeout), 100, serve).highest)
	})
}

func TestATargetThatQueuesIsKeptBusyAndOutOfItsTimeout(t *testing.T) {
	eachSeed(t, func(t *testing.T, around func(time.Duration) time.Duration) {
		for workers, work := range map[int]time.Duration{1: 500 * time.Millisecond, 4: time.Second, 8: 20 * time.Millisecond} {
			s := simulate(limit.New(ceiling, timeout), 3000, queue(workers, func(time.Duration) time.Duration { return around(work) }))
			require.Zero(t, s.timedOut, "%d workers: %+v", workers, s)
			require.Less(t, s.highest, 200, "%d workers", workers)
			require.Greater(t, s.rate(), 0.8*float64(workers)/work.Seconds(), "%d workers", workers)
		}
	})
}

func TestTheLimitFollowsATargetThatSlowsDown(t *testing.T) {
	eachSeed(t, func(t *testing.T, around func(time.Duration) time.Duration) {
		slowsTo := func(later time.Duration) func(time.Duration) time.Duration {
			return func(at time.Duration) time.Duration {
				if at < time.Second {
					return around(50 * time.Millisecond)
				}
				return around(later)
			}
		}
		withoutAQueue, l := slowsTo(time.Second), limit.New(ceiling, timeout)
		simulate(l, 60_000, func(at time.Duration, _ int) time.Duration { return withoutAQueue(at) })
		require.Equal(t, ceiling, l.Value())

		l = limit.New(ceiling, timeout)
		s := simulate(l, 3000, queue(8, slowsTo(time.Second)))
		require.Less(t, l.Value(), limit.Ordinary)
		require.Less(t, s.timedOut, s.answered/10)
	})
}

func TestCallsThatHangLetOthersInBesideThem(t *testing.T) {
	hanging := 20
	s := simulate(limit.New(ceiling, timeout), 1, func(time.Duration, int) time.Duration {
		if hanging--; hanging >= 0 {
			return timeout
		}
		return time.Millisecond
	})
	require.Less(t, s.took, timeout/2)
}

func TestAHighLimitIsForgottenWhileNothingIsSent(t *testing.T) {
	l := limit.New(ceiling, timeout)
	s := simulate(l, 5000, func(time.Duration, int) time.Duration { return time.Second })
	require.Equal(t, ceiling, l.Value())
	l.Tick(time.Unix(1e9, 0).Add(s.took+2*time.Minute), 0)
	require.Equal(t, limit.New(ceiling, timeout).Value(), l.Value())
}
