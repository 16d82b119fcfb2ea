package activities

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// The bodies that a worker holds are bounded for the process, and more
	// tightly for each route, so that one whose target hangs cannot take it all.
	processBytes = 96 << 20
	routeBytes   = 32 << 20
	claimBytes   = 8 << 20
	// messageOverhead stands for a message's headers and bookkeeping.
	messageOverhead = 2 << 10
	maxClaim        = 1000

	// largeCohorts is how many cohorts feed a route's slots at once. Two let one
	// claim while the other delivers; the rest wait without loading anything.
	largeCohorts = 2
	// smallCohort is the size up to which a cohort need not wait for those, so a storm does not delay lone retries.
	smallCohort = 16
)

// allowance is a route's share of the worker's memory.
type allowance struct {
	largeCohorts   *semaphore.Weighted
	route, process *semaphore.Weighted
}

func (a *Retry) allowanceOf(routeName string) *allowance {
	fresh := &allowance{semaphore.NewWeighted(largeCohorts), semaphore.NewWeighted(routeBytes), a.memory}
	known, _ := a.allowances.LoadOrStore(routeName, fresh)
	return known.(*allowance)
}

// claimSize is how many messages one claim takes. A claimed message cannot be
// parked or retried by hand, so claims run only a little ahead of deliveries.
func claimSize(r *delivery.Route) int {
	size := min(16*r.Limit(), maxClaim)
	if r.Rate > 0 {
		return int(min(float64(size), 1+r.Rate))
	}
	return size
}

// weight is the memory that a body of this size is counted as. It is capped so that any message fits in a claim of its own.
func weight(size int32) int64 { return min(int64(size)+messageOverhead, claimBytes) }

// reserve waits for memory for the first few members, at most limit, and returns
// those and their weight together. The caller frees each one's weight.
func (a *allowance) reserve(ctx context.Context, due []store.Due, limit int) (rows []store.RowVersion, bytes int64, err error) {
	for _, member := range due[:min(len(due), limit)] {
		if bytes+weight(member.Size) > claimBytes {
			break
		}
		rows, bytes = append(rows, member.RowVersion), bytes+weight(member.Size)
	}
	if err := a.route.Acquire(ctx, bytes); err != nil {
		return nil, 0, err
	}
	if err := a.process.Acquire(ctx, bytes); err != nil {
		a.route.Release(bytes)
		return nil, 0, err
	}
	return rows, bytes, nil
}

func (a *allowance) free(bytes int64) {
	a.process.Release(bytes)
	a.route.Release(bytes)
}
