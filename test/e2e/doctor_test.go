package e2e_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/cli/doctor"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// diagnose runs doctor, and returns what is not in order as "status: detail; fix", by check and route.
func diagnose(t *testing.T, d *e2e.Deployment, env ...string) map[string]string {
	t.Helper()
	result, err := d.Runner.With(env...).Run(d.Context(), "doctor", "--json")
	require.NoError(t, err)
	trouble, code := map[string]string{}, 0
	for line := range strings.Lines(result.Stdout) {
		var f doctor.Finding
		require.NoError(t, json.Unmarshal([]byte(line), &f), line)
		if f.Status != doctor.OK {
			require.NotEmpty(t, f.Fix, line)
			trouble[strings.TrimSpace(f.Check+" "+f.Route)] = fmt.Sprintf("%s: %s; %s", f.Status, f.Detail, f.Fix)
		}
		if f.Status == doctor.Failed {
			code = 1
		}
	}
	require.Equal(t, code, result.Code, result)
	return trouble
}

func execute(t *testing.T, databaseURL, sql string) {
	t.Helper()
	db, err := pgx.Connect(t.Context(), databaseURL)
	require.NoError(t, err)
	_, err = db.Exec(t.Context(), sql)
	require.NoError(t, err)
	require.NoError(t, db.Close(t.Context()))
}

// silentAddress accepts connections and never answers, as a frozen server does.
func silentAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

func TestDoctorFollowsADeploymentFromStuckToWell(t *testing.T) {
	t.Parallel()
	f := newFunction(t, succeed)
	d, route := deploy(t, f, `retry: {schedule: "1h"}`)
	require.Regexp(t, "^warning: no worker polls", diagnose(t, d)["temporal.workers"])

	d.Start("bridge")
	submitOrders(t, d, route, 1)
	execute(t, d.DatabaseURL, `update reprise.ledger set due_at = now() - interval '1 hour'`)
	require.Regexp(t, "^failed: no worker polls .* overdue; start `reprise worker`", diagnose(t, d)["temporal.workers"])
	d.MustRun("routes", "pause", route)
	require.Contains(t, d.MustRun("doctor"), "fix: reprise routes resume "+route)
	require.Zero(t, f.callCount())

	d.MustRun("routes", "resume", route)
	d.Start("worker")
	d.MustRun("retries", "now", "--all", "--yes")
	d.Eventually("all is well", func() bool { return len(diagnose(t, d)) == 0 })
}

func TestDoctorNamesWhatIsWrongWithEachServer(t *testing.T) {
	t.Parallel()
	d, _ := deploy(t, newFunction(t, succeed), "")
	database, err := url.Parse(d.DatabaseURL)
	require.NoError(t, err)
	changed := func(change func(*url.URL)) string {
		other := *database
		change(&other)
		return "DATABASE_URL=" + other.String()
	}
	silent := silentAddress(t)
	trouble := diagnose(t, d, changed(func(u *url.URL) { u.Host = silent }), "TEMPORAL_ADDRESS="+silent, "ROCKETMQ_NAMESRV="+silent)
	require.Regexp(t, "(?s)^failed: .*start Postgres", trouble["postgres"])
	require.Regexp(t, "^failed: .*start Temporal", trouble["temporal"])
	require.Regexp(t, "(?s)^failed: .*correct ROCKETMQ_NAMESRV", trouble["rocketmq"])

	trouble = diagnose(t, d, changed(func(u *url.URL) { u.User = url.UserPassword(u.User.Username(), "wrong-password") }), "TEMPORAL_NAMESPACE=absent")
	require.Regexp(t, "(?s)^failed: .*correct the user, password", trouble["postgres"])
	require.NotContains(t, trouble["postgres"], "wrong-password")
	require.Regexp(t, "^failed: .*namespace create --namespace absent", trouble["temporal"])

	// Temporal's own namespace has none of Reprise's attributes.
	trouble = diagnose(t, d, "DATABASE_URL="+stacktest.Shared(t).NewDatabase(t), "TEMPORAL_NAMESPACE=temporal-system")
	require.Regexp(t, "^failed: .*version 0.*; run `reprise migrate`", trouble["postgres.schema"])
	require.Regexp(t, "^failed: .*run `reprise migrate`", trouble["temporal.attributes"])

	// A built-in role that may read everything, and write nothing.
	execute(t, d.DatabaseURL, fmt.Sprintf(`alter database %[1]q set synchronous_commit = off; alter database %[1]q set role = pg_read_all_data`, database.Path[1:]))
	d.Configure("routes:\n  orders: {taget: {}}\n")
	trouble = diagnose(t, d)
	require.Regexp(t, "(?s)^failed: .*taget", trouble["config"])
	require.Regexp(t, "^failed: synchronous_commit off", trouble["postgres.durability"])
	require.Regexp(t, "^failed: .*lacks rights on .*ledger.*; grant usage", trouble["postgres.privileges"])
}

