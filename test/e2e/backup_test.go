package e2e_test

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/faultproxy"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

var saveDump = flag.String("dump", "", "save a database with rows in every state as testdata/dumps/`LABEL`.sql")

// The orders in a dump, by the state that each is left in. Committed dumps depend on the numbers.
const (
	done = iota
	waiting
	edited
	resolved
	discarded
	inMidRedrive
	inPreview
	held
	unstarted
	ordersInDump
)

const editedBody = `{"order":"edited"}`

// dumpConfig keeps finished rows however old the dump has become.
func dumpConfig(f *function) string {
	return fmt.Sprintf(`retention: {dedupe: 36500d, history: 36500d, discarded: 36500d}
routes:
  orders: {target: {http: {url: %q, timeout: 5m}}, retry: {schedule: 100ms 1h}, lease: 3s}
`, f.url)
}

func only(n int) view.Filter { return view.Filter{MessageID: fmt.Sprint("m", n)} }

// succeeds fails the test if a call's error is not nil.
func succeeds[T any](result T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return result
	}
}

func submitOrder(t *testing.T, d *e2e.Deployment, route string, n int) {
	succeeds(d.Client().Submit(d.Context(), route, wire.IntakeMessage{ID: fmt.Sprint("m", n), Topic: "orders", Body: order(n), Error: "declined"}))(t)
}

func backUp(t *testing.T, d *e2e.Deployment) string {
	path := filepath.Join(t.TempDir(), "backup.sql")
	output, err := exec.Command("pg_dump", "--schema=reprise", "--no-owner", "--no-privileges", "--file", path, d.DatabaseURL).CombinedOutput()
	require.NoError(t, err, string(output))
	return path
}

// restore points the deployment at a new database that holds the dump, and migrates it.
func restore(t *testing.T, d *e2e.Deployment, dump string) database {
	d.DatabaseURL = stacktest.Shared(t).NewDatabase(t)
	d.Runner = d.Runner.With("DATABASE_URL=" + d.DatabaseURL)
	output, err := exec.Command("psql", "--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file", dump, d.DatabaseURL).CombinedOutput()
	require.NoError(t, err, string(output))
	d.MustRun("migrate")
	return openDatabase(t, d)
}

// fillEveryState leaves no process running.
func fillEveryState(t *testing.T, d *e2e.Deployment, f *function) {
	db, group := openDatabase(t, d), newTopic(t, stacktest.Shared(t))
	brokertest.Shared(t).Attend(t, group.name)
	d.Configure(dumpConfig(f) + fmt.Sprintf("  legacy: {target: {consumer_group: %s}, retry: {max_retries: 0}}\n", group.name))
	f.setAnswer(func(body string) (int, string) {
		switch body {
		case order(done):
			return succeed(body)
		case order(waiting):
			return http.StatusInternalServerError, "try later"
		}
		return http.StatusUnprocessableEntity, "no such account"
	})
	serve := d.Start("serve")
	api, ctx := d.Client(), d.Context()
	redrive := func(filter view.Filter) {
		succeeds(api.CreateJob(ctx, wire.JobRequest{Filter: filter, Start: true, JobOptions: view.JobOptions{Canary: new(0)}}))(t)
	}
	submitOrders(t, d, "orders", held)
	submitOrder(t, d, "legacy", ordersInDump)
	db.await(6, "dead_letters")
	db.await(2, "attempts where number = 2 and (outcome = 'succeeded' or error like '%try later%')")

	f.setAnswer(succeed)
	redrive(only(resolved))
	redrive(only(ordersInDump))
	db.await(2, "dead_letters where state in ('resolved', 'handed_back')")
	letter := succeeds(api.Message(ctx, only(edited).MessageID, ""))(t)
	succeeds(api.Edit(ctx, letter.ID, wire.EditRequest{Generation: letter.Generation, Body: new(editedBody), Reason: "wrong account"}))(t)
	succeeds(api.Discard(ctx, wire.BulkRequest{Filter: only(discarded), Reason: "refunded"}))(t)
	succeeds(api.CreateJob(ctx, wire.JobRequest{Filter: only(inPreview)}))(t)

	calls := f.callCount()
	f.setAnswer(func(string) (int, string) { <-t.Context().Done(); return http.StatusInternalServerError, "" })
	redrive(only(inMidRedrive))
	d.Eventually("a redrive is under way", func() bool { return f.callCount() > calls })
	succeeds(api.ControlRoute(ctx, "orders", "pause", "maintenance"))(t)
	submitOrder(t, d, "orders", held)
	db.await(1, "cohorts where held_at is not null")
	serve.Kill()

	link := succeeds(faultproxy.Start(stacktest.Shared(t).TemporalAddress, faultproxy.Options{}))(t)
	defer link.Close()
	link.Set(faultproxy.Cut)
	connected := d.Runner
	d.Runner = connected.With("TEMPORAL_ADDRESS=" + link.Addr())
	bridge := d.Start("bridge")
	submitOrder(t, d, "orders", unstarted)
	bridge.Kill()
	d.Runner = connected
	d.Configure(dumpConfig(f))
}

