package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/alerts"
	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/redrive"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

const httpTarget = `target: {http: {url: "http://127.0.0.1:9000/"}}`

func parse(text string, env map[string]string) (*config.Config, error) {
	if env == nil {
		env = map[string]string{"ROCKETMQ_NAMESRV": "127.0.0.1:9876"}
	}
	return config.Parse("reprise.yaml", []byte(text), func(name string) string { return env[name] })
}

// oneRoute puts the given lines in a route, from line 3 on.
func oneRoute(lines ...string) string {
	return "routes:\n  orders:\n    " + strings.Join(lines, "\n    ") + "\n"
}

func mustParseRoute(t *testing.T, lines ...string) config.Route {
	t.Helper()
	cfg, err := parse(oneRoute(lines...), nil)
	require.NoError(t, err)
	return cfg.Routes[0]
}

func readSample(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestEveryKeyReachesItsSetting(t *testing.T) {
	t.Parallel()
	cfg, err := parse(readSample(t, "testdata/full.yaml"), map[string]string{})
	require.NoError(t, err)

	require.Equal(t, []config.Token{{Name: "oncall", Secret: "0123456789abcdef", Role: "operate"}}, cfg.Tokens)
	require.Equal(t, "https://temporal.example.com", cfg.TemporalUI)
	require.Equal(t, rocketmq.Cluster{NameServers: []string{"a:9876", "b:9877"}, AccessKey: "key", SecretKey: "secret"}, cfg.Clusters[""].Cluster)
	require.Equal(t, config.Retention{Dedupe: 48 * time.Hour, History: 72 * time.Hour, Discarded: 12 * time.Hour}, cfg.Retention)

	legacy, mirror, orders := cfg.Routes[0], cfg.Routes[1], cfg.Routes[2]
	require.Equal(t, &config.DeadLetters{Pattern: "legacy-*"}, legacy.DeadLetters)
	require.Equal(t, &config.HandBack{Origin: true}, legacy.HandBack)
	require.Equal(t, "audit", mirror.Topic)
	require.Equal(t, &rocketmq.Subscription{Topic: "orders", Group: "mirror", SQL: "region = '华东'", FromFirst: true}, mirror.Consume)
	require.Equal(t, &rocketmq.Subscription{Topic: "orders", Group: "order-svc", Tags: "paid || refunded"}, orders.Consume)
	require.Equal(t, &config.HTTP{
		URL: "https://user:pass@orders.example.com/hook?key=k", Timeout: 3 * time.Second,
		Headers: map[string]string{"X-Team": "checkout"}, Secret: "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3",
	}, orders.HTTP)
	require.Equal(t, []redrive.Rule{{Route: "orders", Error: "timeout", Delay: 10 * time.Minute, Rate: 5, MaxRounds: 2}}, orders.AutoRedrive)
	require.Equal(t, alerts.Config{
		Surge:    alerts.Threshold{Count: 50, Window: time.Minute},
		Webhooks: []alerts.Webhook{{Format: alerts.Slack, URL: "https://chat.example.com/hook"}},
	}, cfg.Alerts)

	payment, err := reprise.Preset("payment")
	require.NoError(t, err)
	policy := reprise.Schedule(time.Second, 5*time.Second).WithMaxRetries(7).WithMaxAge(time.Hour).WithJitter(0.2)
	require.Equal(t, route.Spec{
		Name: "orders", Source: "topic orders as group order-svc", Target: "POST https://orders.example.com/hook", TaskQueue: "retries",
		Reads:  route.Reads{Topic: "orders", Group: "order-svc"},
		Policy: policy,
		Rules: []route.Rule{
			{Properties: map[string]string{"biz_type": "payment"}, Policy: payment.WithMaxAge(time.Hour).WithJitter(0.2)},
			{Topic: "orders", Tag: "refunded", Policy: policy.WithMaxRetries(0)},
		},
		Dedupe: route.Dedupe{Key: "json:order.id", ConflictIsDuplicate: true}, UnsafeToRepeat: true,
		Timeout: 3 * time.Second, Concurrency: 8, Adaptive: true, Rate: 50, Lease: 20 * time.Second, ParkedWait: time.Hour,
		Cohort:  route.Cohort{MaxSize: 500, Burst: 10, Rate: 0.5},
		Breaker: route.Breaker{Disabled: true, Threshold: 5, MaxHold: 2 * time.Hour},
	}, orders.Spec)
}

func TestDefaultsComeFromTheEnvironment(t *testing.T) {
	t.Parallel()
	cfg, err := parse("", map[string]string{})
	require.NoError(t, err)
	require.Equal(t, "reprise", cfg.TaskQueue)

	cfg, err = parse(oneRoute(httpTarget), map[string]string{
		"REPRISE_TASK_QUEUE": "q", "TEMPORAL_UI_URL": "http://ui:8233", "ROCKETMQ_NAMESRV": "a:1;b:2", "ROCKETMQ_ACCESS_KEY": "k", "ROCKETMQ_SECRET_KEY": "s",
	})
	require.NoError(t, err)
	require.Equal(t, "q", cfg.Routes[0].Spec.TaskQueue)
	require.Equal(t, "http://ui:8233", cfg.TemporalUI)
	require.Equal(t, rocketmq.Cluster{NameServers: []string{"a:1", "b:2"}, AccessKey: "k", SecretKey: "s"}, cfg.Clusters[""].Cluster)
	require.Equal(t, reprise.Policy{}.String(), cfg.Routes[0].Spec.Policy.String())
}

func TestComposeFileParses(t *testing.T) {
	t.Parallel()
	cfg, err := parse(readSample(t, "../../deploy/compose/reprise.yaml"), map[string]string{"REPRISE_TOKEN": "0123456789abcdef", "ROCKETMQ_NAMESRV": "namesrv:9876"})
	require.NoError(t, err)
	require.Equal(t, "orders", cfg.Routes[0].Consume.Topic)
}

func TestWaysToWriteWaits(t *testing.T) {
	t.Parallel()
	for retry, want := range map[string]string{
		`{schedule: "messageDelayLevel=1s 5s 1d"}`:                        "16: 24h",
		`{schedule: [1s, 2m]}`:                                            "2: 1s 2m",
		`{preset: payment, max_retries: 0}`:                               "0: 10s 30s 1m 5m 10m",
		`{exponential: {first: 1s, factor: 3, limit: 20s}}`:               "16: 1s 3s 9s 20s",
		`{exponential: {first: 30m}}`:                                     "16: 30m 1h 2h",
		`{linear: {first: 10s}, max_retries: 3}`:                          "3: 10s 20s 30s",
		`{linear: {first: 1s, increment: 2s, limit: 4s}, max_retries: 9}`: "9: 1s 3s 4s",
	} {
		policy := mustParseRoute(t, httpTarget, "retry: "+retry).Spec.Policy
		require.Equal(t, want, fmt.Sprintf("%d: %s", policy.MaxRetries(), policy), retry)
	}
}

func TestFileSavedOnWindowsReadsTheSame(t *testing.T) {
	t.Parallel()
	text := readSample(t, "testdata/full.yaml")
	want, err := parse(text, nil)
	require.NoError(t, err)
	got, err := parse("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"), nil)
	require.NoError(t, err)
	got.Digest = want.Digest
	require.Equal(t, want, got)
}

