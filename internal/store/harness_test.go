package store_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/kit/seen"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

const (
	forever = 1000 * time.Hour
	// maxRetries is that of every route here.
	maxRetries = 2
)

var (
	oncall = store.Change{Actor: "oncall"}
	policy = reprise.Schedule(time.Hour).WithMaxRetries(maxRetries)

	succeeded  = route.Result{Outcome: route.Succeeded}
	handedBack = route.Result{Outcome: route.HandedBack, StoredAt: route.Place{Broker: "broker-a", Topic: "%RETRY%shop", Offset: 7}}
)

func failed(why string) route.Result {
	return route.Result{Outcome: route.Failed, Error: why + " (in full)", Cause: why}
}

// database is a migrated store that only its test changes. Nothing runs on it.
type database struct {
	*store.Store
	t   *testing.T
	ctx context.Context
	url string
	sql *pgxpool.Pool
	// policies has the ID of each route's policy.
	policies map[string]int32
}

func openDatabase(t *testing.T, url string) *database {
	s, err := store.Open(t.Context(), stacktest.Shared(t).Pooled(t, url))
	require.NoError(t, err)
	t.Cleanup(s.Close)
	sql, err := pgxpool.New(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(sql.Close)
	return &database{Store: s, t: t, ctx: t.Context(), url: url, sql: sql, policies: map[string]int32{}}
}

// newDatabase has the routes orders and emails.
func newDatabase(t *testing.T) *database {
	t.Parallel()
	d := openDatabase(t, stacktest.Shared(t).NewDatabase(t))
	require.NoError(t, d.Migrate(d.ctx))
	// With a publication, Postgres refuses to update or delete in a table that has no replica identity.
	d.exec(seen.Views + `; create publication everything for all tables`)
	d.register(route.Spec{Name: "orders", Policy: policy})
	d.register(route.Spec{Name: "emails", Policy: policy, Cohort: route.Cohort{MaxSize: 3}})
	// No lease lapses in the first seconds after Postgres starts.
	require.Eventually(t, func() bool { return value[bool](d, `select reprise.lapsed('epoch')`) }, time.Minute, 100*time.Millisecond)
	return d
}

func (d *database) register(spec route.Spec) {
	spec.TaskQueue = "reprise"
	ids, err := d.RegisterRoute(d.ctx, spec.WithDefaults())
	require.NoError(d.t, err)
	d.policies[spec.Name] = ids[route.DefaultPolicy]
}

func (d *database) exec(sql string, args ...any) {
	d.t.Helper()
	_, err := d.sql.Exec(d.ctx, sql, args...)
	require.NoError(d.t, err)
}

func value[T any](d *database, sql string, args ...any) (v T) {
	d.t.Helper()
	require.NoError(d.t, d.sql.QueryRow(d.ctx, sql, args...).Scan(&v), sql)
	return v
}

func rows[T any](d *database, sql string, args ...any) []T {
	d.t.Helper()
	result, err := d.sql.Query(d.ctx, sql, args...)
	require.NoError(d.t, err)
	all, err := pgx.CollectRows(result, pgx.RowToStructByPos[T])
	require.NoError(d.t, err)
	return all
}

// must fails the test if a call's error is not nil.
func must[T any](result T, err error) func(*database) T {
	return func(d *database) T {
		d.t.Helper()
		require.NoError(d.t, err)
		return result
	}
}

// message is not stored yet. Its name is its message ID, its key and its body, and decides its dedupe key.
func (d *database) message(routeName, name string) *store.Claimed {
	m := reprise.Message{Route: routeName, ID: name, Topic: "paid", Keys: []string{name}, Body: []byte(name)}
	c := &store.Claimed{Message: m, Key: uuid.NewSHA1(uuid.Nil, m.Body), Policy: policy}
	c.Content = (&route.Spec{}).Identify(&m, "").Content
	c.Entry.Route, c.Entry.Policy = routeName, d.policies[routeName]
	return c
}

func outcome(c *store.Claimed, result route.Result) store.Outcome {
	o := store.Outcome{Claimed: c, Result: result}
	if !result.Finished() {
		o.Verdict = route.Decide(c.Policy, route.Progress{Retry: int(c.Entry.Retry), Once: c.Entry.Once}, result)
	}
	return o
}

func parkedAs(reason route.Reason) route.Result {
	result := failed("declined")
	result.Park = reason
	return result
}

// add stores n failures on the route orders, named prefix-0 and up, and returns their IDs.
func (d *database) add(prefix string, n int, result route.Result) (ids []int64) {
	failures := make([]store.Outcome, n)
	for i := range failures {
		failures[i] = outcome(d.message("orders", fmt.Sprint(prefix, "-", i)), result)
	}
	for _, admission := range must(d.Admit(d.ctx, failures))(d) {
		require.Equal(d.t, store.KeyWon, admission.State)
		ids = append(ids, admission.ID)
	}
	return ids
}

func (d *database) cohortOf(id int64) int64 {
	return value[int64](d, `select cohort from reprise.ledger where id = $1`, id)
}

// claim takes, as an attempt would, those of a cohort's members that pick chooses.
func (d *database) claim(cohort int64, pick func(id int64) bool) (*store.Claim, []*store.Claimed) {
	var wanted []store.RowVersion
	for _, due := range must(d.DueMembers(d.ctx, cohort, time.Now().Add(forever)))(d) {
		if pick(due.ID) {
			wanted = append(wanted, due.RowVersion)
		}
	}
	claim := store.NewClaim(forever)
	return claim, must(d.ClaimMembers(d.ctx, claim, cohort, wanted))(d)
}

func (d *database) claimOne(id int64) *store.Claimed {
	_, claimed := d.claim(d.cohortOf(id), func(member int64) bool { return member == id })
	require.Len(d.t, claimed, 1)
	return claimed[0]
}

// attempt claims a message and records the result.
func (d *database) attempt(id int64, result route.Result) {
	require.Equal(d.t, []bool{true}, must(d.RecordOutcomes(d.ctx, []store.Outcome{outcome(d.claimOne(id), result)}))(d))
}

func (d *database) lapseClaims() {
	d.exec(`update reprise.claims set lease_until = now() - interval '1 second'`)
}

func (d *database) show(id int64) view.Message {
	d.t.Helper()
	m, _, err := d.Inspect(d.ctx, id)
	require.NoError(d.t, err)
	return m
}

func named(ids ...int64) store.Filter {
	f := store.Filter{IDs: view.IDs{"none"}}
	for _, id := range ids {
		f.IDs = append(f.IDs, fmt.Sprint(id))
	}
	return f
}

// redrive makes a job of what the filter selects and releases all of it.
func (d *database) redrive(f store.Filter, options store.JobOptions, shareWorkflows bool) (job int64, err error) {
	err = d.ChangeJobs(d.ctx, func(tx store.JobTx) error {
		row, err := tx.Create(d.ctx, store.NewJob{Filter: f, Options: options}, oncall)
		if err != nil {
			return err
		}
		job, row.State = row.ID, store.JobRunning
		if err := row.Release(d.ctx, int(row.Counts.Pending), shareWorkflows); err != nil {
			return err
		}
		return row.Save(d.ctx, true, 0)
	})
	return job, err
}

// expire deletes what would go if it were kept for this long, and then keeps everything again.
func (d *database) expire(keep store.Retention) {
	require.NoError(d.t, d.SetRetention(d.ctx, keep))
	require.NoError(d.t, d.ExpireHistory(d.ctx))
	// Keys leave one partition at a time, and there are four.
	for range 4 {
		require.NoError(d.t, d.ExpireDedupe(d.ctx))
	}
	require.NoError(d.t, d.SetRetention(d.ctx, store.Retention{Dedupe: forever, History: forever, Discarded: forever, Audit: forever}))
}

// requireCountsMatchRows compares each kept count with the rows that it counts.
func (d *database) requireCountsMatchRows() {
	d.t.Helper()
	for kept, counted := range map[string]string{
		`select route, state, policy, sum(n) from reprise.route_counts group by 1, 2, 3 having sum(n) <> 0`: `
			select route, state, policy, count(*) from reprise.ledger group by 1, 2, 3`,
		`select route, cause_id, sum(n) from reprise.cause_counts group by 1, 2 having sum(n) <> 0`: `
			select route, cause_id, count(*) from reprise.ledger where state = 'parked' group by 1, 2`,
		`select job, state, sum(n) from reprise.job_counts group by 1, 2 having sum(n) <> 0`: `
			select job, state, count(*) from reprise.job_items group by 1, 2`,
	} {
		asText := func(query string) []string {
			return value[[]string](d, `select array(select counts::text from (`+query+`) counts order by 1)`)
		}
		require.Equal(d.t, asText(counted), asText(kept), kept)
	}
}
