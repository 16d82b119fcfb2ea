package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// crashPoint is a place between two steps at which a process is held, and then killed.
type crashPoint struct {
	name, role string
	// call, if set, holds the process in that call of its handler.
	call int64
	// write and when, otherwise, are a trigger's event and condition. It holds the process in that write.
	write, when string
	// commits holds it in the commit instead, which goes through after the kill.
	commits      bool
	acknowledged bool
	// recorded is the calls that end up as attempts 1 to 3. One that is left out was made again.
	recorded []int
}

var crashPoints = []crashPoint{
	{name: "in the first delivery", role: "bridge", call: 1, recorded: []int{2, 3, 4}},
	{name: "before the failure is stored", role: "bridge", write: "insert on reprise.messages", when: "true", recorded: []int{2, 3, 4}},
	{name: "stored but not acknowledged", role: "bridge", write: "insert on reprise.messages", when: "true", commits: true, recorded: []int{1, 2, 3}},
	{name: "acknowledged but without an owner", role: "bridge", write: "insert on reprise.cohorts", when: "new.phase = 'starting'", acknowledged: true, recorded: []int{1, 2, 3}},
	{name: "owned but not started", role: "bridge", write: "update on reprise.cohorts", when: "new.phase = 'starting'", acknowledged: true, recorded: []int{1, 2, 3}},
	{name: "started but not noted", role: "bridge", write: "update on reprise.cohorts", when: "new.phase = 'started'", acknowledged: true, recorded: []int{1, 2, 3}},
	{name: "in a retry", role: "serve", call: 2, acknowledged: true, recorded: []int{1, 3, 4}},
	{name: "before a retry is recorded", role: "serve", write: "insert on reprise.attempts", when: "new.number = 2", acknowledged: true, recorded: []int{1, 3, 4}},
	{name: "retry recorded but Temporal not told", role: "serve", write: "insert on reprise.attempts", when: "new.number = 2", commits: true, acknowledged: true, recorded: []int{1, 2, 3}},
	{name: "before parking", role: "serve", write: "update on reprise.ledger", when: "new.state = 'parked'", acknowledged: true, recorded: []int{1, 2, 4}},
	{name: "parked but Temporal not told", role: "serve", write: "update on reprise.ledger", when: "new.state = 'parked'", commits: true, acknowledged: true, recorded: []int{1, 2, 3}},
}

const trapped = `from pg_stat_activity where datname = current_database() and wait_event = 'advisory'`

// setTrap makes the point's write wait for a lock, until release.
func setTrap(db database, point crashPoint) (release func()) {
	holder, err := pgx.Connect(db.t.Context(), db.d.DatabaseURL)
	require.NoError(db.t, err)
	release = func() { _ = holder.Close(db.t.Context()) }
	db.t.Cleanup(release)
	timing := map[bool]string{true: "deferred", false: "immediate"}[point.commits]
	_, err = holder.Exec(db.t.Context(), fmt.Sprintf(`select pg_advisory_lock(1);
		create function trap() returns trigger language plpgsql as 'begin perform pg_advisory_xact_lock_shared(1); return null; end';
		create constraint trigger trap after %s initially %s for each row when (%s) execute function trap()`, point.write, timing, point.when))
	require.NoError(db.t, err)
	return release
}

func TestKillBetweenAnyTwoStepsLosesNothing(t *testing.T) {
	t.Parallel()
	for _, point := range crashPoints {
		t.Run(point.name, func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int64
			f := newFunction(t, func(string) (int, string) {
				call := calls.Add(1)
				if call == point.call {
					<-t.Context().Done()
				}
				return http.StatusInternalServerError, fmt.Sprintf("call=%d", call)
			})
			orders := newTopic(t, stacktest.Shared(t))
			d, route := deploy(t, f, orders.source()+", retry: {schedule: 100ms 100ms}, lease: 4s")
			db := openDatabase(t, d)
			release, held := func() {}, func() bool { return calls.Load() == point.call }
			if point.write != "" {
				release, held = setTrap(db, point), func() bool { return value[bool](db, "select count(*) > 0 "+trapped) }
			}
			orders.send(0, 1)
			victim := d.Start(point.role)
			d.Eventually("the process is held", held)
			if point.acknowledged {
				d.Eventually("the message is acknowledged", func() bool { return orders.unacknowledged() == 0 })
			}

			victim.Kill()
			if !point.commits {
				db.exec("select pg_terminate_backend(pid, 60000) " + trapped)
			}
			release()
			require.Equal(t, point.acknowledged, orders.unacknowledged() == 0)
			d.Start("serve")

			db.await(1, "dead_letters where state = 'parked' and reason = 'exhausted' and attempts = 3")
			d.Eventually("the message is acknowledged", func() bool { return orders.unacknowledged() == 0 })
			require.Equal(t, point.recorded, value[[]int](db, `select array_agg(substring(error from 'call=(\d+)')::int order by number) from seen.attempts`))
			require.Equal(t, slices.Max(point.recorded), f.callCount())
			require.Equal(t, order(0), value[string](db, `select string_agg(convert_from(body, 'utf8'), ' and ') from reprise.messages`))

			// The one workflow that was ever started still answers for the message.
			temporal := dialTemporal(t)
			f.setAnswer(succeed)
			require.NoError(t, temporal.SignalWorkflow(t.Context(), value[string](db, "select workflow_id from seen.dead_letters"), "", "redrive", nil))
			db.await(1, "dead_letters where state = 'resolved' and attempts = 4")
			db.await(0, "cohorts")
			d.Eventually("Temporal lists one workflow", func() bool {
				found, err := temporal.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: "RepriseRoute = '" + route + "'"})
				return err == nil && found.GetCount() == 1
			})
		})
	}
}