// requireEveryOrderFinishes does what an operator would after a restore.
func requireEveryOrderFinishes(t *testing.T, d *e2e.Deployment, db database) {
	require.Equal(t, "discarded handed_back parked parked redriving resolved", value[string](db, "select string_agg(state, ' ' order by state) from seen.dead_letters"))
	require.Equal(t, 4, db.count("backlog"))
	f := newFunction(t, succeed)
	d.Configure(dumpConfig(f))
	d.Start("serve")
	api, ctx := d.Client(), d.Context()
	again := succeeds(api.Submit(ctx, "orders", wire.IntakeMessage{ID: only(done).MessageID, Topic: "orders", Body: order(done)}))(t)
	require.Equal(t, 1, again.Duplicates)
	require.Equal(t, order(edited), string(succeeds(api.Body(ctx, succeeds(api.Message(ctx, only(edited).MessageID, ""))(t).ID, 1))(t)))

	succeeds(api.ControlRoute(ctx, "orders", "resume", "restored"))(t)
	succeeds(api.RetryNow(ctx, wire.BulkRequest{All: true}))(t)
	succeeds(api.ControlJob(ctx, value[int64](db, "select id from reprise.jobs where state = 'preview'"), "start", ""))(t)
	// The route of the hand-back is not in this configuration, so its job can only wait.
	db.await(0, "jobs where busy and routes <> '{legacy}'")
	db.await(0, "backlog")
	succeeds(api.Restore(ctx, wire.BulkRequest{All: true}))(t)
	d.MustRun("dlq", "redrive", "--all", "--yes", "--wait")

	for _, body := range []string{order(waiting), editedBody, order(discarded), order(inMidRedrive), order(inPreview), order(held), order(unstarted)} {
		require.Equal(t, 1, f.successes(body), body)
	}
	require.Equal(t, 7, f.callCount(), "what had finished is not delivered again")
	require.Equal(t, "0\n", d.MustRun("dlq", "count"))
}

// clientSpecific matches the lines of a dump that only its own version of Postgres can read, or that name that version.
var clientSpecific = regexp.MustCompile(`(?m)^(\\(un)?restrict .*|SET transaction_timeout.*|--.*)?\n+`)

func TestBackupWithRowsInEveryStateRestoresAndFinishes(t *testing.T) {
	t.Parallel()
	f := newFunction(t, succeed)
	d := e2e.New(t, stacktest.Shared(t), "")
	fillEveryState(t, d, f)
	backup := backUp(t, d)

	db := restore(t, d, backup)
	requireEveryOrderFinishes(t, d, db)
	db.await(1, "jobs where detail like 'route legacy has been removed%'")
	if *saveDump != "" {
		dump := clientSpecific.ReplaceAll(succeeds(os.ReadFile(backup))(t), nil)
		require.NoError(t, os.WriteFile(filepath.Join("testdata", "dumps", *saveDump+".sql"), dump, 0o644))
	}
}

// dumpedTime leaves out 1970, which stands for "long ago".
var dumpedTime = regexp.MustCompile(`2\d{3}-\d\d-\d\d \d\d:\d\d:\d\d`)

// asIfJustMade returns a copy of a dump that was made ten minutes ago. Otherwise its previews and keys would have expired.
func asIfJustMade(t *testing.T, dump string) string {
	text := string(succeeds(os.ReadFile(dump))(t))
	parse := func(at string) time.Time { return succeeds(time.Parse(time.DateTime, at))(t) }
	// Most times are from the moments in which the dump was made. The others are long before, or are due later.
	times := slices.Sorted(slices.Values(dumpedTime.FindAllString(text, -1)))
	age := time.Since(parse(times[len(times)/2])) - 10*time.Minute
	moved := filepath.Join(t.TempDir(), "dump.sql")
	text = dumpedTime.ReplaceAllStringFunc(text, func(at string) string { return parse(at).Add(age).Format(time.DateTime) })
	require.NoError(t, os.WriteFile(moved, []byte(text), 0o600))
	return moved
}

// Temporal has never heard of a committed dump's workflows, so this is also the loss of Temporal's data.
func TestCommittedDumpsMigrateAndFinishWithoutTheirWorkflows(t *testing.T) {
	t.Parallel()
	dumps := succeeds(filepath.Glob(filepath.Join("testdata", "dumps", "*.sql")))(t)
	require.NotEmpty(t, dumps)
	for _, dump := range dumps {
		t.Run(filepath.Base(dump), func(t *testing.T) {
			d := e2e.New(t, stacktest.Shared(t), "")
			db := restore(t, d, asIfJustMade(t, dump))
			// The shared server may know these workflows from an earlier run of this test.
			db.exec(`update reprise.cohorts set workflow_id = workflow_id || gen_random_uuid();
				update reprise.jobs set workflow_id = workflow_id || gen_random_uuid() where busy`)
			requireEveryOrderFinishes(t, d, db)
			require.Zero(t, db.count("dead_letters where reason = 'workflow_ended'"), "they go on in new workflows")
		})
	}
}

func TestWorkflowNewerThanTheBackupCannotTouchOtherMessages(t *testing.T) {
	t.Parallel()
	payments, emails := newFunction(t, succeed), newFunction(t, succeed)
	d := e2e.New(t, stacktest.Shared(t), fmt.Sprintf(`routes:
  payments: {target: {http: {url: %q}}, retry: {schedule: 1h}}
  emails: {target: {http: {url: %q}}, retry: {schedule: 1h}}
`, payments.url, emails.url))
	backup, db := backUp(t, d), openDatabase(t, d)
	bridge := d.Start("bridge")
	submitOrder(t, d, "payments", 0)
	db.await(1, "cohorts where phase = 'started'")
	stale := value[string](db, "select workflow_id from reprise.cohorts")
	bridge.Kill()

	db = restore(t, d, backup)
	d.Start("serve")
	submitOrder(t, d, "emails", 1)
	db.await(1, "cohorts where phase = 'started'")
	temporal := dialTemporal(t)
	require.NoError(t, temporal.SignalWorkflow(t.Context(), stale, "", "redrive", nil))
	require.NoError(t, temporal.GetWorkflow(t.Context(), stale, "").Get(d.Context(), nil))

	require.Zero(t, payments.callCount(), "an email went to the payments target")
	require.Equal(t, 1, db.count("backlog where route = 'emails' and attempts = 1"))
}
