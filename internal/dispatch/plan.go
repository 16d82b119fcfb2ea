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
	// gatherTime is how long a storm's messages wait for their cohort to fill, when few routes are in a storm.
	gatherTime = 500 * time.Millisecond
)

func bucketsOf(limits route.Cohort) (own, overall store.Bucket) {
	burst := float64(limits.Burst)
	return store.Bucket{Burst: burst, Rate: limits.Rate}, store.Bucket{Burst: overallBurst * burst, Rate: overallRate * limits.Rate}
}

// plan gives each message its own workflow if the budgets cover all of them.
// Otherwise this is a storm, and spending the budget on its first few messages
// would only slow the rest: all share workflows, and the route's budget is emptied.
func plan(limits route.Cohort, cohorts []store.Gathering, budget store.Budget) store.Plan {
	n := float64(sizeOf(cohorts))
	if n <= budget.Own && n <= budget.Overall {
		return store.Plan{Split: cohorts, OwnCost: n, OverallCost: n}
	}
	// Cohorts that are not full run the overall budget into debt, and gather for as
	// long as that takes to repay. So a storm on many routes makes fewer and larger ones.
	_, overall := bucketsOf(limits)
	gather := gatherTime + time.Duration(max(-budget.Overall, 0)/overall.Rate*float64(time.Second))

	p := store.Plan{OwnCost: budget.Own}
	for _, merged := range merge(cohorts, limits.MaxSize) {
		oldest := slices.MaxFunc(merged, func(a, b store.Gathering) int { return cmp.Compare(a.Age, b.Age) })
		switch {
		case sizeOf(merged) >= limits.MaxSize:
			p.Shared = append(p.Shared, merged)
		case max(oldest.Age, budget.SinceShared) >= gather:
			p.Shared, p.OverallCost = append(p.Shared, merged), 1
		}
	}
	return p
}

// merge puts together cohorts of one kind that fit in one, each group with its largest first.
// There are several when messages arrive in transactions that run at the same time.
func merge(cohorts []store.Gathering, maxSize int) (groups [][]store.Gathering) {
	largestFirst := func(a, b store.Gathering) int { return b.Size - a.Size }
	for _, c := range slices.SortedStableFunc(slices.Values(cohorts), largestFirst) {
		fits := func(group []store.Gathering) bool { return group[0].Kind == c.Kind && sizeOf(group)+c.Size <= maxSize }
		if i := slices.IndexFunc(groups, fits); i >= 0 {
			groups[i] = append(groups[i], c)
		} else {
			groups = append(groups, []store.Gathering{c})
		}
	}
	return groups
}

func sizeOf(cohorts []store.Gathering) (messages int) {
	for _, c := range cohorts {
		messages += c.Size
	}
	return messages
}