func TestVariablesStayText(t *testing.T) {
	t.Parallel()
	const value = "x\"}, topic: other #: ${N}"
	cfg, err := parse(oneRoute(
		`target: {http: {url: "http://${HOST:-localhost}/", headers: {A: "${VALUE}", B: "$${N} costs $5"}}}`,
		"concurrency: ${N}",
	), map[string]string{"VALUE": value, "N": "7"})
	require.NoError(t, err)
	require.Equal(t, &config.HTTP{URL: "http://localhost/", Headers: map[string]string{"A": value, "B": "${N} costs $5"}}, cfg.Routes[0].HTTP)
	require.Equal(t, 7, cfg.Routes[0].Spec.Concurrency)
}

func TestErrorsDoNotQuoteSecrets(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		oneRoute(httpTarget, "concurrency: ${SECRET}"),
		oneRoute(`target: {http: {url: "ftp://user:${SECRET}@host"}}`),
		`tokens: {a: {secret: "${SECRET}", role: read}}`,
	} {
		_, err := parse(text, map[string]string{"SECRET": "hunter2"})
		require.Error(t, err)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAnchorsShareSettings(t *testing.T) {
	t.Parallel()
	cfg, err := parse("routes:\n  a: &base {"+httpTarget+", rate: 5, concurrency: 2}\n  b: {<<: *base, rate: 9}\n", nil)
	require.NoError(t, err)
	require.Equal(t, 2, cfg.Routes[1].Spec.Concurrency)
	require.InDelta(t, 9, cfg.Routes[1].Spec.Rate, 0)
}

func TestRefusalsNameLineAndFix(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ text, want string }{
		{"rotes: {}", `:1: unknown key "rotes": did you mean "routes"?`},
		{oneRoute(httpTarget, "retry:", "  maxRetries: 3"), `:5: routes.orders.retry: unknown key "maxRetries": did you mean "max_retries"?`},
		{oneRoute(httpTarget, "max_retries: 3"), `:4: routes.orders: unknown key "max_retries": it belongs under retry`},
		{oneRoute(`target: {http: {url: "http://a", rate: 5}}`), `:3: routes.orders.target.http: unknown key "rate": it belongs directly under routes.orders`},
		{oneRoute(httpTarget, "dedupe: {banana: 1}"), `use key or on_conflict`},
		{oneRoute(httpTarget, "rate: 1", "rate: 2"), ":5: routes.orders.rate: already given on line 4"},
		{oneRoute(httpTarget, "lease: 10"), `:4: routes.orders.lease: "10" is not a duration`},
		{oneRoute(httpTarget, "lease: 10ms"), ":4: routes.orders.lease: lease must be at least 1s"},
		{oneRoute(httpTarget, "parked_wait: 0s"), ":4: routes.orders.parked_wait: give a value above 0"},
		{oneRoute(httpTarget, "retry: payment"), ":4: routes.orders.retry: expected settings"},
		{oneRoute(httpTarget, "retry: {preset: pay}"), ":4: routes.orders.retry.preset: unknown preset"},
		{oneRoute(httpTarget, "retry: {preset: log, schedule: 1s}"), "give only one of"},
		{oneRoute(httpTarget, "retry: {jitter: 20}"), "routes.orders.retry.jitter: jitter is 20"},
		{oneRoute(httpTarget, "retry: {max_age: 5s}"), "max_age ends before the first retry"},
		{oneRoute(httpTarget, "retry: {linear: {limit: 5s}}"), "give the first wait"},
		{oneRoute(httpTarget, "retry:", "  rules:", "  - {tag: a, preset: log}", "  - {tag: a, topic: t}"), ":7: routes.orders.retry.rules[2]: no message can reach"},
		{oneRoute(httpTarget, "dedupe: {key: payment_id}"), `:4: routes.orders.dedupe.key: dedupe key "payment_id"`},
		{oneRoute(httpTarget, "auto_redrive:", "- {delay: 1m}"), ":5: routes.orders.auto_redrive[1]: say what to redrive"},
		{oneRoute("rate: 1"), ":2: routes.orders.target: give one target"},
		{oneRoute(`target: {http: {url: "localhost:9000"}}`), ":3: routes.orders.target.http.url: give a URL"},
		{oneRoute(`target: {http: {url: "${URL}"}}`), ":3: routes.orders.target.http.url: the variable URL is unset"},
		{oneRoute(`target: {http: {url: ${URL}}}`), "put quotes around"},
		{oneRoute(httpTarget, `source: {consume: {topic: t, group: g, tags: "a,b"}}`), "separate tags with ||"},
		{oneRoute(httpTarget, `source: {consume: {topic: t, group: g, tags: a, sql: "x = 1"}}`), "not both"},
		{oneRoute(httpTarget, `source: {consume: {topic: "%DLQ%g", group: g}}`), "use the source dead_letters"},
		{oneRoute(httpTarget, `source: {dead_letters: {pattern: "order-.*"}}`), "not a regular expression"},
		{oneRoute("target: {consumer_group: {origin: true}}"), "only a dead_letters source knows"},
		{oneRoute("target: {consumer_group: a}", "source: {dead_letters: {groups: [a, b]}}"), "{origin: true}"},
		{"tokens:\n  a: {secret: short, role: read}", ":2: tokens.a.secret: a secret needs 16"},
		{"tokens:\n  a: {secret: 0123456789abcdef, role: admin}", "use monitor, read, ingest or operate"},
		{"routes: {failed-sends: {" + httpTarget + "}}", "keeps this name"},
		{"rocketmq: {access_key: k}", "give both"},
		{"routes:\n\torders: {}", ":2: not valid YAML"},
		{"task_queue: a\ntemporal_ui:\u00a0b\nroutes: {}", "no-break or wide space"},
		{oneRoute(`target: {http: {url: "http://a", secret: "not base64!"}}`), ":3: routes.orders.target.http: the secret must be base64"},
		{"task_queue: a\n---\ntask_queue: b", "a second document"},
		{"routes: &r {<<: *r}", "refers to itself"},
	} {
		_, err := parse(c.text, nil)
		require.ErrorContains(t, err, c.want, c.text)
		require.True(t, strings.HasPrefix(err.Error(), "reprise.yaml:"), err)
	}
}

