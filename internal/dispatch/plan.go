package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

const (
	// All routes together may start this many times one route's burst and rate.
	overallBurst = 2
	overallRate  = 5
	// A storm's messages gather for a twentieth of their wait, within these bounds. Dead letters gather for the longest.
	shortestGathering = 500 * time.Millisecond
	longestGathering  = 3 * time.Second
)

func bucketsOf(limits route.Cohort) (own, overall store.Bucket) {
	burst := float64(limits.Burst)
	return store.Bucket{Burst: burst, Rate: limits.Rate}, store.Bucket{Burst: overallBurst * burst, Rate: overallRate * limits.Rate}
}

// plan gives each message its own workflow if the route can afford that for all of them. Otherwise this is
// a storm, and spending the budget on its first few messages would only slow the rest: all share workflows.
func plan(limits route.Cohort, cohorts []store.Gathering, budget store.Budget) store.Plan {
	var running, followers, failures []store.Gathering
	for _, c := range cohorts {
		switch {
		case c.HasWorkflow:
			running = append(running, c)
		case c.Follows:
			followers = append(followers, c)
		default:
			failures = append(failures, c)
		}
	}
	quiet := store.Plan{Split: failures, Shared: merge(followers, limits.MaxSize)}
	starts := float64(store.SizeOf(failures) + len(quiet.Shared))
	quiet.OwnCost, quiet.OverallCost = starts, starts
	switch {
	case limits.MaxSize == 1:
		// There is no other way, so it takes nothing from other routes.
		quiet.OverallCost = 0
		return quiet
	case starts <= min(budget.Own, budget.Overall) && !budget.Held && !budget.Crowded:
		return quiet
	}
	return share(limits, merge(slices.Concat(failures, followers), limits.MaxSize), running, budget)
}

// share has each group that has gathered for long enough join a running cohort or, if none has room, start its own.
// Their messages are charged to the route's budget, so it goes on sharing for as long as they come faster than its rate.
func share(limits route.Cohort, groups [][]store.Gathering, running []store.Gathering, budget store.Budget) (p store.Plan) {
	// Cohorts that are not full run the overall budget into debt, and gather for as
	// long as that takes to repay. So a storm on many routes makes fewer and larger ones.
	_, overall := bucketsOf(limits)
	debt := time.Duration(max(-budget.Overall, 0) / overall.Rate * float64(time.Second))
	// Only one group joins each running cohort in a plan. Another that fits waits for the next.
	joined := map[int64]bool{}
	for _, group := range groups {
		first, size := group[0], store.SizeOf(group)
		oldest := slices.MaxFunc(group, func(a, b store.Gathering) int { return cmp.Compare(a.Age, b.Age) })
		overdue := max(oldest.Age, budget.SinceShared) - gatheringTime(first)
		host := slices.IndexFunc(running, func(c store.Gathering) bool {
			return c.Policy == first.Policy && c.Parked == first.Parked && c.Size+size <= limits.MaxSize
		})
		switch {
		case size >= limits.MaxSize:
		case host >= 0 && overdue >= 0 && !joined[running[host].ID]:
			joined[running[host].ID] = true
			group = slices.Insert(group, 0, running[host])
		case host < 0 && overdue >= debt:
			p.OverallCost = 1
		default:
			continue
		}
		p.Shared, p.OwnCost = append(p.Shared, group), p.OwnCost+float64(size)
	}
	return p
}

func gatheringTime(c store.Gathering) time.Duration {
	if c.Parked {
		return longestGathering
	}
	return min(max(c.Wait/20, shortestGathering), longestGathering)
}

// merge puts together cohorts of one kind that fit in one, each group with its largest first.
// There are several when messages arrive in transactions that run at the same time.
func merge(cohorts []store.Gathering, maxSize int) (groups [][]store.Gathering) {
	largestFirst := func(a, b store.Gathering) int { return b.Size - a.Size }
	for _, c := range slices.SortedStableFunc(slices.Values(cohorts), largestFirst) {
		fits := func(group []store.Gathering) bool {
			return group[0].Kind == c.Kind && store.SizeOf(group)+c.Size <= maxSize
		}
		if i := slices.IndexFunc(groups, fits); i >= 0 {
			groups[i] = append(groups[i], c)
		} else {
			groups = append(groups, []store.Gathering{c})
		}
	}
	return groups
}
