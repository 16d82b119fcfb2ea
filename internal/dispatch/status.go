package dispatch

import (
	"math"
	"time"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/workflows"
)

// timerGrain keeps timers readable. They are rounded up, so a retry is never early.
const timerGrain = 50 * time.Millisecond

// StatusOf sums up a cohort's members for its workflow.
//
// Members fail moments apart and so fall due moments apart. To attempt them together, the first waits a little for the
// next. After a pass, that is a share of its whole wait. Otherwise a person may just have
// cut that wait short, so it is a share of what is left.
func StatusOf(m store.Members, afterPass bool) workflows.Status {
	status := workflows.Status{Parked: m.Parked, Reason: string(m.ParkedReason), Cause: m.ParkedCause, Blocks: m.Blocks}
	if len(m.Waves) == 0 {
		return status
	}
	first := m.Waves[0]
	latest := first.DueAt.Add(route.BatchingDelay(math.MaxInt64))
	status.Retry, status.Cause, status.DueAt = first.Retry, first.Cause, first.DueAt
	for _, wave := range m.Waves {
		status.Waiting += wave.Count
		if wave.DueAt.After(latest) {
			continue
		}
		if !wave.Claimed {
			status.DueAt = wave.DueAt
		}
		wait := wave.DueAt.Sub(m.Now)
		if afterPass && !wave.Claimed {
			wait = max(wait, wave.Wait)
		}
		if own := wave.DueAt.Add(route.BatchingDelay(wait)); own.Before(latest) {
			latest = own
		}
	}
	status.Wait = max(status.DueAt.Sub(m.Now)+timerGrain-1, 0).Truncate(timerGrain)
	return status
}