func TestCombinations(t *testing.T) {
	t.Parallel()
	consume := func(topic, group string) string {
		return fmt.Sprintf("source: {consume: {topic: %s, group: %s}}, ", topic, group)
	}
	drain := func(what string) string { return "source: {dead_letters: {" + what + "}}, " }
	for _, c := range []struct {
		refusal string
		routes  []string
	}{
		{"loop (route r0 -> topic t -> route r0)", []string{consume("t", "g") + "target: {topic: t}"}},
		{"loop (route r0 -> topic u -> route r1 -> topic t -> route r0)", []string{consume("t", "g") + "target: {topic: u}", consume("u", "h") + "target: {topic: t}"}},
		{"loop (route r0 -> consumer group g -> route r0)", []string{consume("t", "g") + "target: {consumer_group: g}"}},
		{"would loop", []string{drain("group: a") + "target: {consumer_group: b}", drain("group: b") + "target: {consumer_group: a}"}},
		{"would loop", []string{drain(`pattern: "g*"`) + "target: {consumer_group: {origin: true}}", consume("t", "g1") + "target: {consumer_group: g2}"}},
		{"only one route", []string{drain("group: ab") + httpTarget, drain(`pattern: "a*"`) + httpTarget}},
		{"also consumes as g", []string{consume("t", "g") + httpTarget, consume("u", "g") + httpTarget}},
		{"only one route", []string{drain("group: a") + httpTarget, drain("groups: [b, a]") + httpTarget}},
		{"only one route", []string{drain(`pattern: "a*"`) + httpTarget, drain("group: ab") + httpTarget}},
		{"only one route", []string{drain(`pattern: "a*"`) + httpTarget, drain(`pattern: "*b"`) + httpTarget}},
		{"", []string{drain(`pattern: "a*"`) + httpTarget, drain(`pattern: "b*"`) + httpTarget}},
		{"", []string{drain("group: a") + "target: {consumer_group: a}"}},
		{"", []string{consume("t", "g") + "target: {topic: u}", consume("u", "h") + httpTarget, drain("group: g") + httpTarget}},
	} {
		text := "routes:\n"
		for i, settings := range c.routes {
			text += fmt.Sprintf("  r%d: {%s}\n", i, settings)
		}
		if _, err := parse(text, nil); c.refusal == "" {
			require.NoError(t, err, text)
		} else {
			require.ErrorContains(t, err, c.refusal, text)
		}
	}
	_, err := parse(oneRoute("target: {topic: t}"), map[string]string{})
	require.ErrorContains(t, err, "reprise.yaml:2: routes.orders: this route needs RocketMQ, but no name server is set")
}

func TestOversizedInputIsRefused(t *testing.T) {
	t.Parallel()
	text := "routes:\n  r0: &r0 {" + httpTarget + "}\n"
	for i := 1; i < 15; i++ {
		text += fmt.Sprintf("  r%d: &r%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*r%d,", i-1), 9))
	}
	_, err := parse(text, nil)
	require.ErrorContains(t, err, "with its aliases written out")

	path := filepath.Join(t.TempDir(), "big.yaml")
	require.NoError(t, os.WriteFile(path, make([]byte, 5<<20), 0o600))
	_, err = config.Load(path)
	require.ErrorContains(t, err, "larger than 4 MiB")
}
