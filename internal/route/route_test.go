package route_test

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/route"
)

var failed = route.Result{Outcome: route.Failed}

func TestJitterAndRetryAfterNeverShortenAWait(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		jitter := rapid.Float64Range(0, 1).Draw(t, "jitter")
		policy := reprise.Policy{}.WithJitter(jitter).WithMaxRetries(30)
		retry := rapid.IntRange(0, 29).Draw(t, "retry")
		asked := time.Duration(rapid.Int64Range(-1, int64(time.Hour)).Draw(t, "asked"))

		verdict := route.Decide(policy, route.Progress{Retry: retry}, route.Result{Outcome: route.Failed, RetryAfter: asked})

		step := policy.Wait(retry + 1)
		require.Equal(t, retry+1, verdict.Retry)
		require.GreaterOrEqual(t, verdict.Wait, max(step, asked))
		require.LessOrEqual(t, verdict.Wait, max(step+time.Duration(jitter*float64(step)), asked))
	})
}

func TestWhatFollowsAFailure(t *testing.T) {
	policy := reprise.Schedule(time.Second, time.Minute)
	for name, c := range map[string]struct {
		policy reprise.Policy
		at     route.Progress
		result route.Result
		want   route.Verdict
	}{
		"the next step":     {policy, route.Progress{Retry: 1}, failed, route.Verdict{Retry: 2, Wait: time.Minute}},
		"no retries left":   {policy, route.Progress{Retry: 2}, failed, route.Verdict{Park: route.Exhausted}},
		"no retries at all": {policy.WithMaxRetries(0), route.Progress{}, failed, route.Verdict{Park: route.Exhausted}},
		"too old":           {policy.WithMaxAge(time.Minute), route.Progress{Retry: 1, Age: time.Second}, failed, route.Verdict{Park: route.TooOld}},
		"a failed redrive":  {policy, route.Progress{Once: true}, failed, route.Verdict{Park: route.RedriveFailed}},
		"an outage":         {policy, route.Progress{Retry: 2}, route.Result{Outcome: route.Held}, route.Verdict{Retry: 2}},
		"an absurd wait": {policy, route.Progress{}, route.Result{Outcome: route.Failed, RetryAfter: 1000 * time.Hour},
			route.Verdict{Retry: 1, Wait: 24 * time.Hour}},
	} {
		require.Equal(t, c.want, route.Decide(c.policy, c.at, c.result), name)
	}
}

// Keys are stored, so a change in how they are computed would let duplicates through after an upgrade.
func TestDedupeKeysAreFrozen(t *testing.T) {
	spec := route.Spec{Name: "orders", Dedupe: route.Dedupe{Key: "property:payment"}}
	id := spec.Identify(&reprise.Message{ID: "m", Topic: "t", Tag: "paid", Keys: []string{"k"}, Body: []byte("b"), Properties: map[string]string{"payment": "7"}}, "")
	require.Equal(t, "a9528094-f941-6aee-6a5a-8c7cce74d3d3 83e36d61-37e2-47b7-0c75-bc3c60e3880b 3e23e816-0039-594a-3389-4f6564e1b134",
		id.Former.String()+" "+id.Own.String()+" "+id.Content.String())
	require.Equal(t, "a942dc48-80fa-e63e-e53f-bd50b00cf5d2", id.Key.String())
}

func TestBusinessKeys(t *testing.T) {
	same := func(key string, a, b reprise.Message) bool {
		spec := route.Spec{Name: "orders", Dedupe: route.Dedupe{Key: key}}
		a.ID, b.ID = "a", "b"
		return spec.Identify(&a, "").Key == spec.Identify(&b, "").Key
	}
	body := func(text string) reprise.Message { return reprise.Message{Body: []byte(text)} }

	require.True(t, same("keys", reprise.Message{Keys: []string{"x", "y"}}, reprise.Message{Keys: []string{"y", "x"}}))
	require.True(t, same("json:order.id", body(`{"order":{"id":7}}`), body(`{"order":{"id":"7"},"more":1}`)))
	require.False(t, same("keys", reprise.Message{Keys: []string{"x"}, Tag: "paid"}, reprise.Message{Keys: []string{"x"}}))
	require.False(t, same("keys", reprise.Message{Keys: []string{"x"}, Topic: "paid"}, reprise.Message{Keys: []string{"x"}}))
	require.False(t, same("json:id", body(`{"id":9007199254740992}`), body(`{"id":9007199254740993}`)))
	for _, lacking := range []string{`{}`, `{"id":null}`, `{"id":""}`, `not json`} {
		require.False(t, same("json:id", body(lacking), body(lacking)), lacking)
	}
	require.False(t, same("keys", reprise.Message{Keys: []string{"", ""}}, reprise.Message{Keys: []string{"", ""}}))
}

func TestFirstMatchingRuleChoosesThePolicy(t *testing.T) {
	spec := route.Spec{Rules: []route.Rule{
		{Tag: "paid", Properties: map[string]string{"biz_type": "payment"}, Policy: reprise.Schedule(time.Second)},
		{Tag: "paid", Policy: reprise.Schedule(time.Minute)},
	}}
	for want, m := range map[string]reprise.Message{
		"tag=paid property:biz_type=payment": {Tag: "paid", Properties: map[string]string{"biz_type": "payment"}},
		"tag=paid":                           {Tag: "paid"},
		"default":                            {Properties: map[string]string{"biz_type": "payment"}},
	} {
		name, policy := spec.PolicyFor(&m)
		require.Equal(t, want, name)
		require.Equal(t, spec.Policies()[name], policy)
	}
}
