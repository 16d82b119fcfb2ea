package reprise_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
)

func TestScheduleFromBrokerConfParses(t *testing.T) {
	const levels = "1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h 3d"
	p, err := reprise.ParseSchedule(levels)
	require.NoError(t, err)
	require.Equal(t, levels, p.String())
	require.Equal(t, 19, p.MaxRetries())
	require.Equal(t, 72*time.Hour, p.Wait(50))

	// The broker makes 16 retries, and begins with the third level.
	stock := strings.TrimSuffix(levels, " 3d")
	for _, line := range []string{"messageDelayLevel=" + stock, " messageDelayLevel = " + stock + "\r\n"} {
		p, err := reprise.ParseSchedule(line)
		require.NoError(t, err)
		require.Equal(t, strings.TrimPrefix(stock, "1s 5s "), p.String())
		require.Equal(t, 16, p.MaxRetries())
	}
}

func TestBadScheduleNamesItsFault(t *testing.T) {
	for text, want := range map[string]string{"": "empty", "1s 5": `"5"`, "1s -2s": `"-2s"`, "0s": "longer than 0", "400d": "at most 365d", "1w": `"1w"`} {
		_, err := reprise.ParseSchedule(text)
		require.ErrorContains(t, err, want)
	}
}

func TestPresets(t *testing.T) {
	for name, want := range map[string]struct {
		retries int
		longest time.Duration
	}{"rocketmq": {16, 2 * time.Hour}, "payment": {5, 10 * time.Minute}, "order": {8, time.Hour}, "log": {12, 4 * time.Hour}} {
		p, err := reprise.Preset(name)
		require.NoError(t, err)
		require.Equal(t, want.retries, p.MaxRetries())
		require.Equal(t, want.longest, p.Wait(want.retries))
	}
	_, err := reprise.Preset("fast")
	require.ErrorContains(t, err, "use rocketmq, payment, order or log")
}

func TestGrowingPoliciesStopAtTheirLimit(t *testing.T) {
	exponential := reprise.Exponential(time.Second, 2, 10*time.Second, 1000)
	require.Equal(t, "1s 2s 4s 8s 10s", exponential.String())
	require.Equal(t, 1000, exponential.MaxRetries())
	require.Equal(t, "30s 1m30s 2m30s", reprise.Linear(30*time.Second, time.Minute, time.Hour, 3).String())
	require.Error(t, reprise.Exponential(time.Second, 0, time.Hour, 3).Validate())
}

// A policy is stored as JSON, so whatever parses must come back from it the same.
func FuzzSchedule(f *testing.F) {
	for _, seed := range []string{"1s 5s", "1h30m,2d", "1.5s 100ms", "messageDelayLevel=1d12h", "d", "9999999999d"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := reprise.ParseSchedule(text)
		if err != nil {
			return
		}
		p = p.WithJitter(0.25).WithMaxAge(p.Wait(1)).WithMaxRetries(0)
		stored, err := json.Marshal(p)
		require.NoError(t, err)
		var back reprise.Policy
		require.NoError(t, json.Unmarshal(stored, &back))
		require.Equal(t, p, back)
	})
}
