package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

// reads is how many rows, index entries and index pages of the large tables Postgres reads for work, by its own statistics.
// work gets a store of its own, because a connection is sure to have reported only once it has closed.
func (d *database) reads(work func(*database)) int {
	const name = "measured"
	total := func() int {
		require.Eventually(d.t, func() bool {
			return value[bool](d, `select count(*) = 0 from pg_stat_activity where application_name = $1 and datname = current_database()`, name)
		}, time.Minute, 10*time.Millisecond)
		return value[int](d, `select sum(seq_tup_read + idx_blks_hit + idx_blks_read
				+ (select sum(idx_tup_read) from pg_stat_user_indexes where relid = t.relid))
			from pg_stat_user_tables t join pg_statio_user_tables using (relid, relname) where relname ~ '^(ledger|messages|attempts|dedupe_.|job_items)$'`)
	}
	before := total()
	measured := *d
	measured.Store = must(store.Open(d.ctx, d.url+"&application_name="+name))(d)
	work(&measured)
	measured.Close()
	return total() - before
}

// An incident begins on tables whose statistics say that nothing is waiting or parked, and then fills them in seconds.
func TestWorkReadsInProportionToItselfWhateverTheStatisticsSay(t *testing.T) {
	const (
		storm = 30_000
		batch = 100
	)
	analyze := `analyze reprise.ledger, reprise.messages, reprise.attempts, reprise.dedupe, reprise.job_items`
	for name, prepare := range map[string]struct{ before, after string }{
		"never taken":        {},
		"taken before":       {before: analyze},
		"taken during":       {after: analyze},
		"taken when emptied": {before: `delete from reprise.ledger; delete from reprise.route_counts; ` + analyze},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDatabase(t)
			d.exec(`do $$ declare t regclass; begin
				for t in select oid from pg_class where relnamespace = 'reprise'::regnamespace and relkind = 'r' loop
					execute format('alter table %s set (autovacuum_enabled = off)', t);
				end loop; end $$`)
			var waiting, parked []int64
			d.reads(func(d *database) {
				_, claimed := d.claim(d.cohortOf(d.add("calm", 1000, failed("timeout"))[0]), func(int64) bool { return true })
				var outcomes []store.Outcome
				for _, c := range claimed {
					outcomes = append(outcomes, outcome(c, succeeded))
				}
				must(d.RecordOutcomes(d.ctx, outcomes))(d)
				d.exec(prepare.before)
				waiting, parked = d.add("waiting", storm/2, failed("timeout")), d.add("parked", storm/2, parkedAs(route.Permanent))
				d.exec(prepare.after)
			})
			require.NoError(t, d.SetRetention(d.ctx, store.Retention{Dedupe: forever, History: forever, Discarded: forever}))
			cohort, last := d.cohortOf(waiting[len(waiting)-1]), waiting[len(waiting)-batch:]
			page := view.Page{Limit: batch}

			for _, c := range []struct {
				name string
				work func(*database)
			}{
				{"intake", func(d *database) { d.add("new", batch, failed("timeout")) }},
				{"duplicates", func(d *database) { require.Equal(t, store.KeyDuplicate, d.keyState("parked-7")) }},
				{"claims and outcomes", func(d *database) {
					var rows []store.RowVersion
					for _, id := range last {
						rows = append(rows, store.RowVersion{ID: id, Version: 1})
					}
					var outcomes []store.Outcome
					for i, c := range must(d.ClaimMembers(d.ctx, store.NewClaim(forever), cohort, rows))(d) {
						outcomes = append(outcomes, outcome(c, []route.Result{succeeded, failed("declined"), parkedAs(route.Permanent)}[i%3]))
					}
					require.Len(t, must(d.RecordOutcomes(d.ctx, outcomes))(d), batch)
				}},
				{"parking by ID", func(d *database) { must(d.ParkWaiting(d.ctx, named(waiting[:batch]...), oncall))(d) }},
				{"a job's release", func(d *database) { must(d.redrive(named(parked[:batch]...), store.JobOptions{}, true))(d) }},
				{"a page of dead letters", func(d *database) { must(d.DeadLetters(d.ctx, store.Filter{}, page))(d) }},
				{"a page of a cause", func(d *database) { must(d.DeadLetters(d.ctx, store.Filter{Cause: "timeout"}, page))(d) }},
				{"a page of retries", func(d *database) { must(d.Retries(d.ctx, store.Filter{}, page))(d) }},
				{"the causes", func(d *database) { must(d.Causes(d.ctx, store.Filter{}, 10))(d) }},
				{"the overview", func(d *database) { must(d.RouteStatuses(d.ctx, ""))(d) }},
				{"a search by key", func(d *database) { require.Len(t, d.listed(store.Filter{State: view.AnyState, Key: "parked-700"}), 1) }},
				{"a search by message ID", func(d *database) { require.Len(t, d.listed(store.Filter{MessageID: "parked-700"}), 1) }},
				{"a page of a topic", func(d *database) { must(d.DeadLetters(d.ctx, store.Filter{Topic: "sent"}, page))(d) }},
				{"one message", func(d *database) { d.show(parked[700]) }},
				{"expiry with nothing to expire", func(d *database) { require.NoError(t, d.ExpireHistory(d.ctx)) }},
			} {
				if read := d.reads(c.work); read > 60*batch {
					t.Errorf("%s took %d reads", c.name, read)
				}
			}
			whole := d.reads(func(d *database) { must(d.CountDeadLetters(d.ctx, store.Filter{Body: fmt.Sprint(storm)}))(d) })
			require.Greater(t, whole, storm/2, "the statistics must show a search that does read every dead letter")
		})
	}
}
