package redrive_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

func TestARuleKeepsItsRateAndItsLimitOfRounds(t *testing.T) {
	f := prepare(t, route.Spec{})
	const timeout = "the bank timed out"
	f.park("passing", 60, timeout, route.Exhausted)
	f.park("lasting", 5, timeout, route.Exhausted)
	f.park("other", 5, "no such account", route.Exhausted)
	f.park("unsure", 5, timeout, route.OutcomeUnknown)
	f.answerWith(func(id string) error {
		if strings.HasPrefix(id, "lasting") {
			return errors.New(timeout)
		}
		return nil
	})
	rule := redrive.Rule{Route: "orders", Cause: timeout, Delay: time.Second, Rate: 20, MaxRounds: 2}
	require.NoError(t, rule.Validate())
	f.run(rule)
	replica := enginetest.Open(t, f.Options).Jobs
	f.Go(func(ctx context.Context) error { replica.Run(ctx, []redrive.Rule{rule}); return nil })

	enginetest.Await(f.Engine, 5, `select count(*) from seen.dead_letters where state = 'parked' and redrives = 2
		and parked_at < now() - interval '3 seconds'`)
	want := map[string]int{}
	for _, id := range numbered("passing", 0, 60) {
		want[id] = 1
	}
	for _, id := range numbered("lasting", 0, 5) {
		want[id] = 2
	}
	require.Equal(t, want, f.timesSeen())
	require.LessOrEqual(t, f.busiestSecond(), 40)

	runs, err := f.Store.Jobs(t.Context(), "", view.Page{Limit: 100})
	require.NoError(t, err)
	var failed, resolved int64
	for _, run := range runs.Items {
		require.Equal(t, []string{`rule orders cause="the bank timed out"`, view.JobFinished}, []string{run.Actor, run.State})
		failed, resolved = failed+run.Counts.Failed, resolved+run.Counts.Resolved
	}
	require.Equal(t, []int64{10, 60}, []int64{failed, resolved})
	require.Equal(t, len(runs.Items), f.count("audit where action = 'start_job' and actor like 'rule orders%'"))
}

func TestARuleTriesAgainAfterItsCanaryFailedButNotWhilePaused(t *testing.T) {
	f := prepare(t, route.Spec{})
	f.park("m", 1000, "Timeout", route.Exhausted)
	f.answerWith(func(string) error { return errDeclined })
	f.run(redrive.Rule{Route: "orders", Error: "timeout", Delay: time.Second, Rate: 20})
	require.EqualValues(t, 12, f.settled(1, view.JobCancelled).Counts.Failed)

	f.answerWith(func(string) error { return nil })
	enginetest.Await(f.Engine, true, `select exists (select from reprise.jobs where state = 'running')`)
	latest := enginetest.Value[int64](f.Engine, `select max(id) from reprise.jobs`)
	f.steer(latest, redrive.Pause)
	enginetest.Await(f.Engine, true, `select changed_at < now() - interval '3 seconds' from reprise.jobs where id = $1`, latest)
	require.EqualValues(t, latest, f.count("jobs"))
}

func TestARuleThatCannotWorkIsRefused(t *testing.T) {
	for want, rule := range map[string]redrive.Rule{
		"say what to redrive": {},
		"delay":               {Error: "x", Delay: time.Millisecond},
		"rate":                {Error: "x", Rate: -1},
		"max_rounds":          {Error: "x", MaxRounds: -1},
	} {
		require.ErrorContains(t, rule.Validate(), want)
	}
}
