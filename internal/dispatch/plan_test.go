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
		limits := route.Cohort{MaxSize: rapid.IntRange(1, 20).Draw(t, "max size"), Burst: 10, Rate: 2}
		var cohorts []store.Gathering
		for i, retry := range rapid.SliceOfN(rapid.Int32Range(0, 2), 1, 30).Draw(t, "retries") {
			size := rapid.IntRange(1, limits.MaxSize).Draw(t, "size")
			cohorts = append(cohorts, store.Gathering{ID: int64(i), Kind: store.Kind{Retry: retry}, Size: size})
		}
		budget := store.Budget{Overall: 10, Own: rapid.Float64Range(0, 10).Draw(t, "tokens"), SinceShared: time.Second}

		p := plan(limits, cohorts, budget)

		require.ElementsMatch(t, cohorts, slices.Concat(append(p.Shared, p.Split)...))
		require.LessOrEqual(t, float64(sizeOf(p.Split)), budget.Own)
		for _, merged := range p.Shared {
			require.LessOrEqual(t, sizeOf(merged), limits.MaxSize)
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
