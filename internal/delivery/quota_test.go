package delivery

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// sharing runs a process for each pause, which it makes between its calls, for a minute of simulated time.
// It returns each one's calls, and the round trips of them all.
func sharing(t *testing.T, rate float64, pauses ...time.Duration) (calls []int, trips int) {
	calls = make([]int, len(pauses))
	synctest.Test(t, func(t *testing.T) {
		var (
			mu       sync.Mutex
			reserved time.Time
			running  sync.WaitGroup
		)
		reserve := func(_ context.Context, stretch, credit time.Duration) (time.Duration, error) {
			time.Sleep(2 * time.Millisecond)
			mu.Lock()
			defer mu.Unlock()
			trips++
			wait := max(time.Until(reserved), -credit)
			reserved = time.Now().Add(wait + stretch)
			return wait, nil
		}
		end := time.Now().Add(time.Minute)
		for i, pause := range pauses {
			running.Go(func() {
				for q := (quota{rate: rate, reserve: reserve}); time.Now().Before(end); {
					if wait, _ := q.wait(t.Context()); wait > 0 {
						time.Sleep(wait)
						continue
					}
					q.take()
					calls[i]++
					time.Sleep(pause)
				}
			})
		}
		running.Wait()
	})
	return calls, trips
}

func TestProcessesTogetherGetTheRateAndNoMore(t *testing.T) {
	for _, rate := range []float64{0.5, 3, 100, 2000} {
		busy := time.Duration(float64(time.Second) / rate)
		for name, pauses := range map[string][]time.Duration{
			"one busy":              {busy},
			"four busy":             {busy, busy, busy, busy},
			"one busy, three quiet": {busy, 20 * busy, 50 * busy, 700 * busy},
			"five slow":             {3 * busy, 3 * busy, 3 * busy, 3 * busy, 3 * busy},
		} {
			calls, trips := sharing(t, rate, pauses...)
			total := 0
			for _, n := range calls {
				total += n
			}
			require.LessOrEqual(t, float64(total), rate*60.3+1, "%s at %v: %v", name, rate, calls)
			require.Greater(t, float64(total), rate*60*0.9, "%s at %v: %v", name, rate, calls)
			require.Less(t, trips, 60*6*len(pauses), "%s at %v", name, rate)
		}
	}
}
