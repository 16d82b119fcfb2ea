package delivery

import (
	"context"
	"time"
)

const (
	// longestStretch is the most of a route's rate that a process reserves at once. It bounds both
	// the round trips, to five a second, and the burst that a process can make from calls that it saved.
	longestStretch = 200 * time.Millisecond
	// stretchCredit allows for the round trip between one stretch and the next.
	stretchCredit = 20 * time.Millisecond
	// stretchGrace is how long after a stretch its calls may still be made, by a process that had no free slot.
	stretchGrace = 500 * time.Millisecond
)

// quota is this process's part of a rate that all processes share. They reserve stretches of time one after another,
// and each stretch is worth the calls that the rate allows in it. A busy process takes long ones, and so all of the rate
// if it is alone. A quiet one takes a call at a time, and wastes none of it. A quota is for one goroutine at a time.
type quota struct {
	rate float64
	// reserve is store.ReserveCalls for the route.
	reserve func(ctx context.Context, stretch, credit time.Duration) (wait time.Duration, err error)

	// The latest stretch had this many calls, of which some are left to be made between from and until.
	calls, left int
	from, until time.Time
}

// wait returns how long it is until a call may be made. Once it has returned 0 or less, take uses that call.
func (q *quota) wait(ctx context.Context) (time.Duration, error) {
	if q.left == 0 || time.Now().After(q.until) {
		if err := q.renew(ctx); err != nil {
			return 0, err
		}
	}
	return time.Until(q.from), nil
}

func (q *quota) take() { q.left-- }

func (q *quota) renew(ctx context.Context) error {
	calls := q.calls - q.left
	if time.Until(q.until) > stretchGrace-longestStretch {
		calls *= 2
	} else {
		calls /= 2
	}
	calls = max(1, int(min(float64(calls), q.rate*longestStretch.Seconds())))
	stretch := time.Duration(min(float64(calls)/q.rate, maxStretchSeconds) * float64(time.Second))

	ctx, cancel := context.WithTimeout(ctx, stateTimeout)
	defer cancel()
	wait, err := q.reserve(ctx, stretch, stretchCredit)
	if err != nil {
		return err
	}
	q.calls, q.left, q.from = calls, calls, time.Now().Add(wait)
	q.until = q.from.Add(min(stretch, longestStretch) + stretchGrace)
	return nil
}

// maxStretchSeconds keeps a rate that is all but zero from overflowing a duration.
const maxStretchSeconds = 365 * 24 * 3600
