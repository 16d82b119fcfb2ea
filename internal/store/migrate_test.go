package store_test

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/schema"
	"github.com/reprise-mq/reprise/test/kit/seen"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// releasedRows fills the tables of release 0.1.0 with 24,000 messages, a sixth in each of: waiting without a
// workflow, parked on arrival without one, discarded, done, handed back by a retry, and in mid-redrive.
const releasedRows = `
	insert into reprise.routes (name, spec) values ('orders', '{"cohort": {"max_size": 700}}');
	insert into reprise.policies (route, name, spec) values ('orders', 'default', '{"schedule": "1h", "max_retries": 2}');
	insert into reprise.cohorts (id, workflow_id, route, policy, started) values (5, 'orders:cohort:abc', 'orders', 1, true);
	insert into reprise.messages (id, dedupe_key, policy, flag, route, message_id, topic, tag, keys, properties, body)
	select n, gen_random_uuid(), 1, 0, 'orders', 'M' || n, 'paid', '', array['K' || n], '{}', 'body' from generate_series(1, 24000) n;
	insert into reprise.dedupe (key, content, message) select dedupe_key, dedupe_key, id from reprise.messages;
	insert into reprise.attempts (message, number, retry, duration_ms, outcome, error)
	select id, 1, 0, id % 100, 'failed', 'error ' || id % 7 from reprise.messages
	union all select id, 2, 1, 5, case id % 6 when 3 then 'succeeded' else 'handed_back' end, '' from reprise.messages where id % 6 in (3, 4);
	insert into reprise.ledger (id, cohort, due_at, policy, attempts, retry, size, route, cause, started)
	select id, nullif(id % 6, 0), now() + interval '1 hour', 1, 1, 1 - id % 6 / 5, 4, route, 'error', id = 5 from reprise.messages where id % 6 in (0, 5);
	insert into reprise.dead_letters (id, attempts, route, state, wants_workflow, reason, cause_id, cause, error)
	select id, 1, route, case id % 6 when 1 then 'parked' when 2 then 'discarded' else 'redriving' end, id % 6 = 1, 'exhausted',
		left(encode(sha256('error'), 'hex'), 12), 'error', 'error' from reprise.messages where id % 6 in (1, 2, 5);
	create table attempts_before as select message, number, retry, duration_ms, outcome, error, finished_at from reprise.attempts`

func TestAMigrationThatIsInterruptedGoesOnAndKeepsEveryRow(t *testing.T) {
	t.Parallel()
	d := openDatabase(t, stacktest.Shared(t).NewDatabase(t))
	d.exec(`create schema reprise`)
	released := must(goose.NewProvider(goose.DialectPostgres, stdlib.OpenDBFromPool(d.sql), schema.Migrations,
		goose.WithTableName("reprise.migrations")))(d)
	must(released.UpTo(d.ctx, 4))(d)
	d.exec(releasedRows)
	d.exec(`grant select on reprise.messages to public`)
	must(released.UpTo(d.ctx, 5))(d)

	// An uncommitted row with an ID of the second batch makes the migration wait there.
	blocker := must(d.sql.Begin(d.ctx))(d)
	must(blocker.Exec(d.ctx, `insert into reprise.attempts select 15000 / 256, id, now(), 2, 1, 'failed', '', '{}', '{}', '{}'
		from generate_series(15000, 15005) id`))(d)
	ctx, interrupt := context.WithCancel(d.ctx)
	interrupted := make(chan error)
	go func() { interrupted <- d.Migrate(ctx) }()
	require.Eventually(t, func() bool {
		return value[bool](d, `select count(*) > 0 from pg_stat_activity where datname = current_database() and wait_event = 'transactionid'`)
	}, time.Minute, 10*time.Millisecond)
	interrupt()
	require.Error(t, <-interrupted)
	require.Equal(t, 10_000, value[int](d, `select count(*) from reprise.ledger`))
	require.ErrorIs(t, d.CheckSchema(d.ctx), store.ErrSchema)
	require.NoError(t, blocker.Rollback(d.ctx))

	require.NoError(t, d.Migrate(d.ctx))
	d.exec(seen.Views)
	require.Equal(t, "0 waiting 4000, 1 parked 4000, 2 discarded 4000, 3 done 4000, 4 handed_back 4000, 5 redriving 4000",
		value[string](d, `select string_agg(concat_ws(' ', sixth, state, n), ', ' order by sixth)
			from (select id % 6 as sixth, state, count(*) as n from reprise.ledger group by 1, 2) states`))
	d.requireCountsMatchRows()
	require.Zero(t, value[int](d, `select count(*) from attempts_before old full join (
			select unnest(messages) as message, number, retry, unnest(durations_ms) as duration_ms, outcome, errors[1] as error,
				finished_at
			from reprise.attempts) new using (message, number)
		where (old.retry, old.duration_ms, old.outcome, old.error, old.finished_at)
			is distinct from (new.retry, new.duration_ms, new.outcome, new.error, new.finished_at)`))
	require.Equal(t, 8000, value[int](d, `select sum(size) from reprise.cohorts c
		where phase = 'gathering' and size <= 700 and size = (select count(*) from reprise.ledger where cohort = c.id)`))
	require.Equal(t, "orders:cohort:abc", d.show(5).WorkflowID)
	require.True(t, d.claimOne(5).Entry.Started)
	require.Equal(t, []string{"done"}, d.listed(store.Filter{State: "all", Key: "K23997"}))
	require.True(t, value[bool](d, `select has_table_privilege('public', 'reprise.ledger', 'select')`))
}
