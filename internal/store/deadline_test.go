package store

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestEveryStatementButAMigrationsHasADeadline(t *testing.T) {
	t.Parallel()
	s, err := Open(t.Context(), stacktest.Shared(t).NewDatabase(t))
	require.NoError(t, err)
	defer s.Close()
	require.Equal(t, deadline(workTimeout), s.hot.Config().ConnConfig.Tracer)
	require.Equal(t, deadline(searchTimeout), s.pool.Config().ConnConfig.Tracer)

	config := s.hot.Config()
	config.ConnConfig.Tracer = deadline(100 * time.Millisecond)
	impatient, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	defer impatient.Close()
	const silence = `select pg_sleep(60)::text`
	_, err = impatient.Exec(t.Context(), silence)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	_, err = collect(t.Context(), impatient, pgx.RowTo[string], silence)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	batch := batchByKey()
	batch.Queue(silence)
	require.ErrorIs(t, send(t.Context(), impatient, batch), context.DeadlineExceeded)
	_, err = impatient.Exec(withoutDeadline(t.Context()), `select pg_sleep(0.3)`)
	require.NoError(t, err)
}
