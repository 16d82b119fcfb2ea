package main

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var start = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// honest is what the records say of an order after a number of attempts, a minute apart.
func honest(o order, attempts int, state string) *story {
	s := &story{order: o, marked: attempts > o.Fails}
	stored := row{Body: o.body(), State: state}
	for n := 1; n <= attempts; n++ {
		s.calls = append(s.calls, call{o.ID, n, "key", start.Add(time.Duration(n) * time.Minute)})
		a := attempt{n, "failed", "HTTP 500: " + declined}
		if n > o.Fails {
			a = attempt{n, "succeeded", ""}
		}
		stored.Attempts = append(stored.Attempts, a)
	}
	if o.Fails > 0 {
		s.rows = []row{stored}
	}
	if s.marked && o.Route != httpRoute {
		s.effects = 1
	}
	return s
}

// sample is evidence of a faultless run, with one order of each kind.
type sample struct {
	evidence
	plain, retried, parked, redriven, discarded, sleeper *story
	follower, blocked, confirmed                         *story
}

func newSample() *sample {
	s := &sample{
		plain:     honest(order{ID: "plain", Route: httpRoute}, 1, ""),
		retried:   honest(order{ID: "retried", Route: txRoute, Fails: 2}, 3, ""),
		parked:    honest(order{ID: "parked", Route: txRoute, Fails: 6}, 4, "parked"),
		redriven:  honest(order{ID: "redriven", Route: httpRoute, Fails: 4}, 5, "resolved"),
		discarded: honest(order{ID: "discarded", Route: httpRoute, Fails: 1, Permanent: true}, 1, "discarded"),
		sleeper:   honest(order{ID: "sleeper", Route: httpRoute, Fails: 1, Sleeps: true}, 2, ""),
	}
	s.follower = honest(order{ID: "follower", Route: orderedRoute}, 1, "")
	s.follower.earlier, s.retried.effectAt = []*story{s.retried}, start
	s.blocked = &story{order: order{ID: "blocked", Route: orderedRoute}, earlier: []*story{s.parked}}
	s.blocked.rows = []row{{Body: s.blocked.body(), State: "blocked"}}
	s.confirmed = honest(order{ID: "confirmed", Route: javaRoute, Fails: 1}, 2, "resolved")
	s.redriven.asked.redrives, s.discarded.asked.discards = 1, 1
	s.evidence = evidence{
		cases:      []*story{s.plain, s.retried, s.parked, s.redriven, s.discarded, s.sleeper, s.follower, s.blocked},
		handedBack: []*story{s.confirmed},
		owners:     []owner{{"webhooks:sleeper", 1, true}}, wokenAt: start.Add(90 * time.Second),
	}
	return s
}

func TestCheckerNamesEachBrokenPromise(t *testing.T) {
	require.Empty(t, newSample().check())
	for name, c := range map[string]struct {
		promise string
		spoil   func(*sample)
	}{
		"never delivered":          {nothingLost, func(s *sample) { s.plain.calls, s.plain.marked = nil, false }},
		"dead letter gone":         {nothingLost, func(s *sample) { s.discarded.rows = nil }},
		"done without a success":   {nothingLost, func(s *sample) { s.discarded.rows[0].State, s.discarded.marked = "resolved", true }},
		"left in the ledger":       {nothingLost, func(s *sample) { s.discarded.rows[0].Waiting = true }},
		"left redriving":           {nothingLost, func(s *sample) { s.discarded.rows[0].State = "redriving" }},
		"two dead letters":         {storedOnce, func(s *sample) { s.parked.rows = append(s.parked.rows, s.parked.rows...) }},
		"another body":             {storedOnce, func(s *sample) { s.parked.rows[0].Body[3]++ }},
		"another key":              {storedOnce, func(s *sample) { s.retried.calls[1].Key = "other" }},
		"effect twice":             {effectOnce, func(s *sample) { s.retried.effects = 2 }},
		"effect missing":           {effectOnce, func(s *sample) { s.follower.effects = 0 }},
		"effect of a failure":      {effectOnce, func(s *sample) { s.parked.effects = 1 }},
		"step cut short":           {neverEarly, func(s *sample) { s.retried.calls[2].At = s.retried.calls[1].At.Add(schedule[1] - time.Millisecond) }},
		"long wait cut short":      {neverEarly, func(s *sample) { s.wokenAt = start.Add(time.Hour) }},
		"redriven unasked":         {withinLimit, func(s *sample) { s.redriven.asked.redrives = 0 }},
		"attempt after a success":  {withinLimit, func(s *sample) { s.plain.calls = append(s.plain.calls, call{"plain", 2, "key", start.Add(time.Hour)}) }},
		"own trouble as a failure": {noRetrySpent, func(s *sample) { s.parked.rows[0].Attempts[1].Error = "connection reset" }},
		"blamed too often":         {noRetrySpent, func(s *sample) { s.parked.rows[0].Attempts[1] = attempt{2, "unknown", "stopped at least three times"} }},
		"attempt never made":       {noRetrySpent, func(s *sample) { s.parked.calls = s.parked.calls[:3] }},
		"attempt not recorded":     {noRetrySpent, func(s *sample) { s.retried.rows[0].Attempts = s.retried.rows[0].Attempts[1:] }},
		"parked too soon":          {noRetrySpent, func(s *sample) { *s.parked = *honest(s.parked.order, 3, "parked") }},
		"discarded unasked":        {onlyAsAsked, func(s *sample) { s.discarded.asked.discards = 0 }},
		"overtaken":                {inOrder, func(s *sample) { s.retried.effectAt = start.Add(time.Hour) }},
		"a dead letter passed":     {inOrder, func(s *sample) { s.follower.earlier = []*story{s.parked} }},
		"blocked by nothing":       {nothingLost, func(s *sample) { s.blocked.earlier = nil }},
		"resolved unhandled": {proven, func(s *sample) {
			s.confirmed.calls, s.confirmed.rows = s.confirmed.calls[:1], append(s.confirmed.rows, row{State: "parked"})
		}},
		"hand-back gone":    {nothingLost, func(s *sample) { s.confirmed.calls, s.confirmed.rows = s.confirmed.calls[:1], nil }},
		"owner not running": {alwaysOwned, func(s *sample) { s.owners[0].running = false }},
		"stuck":             {recovers, func(s *sample) { s.unsettled = errors.New("3 messages are due") }},
		"crash":             {recovers, func(s *sample) { s.crashed = []string{"worker1"} }},
	} {
		s := newSample()
		c.spoil(s)
		violations := s.check()
		require.Len(t, violations, 1, name)
		require.Equal(t, c.promise, violations[0].promise, name)
	}
}

func TestHTTPRepeatsAreCountedButBreakNoPromise(t *testing.T) {
	s := newSample()
	s.plain.calls = append(s.plain.calls, s.plain.calls[0])
	s.redriven.calls = append(s.redriven.calls, s.redriven.calls[1])
	s.retried.calls = append(s.retried.calls, s.retried.calls[2])

	calls, orders := s.repeats()
	require.Equal(t, []int{2, 1}, []int{calls, orders})
	require.Empty(t, s.check())
}
