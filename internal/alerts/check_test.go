package alerts

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/store"
)

// timeline runs checks in simulated time, and remembers conditions as the store does.
type timeline struct {
	t      *testing.T
	config Config
	now    time.Time
	route  store.RouteHealth
	causes []store.CauseCount
	known  map[store.ConditionKey]store.Condition
	unsent int
}

func newTimeline(t *testing.T, config Config) *timeline {
	config.Webhooks = []Webhook{{Name: "chat"}}
	return &timeline{t: t, config: config.withDefaults(), now: time.Unix(1e9, 0),
		route: store.RouteHealth{Name: "orders", Breaker: store.BreakerClosed}, known: map[store.ConditionKey]store.Condition{}}
}

// pass lets time go by, with the backlog growing by growth at each check, and returns the summaries of the alerts that are sent.
func (l *timeline) pass(length time.Duration, growth int64) (summaries []string) {
	for end := l.now.Add(length); l.now.Before(end); l.now = l.now.Add(l.config.Interval) {
		l.route.Waiting += growth
		survey := store.Survey{Now: l.now, Routes: []store.RouteHealth{l.route}, Causes: l.causes, Conditions: slices.Collect(maps.Values(l.known))}
		findings, err := judge(l.config, survey, func(c store.CauseCount) (string, error) { return "error " + c.CauseID, nil })
		require.NoError(l.t, err)
		for _, c := range findings.Keep {
			l.known[c.ConditionKey] = c
		}
		for _, key := range findings.Forget {
			delete(l.known, key)
		}
		for _, alert := range findings.Raise {
			if alert.Webhooks == nil {
				l.unsent++
			} else {
				summaries = append(summaries, alert.Summary)
			}
			for _, key := range alert.About {
				l.known[key] = store.Condition{ConditionKey: key, Alert: 1, Since: l.now}
			}
		}
	}
	return summaries
}

func TestAnOutageIsOneAlertHoweverItFlaps(t *testing.T) {
	l := newTimeline(t, Config{})
	l.route.Breaker, l.route.BreakerCause = store.BreakerOpen, "HTTP 503"
	require.Equal(t, []string{"Route orders is held, with 100 waiting, because its target is unreachable: HTTP 503"}, l.pass(6*time.Hour, 100))
	for _, state := range []store.BreakerState{store.BreakerClosed, store.BreakerOpen, store.BreakerExpired} {
		l.route.Breaker = state
		require.Empty(t, l.pass(5*time.Minute, -1))
	}
	require.Equal(t, 1, l.unsent, "its return is listed, and leaves the first alert cleared")
	l.route.Breaker = store.BreakerClosed
	require.Empty(t, l.pass(time.Hour, -100))
	l.route.Breaker = store.BreakerOpen
	require.Len(t, l.pass(time.Hour, 0), 1, "a later outage is news again")
}

func TestABacklogMustBeLargeAndGrowing(t *testing.T) {
	l := newTimeline(t, Config{})
	require.Empty(t, l.pass(time.Hour, 2))
	l.route.Waiting = 5000
	require.Empty(t, l.pass(time.Hour, -1))
	alerts := l.pass(2*time.Hour, 100)
	require.Len(t, alerts, 1)
	require.Regexp(t, `^Route orders has a growing backlog: from \d+ to \d+ waiting in 5m$`, alerts[0])
}

func TestNewCausesShareAlerts(t *testing.T) {
	l := newTimeline(t, Config{})
	add := func(n int) {
		for range n {
			l.causes = append(l.causes, store.CauseCount{Route: "orders", CauseID: fmt.Sprint(len(l.causes)), Count: 2})
		}
	}
	add(500)
	require.Equal(t, []string{"Route orders has 500 new causes: error 0 (2 parked); error 1 (2 parked); error 2 (2 parked); and 497 more"},
		l.pass(10*time.Second, 0))
	add(1)
	require.Empty(t, l.pass(50*time.Second, 0))
	require.Equal(t, []string{"Route orders has a new cause: error 500 (2 parked)"}, l.pass(time.Minute, 0))

	for away, alerts := range map[time.Duration]int{30 * time.Minute: 0, 2 * time.Hour: 1} {
		l.causes = nil
		require.Empty(t, l.pass(away, 0))
		add(1)
		require.Len(t, l.pass(time.Minute, 0), alerts, "back after %s", away)
	}
}

func TestEachKindCanBeTurnedOff(t *testing.T) {
	off := Config{NewCause: Switch{true}, Breaker: Switch{true}, Surge: Threshold{Disabled: true}, Backlog: Threshold{Disabled: true}}
	for alerts, config := range map[int]Config{4: {}, 0: off} {
		l := newTimeline(t, config)
		l.route.Breaker, l.route.Surge, l.causes = store.BreakerExpired, 100, []store.CauseCount{{Route: "orders", CauseID: "a", Count: 100}}
		require.Len(t, l.pass(time.Hour, 100), alerts)
	}
}
