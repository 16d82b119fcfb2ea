package pace_test

import (
	"cmp"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/redrive/pace"
	"github.com/reprise-mq/reprise/internal/store"
)

// run is a job in simulated time, whose messages are answered at the move after their release.
type run struct {
	pace.Job
	around   pace.Surroundings
	released []time.Time
}

func begin(total int64, options store.JobOptions) *run {
	r := &run{
		Job:    pace.Job{State: store.JobPreview, Options: options, Counts: store.JobCounts{Pending: total}},
		around: pace.Surroundings{Now: time.Unix(1e9, 0), Capacity: 64},
	}
	r.Begin()
	return r
}

// move makes one move, waits until the next, and returns how many it released.
func (r *run) move() int64 {
	n := r.Move(r.around)
	r.Counts.Pending -= n
	r.Counts.Running += n
	for range n {
		r.released = append(r.released, r.around.Now)
	}
	r.around.Now = r.around.Now.Add(r.Wait(r.around.Now))
	return n
}

// finish moves until the job is no longer active. fails says whether the nth message released fails.
func (r *run) finish(fails func(n int) bool) {
	for r.State.Active() {
		r.move()
		for ; r.Counts.Running > 0; r.Counts.Running-- {
			if fails(len(r.released) - int(r.Counts.Running)) {
				r.Counts.Failed++
			} else {
				r.Counts.Resolved++
			}
		}
	}
}

func never(int) bool  { return false }
func always(int) bool { return true }

func TestTenBadMessagesInAHundredNeverStopAJob(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for reach := 10; reach <= 100; reach++ {
		for range 20 {
			bad := map[int]bool{}
			for _, n := range random.Perm(reach)[:10] {
				bad[n] = true
			}
			r := begin(100, pace.Defaults())
			r.finish(func(n int) bool { return bad[n] })
			require.Equal(t, store.JobCounts{Resolved: 90, Failed: 10}, r.Counts, "bad: %v", bad)
		}
	}
}

func TestAFailedCanaryCostsItsSizeAndAResumeSendsAnother(t *testing.T) {
	r := begin(10_000, pace.Defaults())
	r.finish(always)
	require.Equal(t, store.JobStopped, r.State)
	require.Equal(t, "the canary failed: 12 of 12 messages failed again", r.Detail)
	r.Begin()
	r.finish(always)
	require.Equal(t, store.JobCounts{Pending: 9976, Failed: 24}, r.Counts)
	r.Begin()
	r.finish(never)
	require.Equal(t, store.JobFinished, r.State)
}

func TestAJobStopsWhenFailuresClimbAfterALongGoodRun(t *testing.T) {
	broken := func(n int) bool { return n >= 50_000 }
	r := begin(100_000, pace.Defaults())
	r.finish(broken)
	require.Equal(t, store.JobStopped, r.State)
	require.Contains(t, r.Detail, "failures climbed")
	require.LessOrEqual(t, r.Counts.Failed, int64(2*pace.MaxBatch))

	r = begin(100_000, store.JobOptions{StopRatio: 1})
	r.finish(broken)
	require.Equal(t, store.JobCounts{Resolved: 50_000, Failed: 50_000}, r.Counts)
}

func TestARateHoldsInEverySecondAndOverall(t *testing.T) {
	for _, rate := range []float64{0.05, 1, 7, 100, 3000} {
		options := pace.Defaults()
		options.Rate = rate
		total := int64(max(60*rate, 50))
		r := begin(total, options)
		r.finish(never)
		most := int(1.35*rate) + 1
		for i, at := range r.released[most:] {
			require.GreaterOrEqual(t, at.Sub(r.released[i]), time.Second, "rate %v, message %d", rate, i)
		}
		require.InEpsilon(t, float64(total)/rate, r.released[total-1].Sub(r.released[0]).Seconds(), 0.05, "rate %v", rate)
	}
}

func TestLittlePilesUpWhileNothingIsAttempted(t *testing.T) {
	for name, test := range map[string]struct {
		options store.JobOptions
		hold    string
		most    int64
	}{
		"no rate":    {most: 128},
		"a rate":     {options: store.JobOptions{Rate: 100}, most: 51},
		"held route": {hold: "route orders is paused", most: 1},
	} {
		r := begin(10_000, test.options)
		for range 100 {
			r.around.Hold, r.around.Unclaimed = test.hold, r.Counts.Running
			r.move()
		}
		require.Equal(t, test.most, r.Counts.Running, name)
		require.Contains(t, r.Detail, cmp.Or(test.hold, "no worker has taken"), name)
	}
}

func TestAHandedBackCanaryWaitsForReturns(t *testing.T) {
	handBack := func() (*run, time.Time) {
		r := begin(1000, pace.Defaults())
		r.move()
		r.Counts.HandedBack, r.Counts.Running = r.Counts.Running, 0
		return r, r.around.Now
	}
	r, since := handBack()
	for r.move() == 0 {
		require.Contains(t, r.Detail, "waiting 30s")
	}
	require.Equal(t, 30*time.Second, r.released[12].Sub(since))

	r, _ = handBack()
	for r.Counts.HandedBack > 0 {
		require.Zero(t, r.move())
		r.Counts.HandedBack--
		r.Counts.Failed++
	}
	r.move()
	require.Equal(t, store.JobStopped, r.State)
	require.Len(t, r.released, 12)
}

func TestACanaryThatNeverGetsAProbeStopsInTheEnd(t *testing.T) {
	r := begin(100, pace.Defaults())
	r.around.Hold, r.around.Down, r.around.ProbeWithin = "held", "orders", time.Minute
	began := r.around.Now
	for r.State.Active() && r.around.Now.Sub(began) < time.Hour {
		r.move()
	}
	require.Equal(t, store.JobStopped, r.State)
	require.WithinRange(t, r.around.Now, began.Add(time.Minute), began.Add(2*time.Minute))
	require.Len(t, r.released, 1)
}
