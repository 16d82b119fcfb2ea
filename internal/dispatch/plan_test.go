package dispatch

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
)

func TestPlanPutsEachCohortInOneWorkflowOfItsKind(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		limits := route.Cohort{MaxSize: rapid.IntRange(2, 20).Draw(t, "max size"), Burst: 10, Rate: 2}
		var cohorts []store.Gathering
		for i, retry := range rapid.SliceOfN(rapid.Int32Range(0, 2), 1, 30).Draw(t, "retries") {
			size := rapid.IntRange(1, limits.MaxSize).Draw(t, "size")
			cohorts = append(cohorts, store.Gathering{ID: int64(i), Kind: store.Kind{Retry: retry}, Size: size})
		}
		budget := store.Budget{Overall: 10, Own: rapid.Float64Range(0, 10).Draw(t, "tokens"), SinceShared: time.Second}

		p := plan(limits, cohorts, budget)

		require.ElementsMatch(t, cohorts, slices.Concat(append(p.Shared, p.Split)...))
		require.LessOrEqual(t, float64(store.SizeOf(p.Split)), budget.Own)
		for _, merged := range p.Shared {
			require.LessOrEqual(t, store.SizeOf(merged), limits.MaxSize)
			require.False(t, slices.ContainsFunc(merged, func(c store.Gathering) bool {
				return c.Kind != merged[0].Kind || c.Size > merged[0].Size
			}))
		}
	})
}

func TestCohortsGatherLongerWhileTheOverallBudgetIsInDebt(t *testing.T) {
	limits := route.Spec{}.WithDefaults().Cohort
	started := func(cohort store.Gathering, budget store.Budget) bool {
		return len(plan(limits, []store.Gathering{cohort}, budget).Shared) == 1
	}
	fresh := store.Gathering{Size: 50}
	require.False(t, started(fresh, store.Budget{SinceShared: 400 * time.Millisecond}))
	require.True(t, started(fresh, store.Budget{SinceShared: time.Second}))
	require.False(t, started(fresh, store.Budget{SinceShared: time.Second, Overall: -50}))
	require.True(t, started(fresh, store.Budget{SinceShared: 6 * time.Second, Overall: -50}))
	require.True(t, started(store.Gathering{Size: limits.MaxSize}, store.Budget{Overall: -50}), "a full cohort never waits")
	require.True(t, started(store.Gathering{Size: 50, Age: time.Second}, store.Budget{}), "full ones cannot keep another waiting")
}

// steadily gives plan a day of failures at a constant rate, none of which ever finishes, and
// returns how many workflows it started: in all, for one message, and in the busiest minute after the first.
func steadily(perSecond float64, firstWait time.Duration, held bool) (open, own, mostInAMinute int) {
	const tick = 250 * time.Millisecond
	limits := route.Spec{}.WithDefaults().Cohort
	var (
		budget    = store.Budget{Own: float64(limits.Burst), Overall: 200, Held: held, SinceShared: time.Hour}
		gathering = store.Gathering{Kind: store.Kind{Retry: 1}, Wait: firstWait}
		running   []store.Gathering
		arrived   float64
		byMinute  = map[time.Duration]int{}
	)
	for now := tick; now <= 24*time.Hour; now += tick {
		budget.Own = min(budget.Own+limits.Rate*tick.Seconds(), float64(limits.Burst))
		budget.SinceShared, budget.Crowded = budget.SinceShared+tick, open > 1000
		arrived += perSecond * tick.Seconds()
		gathering.Size, arrived = gathering.Size+int(arrived), arrived-float64(int(arrived))
		if gathering.Size == 0 {
			continue
		}
		p, before := plan(limits, append(slices.Clip(running), gathering), budget), open
		if len(p.Split)+len(p.Shared) == 0 {
			gathering.Age += tick
			continue
		}
		own, open = own+store.SizeOf(p.Split), open+store.SizeOf(p.Split)
		for _, group := range p.Shared {
			if !group[0].HasWorkflow {
				open++
			}
			running = []store.Gathering{{ID: 1, Kind: gathering.Kind, Size: store.SizeOf(group), HasWorkflow: true}}
			budget.SinceShared = 0
		}
		budget.Own, gathering.Size, gathering.Age = max(budget.Own-p.OwnCost, -10*limits.Rate), 0, 0
		if minute := now.Truncate(time.Minute); minute > 0 {
			byMinute[minute] += open - before
			mostInAMinute = max(mostInAMinute, byMinute[minute])
		}
	}
	return open, own, mostInAMinute
}

func TestADayOfSteadyFailuresKeepsFewWorkflowsOpen(t *testing.T) {
	for _, firstWait := range []time.Duration{time.Second, time.Minute, time.Hour} {
		open, _, most := steadily(50, firstWait, false)
		require.Less(t, open, 1100, firstWait)
		require.LessOrEqual(t, most, 1, firstWait)
	}
	for _, perSecond := range []float64{5, 500, 1000} {
		_, _, most := steadily(perSecond, time.Minute, false)
		require.LessOrEqual(t, most, 20, perSecond)
	}

	open, own, _ := steadily(0.01, time.Minute, false)
	require.InDelta(t, 864, own, 1, "a trickle gets a workflow each")
	require.Equal(t, own, open)
	open, _, _ = steadily(1, time.Minute, false)
	require.Less(t, open, 1100, "until the route has too many")
	open, own, _ = steadily(1, time.Minute, true)
	require.Zero(t, own)
	require.Less(t, open, 20, "a held route starts one for each full cohort")
}
