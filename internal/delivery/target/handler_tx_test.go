package target_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// shop is a database as the role "reprise" sees it. A table "messages" is both in the user's schema and in
// Reprise's, where it stands in for the done marks.
type shop struct {
	t *testing.T
	// handlers has one connection, so that each handler gets what the one before left.
	handlers, db *pgxpool.Pool
}

func newShop(t *testing.T, settings map[string]string) shop {
	t.Parallel()
	address := stacktest.Shared(t).NewDatabase(t)
	db, err := pgxpool.New(t.Context(), address)
	require.NoError(t, err)
	t.Cleanup(db.Close)
	// pg_monitor is a role that every server has, and that has no right to Reprise's schema.
	_, err = db.Exec(t.Context(), `create schema reprise; create table reprise.messages (id text);
		create table public.messages (id text, author text default current_user, unique (id) deferrable initially deferred);
		grant all on public.messages to pg_monitor`)
	require.NoError(t, err)

	config, err := pgxpool.ParseConfig(address)
	require.NoError(t, err)
	require.Equal(t, "reprise", config.ConnConfig.User)
	config.MaxConns = 1
	for name, value := range settings {
		config.ConnConfig.RuntimeParams[name] = value
	}
	handlers, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(handlers.Close)
	return shop{t, handlers, db}
}

func (s shop) deliver(to target.Target, id string, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(s.t.Context(), timeout)
	defer cancel()
	markDone := func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `insert into reprise.messages values ($1)`, id)
		return err
	}
	return to.Deliver(ctx, &target.Delivery{Message: &reprise.Message{ID: id, IdempotencyKey: id}, MarkDone: markDone})
}

// running is a handler that runs sql, with ID standing for the message's.
func (s shop) running(sql string) target.Target {
	return target.TxHandler(s.handlers, func(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
		_, err := tx.Exec(ctx, strings.ReplaceAll(sql, "ID", "'"+m.ID+"'"))
		return err
	})
}

func (s shop) run(id, sql string) error { return s.deliver(s.running(sql), id, time.Minute) }

func (s shop) value(sql string) (text string) {
	require.NoError(s.t, s.db.QueryRow(s.t.Context(), sql).Scan(&text))
	return text
}

// state lists the user's rows with their authors, and then the done marks.
func (s shop) state() string {
	return s.value(`select concat((select string_agg(id || ':' || author, ' ' order by id) from public.messages), ' | ',
		(select string_agg(id, ' ' order by id) from reprise.messages))`)
}

const insert = `insert into messages values (ID)`

func TestHandlerThatChangesItsSettingsCommitsAndAffectsNoOther(t *testing.T) {
	for change, author := range map[string]string{
		"set local role pg_monitor":                    "pg_monitor",
		"set role pg_monitor":                          "pg_monitor",
		"set local session authorization pg_monitor":   "pg_monitor",
		"set session authorization pg_monitor":         "pg_monitor",
		"set search_path = pg_catalog":                 "reprise",
		"set transaction isolation level serializable": "reprise",
	} {
		t.Run(change, func(t *testing.T) {
			s := newShop(t, nil)
			require.NoError(t, s.run("a", change+`; insert into public.messages values (ID)`))
			require.NoError(t, s.run("b", insert))
			require.Equal(t, "a:"+author+" b:reprise | a b", s.state())
		})
	}
}

func TestHandlerThatSpoilsItsTransactionFailsAndTheAttemptCounts(t *testing.T) {
	s := newShop(t, nil)
	for sql, because := range map[string]string{
		insert + `; set transaction read only`:                      "read-only transaction",
		insert + `;` + insert:                                       "duplicate key",
		insert + `; alter table reprise.messages rename to another`: "could not take the done mark",
		insert + `; rollback`:                                       "ended its transaction",
	} {
		err := s.run("a", sql)
		require.ErrorContains(t, err, because)
		require.NotErrorIs(t, err, target.ErrNotAttempted)
	}
	require.Equal(t, " | ", s.state())

	_, permanent := errors.AsType[*reprise.PermanentError](s.run("a", insert+`; commit`))
	require.True(t, permanent, "a retry would write the row again")
}

func TestHandlerThatAlwaysBreaksItsConnectionIsExcusedOnlyOnce(t *testing.T) {
	s := newShop(t, nil)
	to := s.running(`select pg_terminate_backend(pg_backend_pid())`)
	require.ErrorIs(t, s.deliver(to, "a", time.Minute), target.ErrNotAttempted)
	for range 2 {
		err := s.deliver(to, "a", time.Minute)
		require.ErrorContains(t, err, "terminating connection")
		require.NotErrorIs(t, err, target.ErrNotAttempted)
	}
}

func TestReadOnlyConnectionIsReplacedAndUsesUpNoRetry(t *testing.T) {
	s := newShop(t, nil)
	require.NoError(t, s.run("a", `set default_transaction_read_only = on`))
	require.ErrorIs(t, s.run("b", insert), target.ErrNotAttempted)
	require.NoError(t, s.run("b", insert))
}

func TestHandlersThatHangDoNotUseUpThePool(t *testing.T) {
	s := newShop(t, nil)
	for _, sql := range []string{`lock table messages`, `lock table messages; select pg_sleep(600)`} {
		hangs := target.TxHandler(s.handlers, func(ctx context.Context, tx pgx.Tx, _ *reprise.Message) error {
			_, err := tx.Exec(context.WithoutCancel(ctx), sql)
			<-t.Context().Done()
			return err
		})
		for hung := 0; hung < 2; {
			// On a slow machine the time may run out before the handler is called.
			if err := s.deliver(hangs, "hangs", brief); !errors.Is(err, target.ErrNotAttempted) {
				require.ErrorIs(t, err, context.DeadlineExceeded)
				hung++
			}
			require.NoError(t, s.run("free", `lock table messages`))
		}
	}
}

func TestReprisesTablesHideNoneOfTheUsers(t *testing.T) {
	for _, path := range []string{`"$user", public`, `Reprise,public`, `"a,""b", "reprise", $user, public`} {
		t.Run(path, func(t *testing.T) {
			s := newShop(t, map[string]string{"search_path": path})
			require.NoError(t, s.run("a", insert))
			require.NoError(t, s.run("b", `delete from messages`))
			require.Equal(t, " | a b", s.state())
		})
	}
}

func TestHandlersTransactionHasAnIdleLimitThatEndsWithIt(t *testing.T) {
	s := newShop(t, nil)
	const settings = `select current_setting('search_path'), setting::int from pg_settings
		where name = 'idle_in_transaction_session_timeout'`
	var (
		path  string
		limit int
	)
	to := target.TxHandler(s.handlers, func(ctx context.Context, tx pgx.Tx, _ *reprise.Message) error {
		return tx.QueryRow(ctx, settings).Scan(&path, &limit)
	})
	require.NoError(t, s.deliver(to, "a", time.Hour))
	require.InDelta(t, time.Hour.Milliseconds(), limit, float64(5*time.Minute.Milliseconds()))

	require.NoError(t, s.handlers.QueryRow(t.Context(), settings).Scan(&path, &limit))
	require.Equal(t, `"$user", public`, path)
	require.Zero(t, limit)
}
