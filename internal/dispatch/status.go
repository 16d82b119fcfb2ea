package dispatch

import (
	"time"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/workflows"
)

// timerGrain keeps timers readable. They are rounded up, so a retry is never early.
const timerGrain = 50 * time.Millisecond

// StatusOf sums up a cohort's members for its workflow.
//
// Members fail moments apart and so fall due moments apart. To attempt them together, the first waits a little for the next.
func StatusOf(m store.Members) workflows.Status {
	status := workflows.Status{Parked: m.Parked, Reason: string(m.ParkedReason), Cause: m.ParkedCause, Blocks: m.Blocks}
	if len(m.Waves) == 0 {
		return status
	}
	first := m.Waves[0]
	latest := first.DueAt.Add(route.BatchingDelay(first.DueAt.Sub(m.Now)))
	status.Retry, status.Cause, status.DueAt = first.Retry, first.Cause, first.DueAt
	for _, wave := range m.Waves {
		status.Waiting += wave.Count
		if !wave.Claimed && !wave.DueAt.After(latest) {
			status.DueAt = wave.DueAt
		}
	}
	status.Wait = max(status.DueAt.Sub(m.Now)+timerGrain-1, 0).Truncate(timerGrain)
	return status
}