func TestDoctorChecksTopicsGroupsAndCredentials(t *testing.T) {
	t.Parallel()
	const accessKey, secretKey = "reprise-test", "test-secret"
	env := stacktest.Start(t, "--broker-only", "--acl", accessKey+":"+secretKey)
	admin, err := rocketmq.NewAdmin(rocketmq.Cluster{NameServers: []string{env.NameServer}, AccessKey: accessKey, SecretKey: secretKey})
	require.NoError(t, err)
	defer admin.Close()
	brokers, err := admin.Brokers(t.Context())
	require.NoError(t, err)
	require.NoError(t, admin.CreateTopic(t.Context(), "orders", 1))
	require.NoError(t, admin.CreateGroup(t.Context(), "order-svc"))
	require.NoError(t, admin.SetPlacement(t.Context(), "write-only", rocketmq.Placement{Broker: brokers[0], Writable: true, ReadQueues: 1, WriteQueues: 1}))
	require.NoError(t, admin.SetPlacement(t.Context(), "read-only", rocketmq.Placement{Broker: brokers[0], Readable: true, ReadQueues: 1, WriteQueues: 1}))
	groups, err := admin.Groups(t.Context())
	require.NoError(t, err)

	d := e2e.New(t, stacktest.Shared(t), strings.ReplaceAll(`
routes:
  good: {source: {consume: {topic: orders, group: new-svc}}, HTTP}
  drain: {source: {dead_letters: {group: order-svc}}, target: {consumer_group: order-svc}}
  typo: {source: {consume: {topic: ordres, group: a}}, HTTP}
  unreadable: {source: {consume: {topic: write-only, group: b}}, target: {topic: read-only}}
  filter: {source: {consume: {topic: orders, group: c, sql: "amount >"}}, HTTP}
  stranger: {source: {dead_letters: {group: nobody}}, target: {consumer_group: nobody}}
`, "HTTP", fmt.Sprintf("target: {http: {url: %q}}", newFunction(t, succeed).url)))
	account := []string{"ROCKETMQ_NAMESRV=" + env.NameServer, "ROCKETMQ_ACCESS_KEY=" + accessKey}
	trouble := diagnose(t, d, append(account, "ROCKETMQ_SECRET_KEY="+secretKey)...)
	want := map[string]string{
		"temporal.workers":             "^warning",
		"source.topic typo":            "^failed: there is no topic ordres; .*mqadmin updateTopic",
		"source.topic unreadable":      "^failed: .*not readable.* -t 'write-only' -r 1 -w 1 -p 6",
		"target.topic unreadable":      "^failed: .*is read-only",
		"source.topic filter":          "^failed: SQL92 filter",
		"source.dead_letters stranger": "^failed: there is no consumer group nobody",
		"target.group stranger":        "^failed: .*no retry topic",
	}
	require.Len(t, trouble, len(want))
	for name, pattern := range want {
		require.Regexp(t, pattern, trouble[name], name)
	}
	require.Regexp(t, "^failed: .*denied access", diagnose(t, d, append(account, "ROCKETMQ_SECRET_KEY=wrong-secret")...)["rocketmq.broker"])

	after, err := admin.Groups(t.Context())
	require.NoError(t, err)
	require.Equal(t, groups, after, "doctor created a group")
}
