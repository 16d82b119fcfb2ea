package stacktest_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func execute(t *testing.T, url, statement string) error {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(t.Context()) }()
	_, err = conn.Exec(t.Context(), statement)
	return err
}

func TestNewDatabaseIsEmptyAndGoesWithItsTest(t *testing.T) {
	t.Parallel()
	env := stacktest.Shared(t)
	var url string
	t.Run("owner", func(t *testing.T) {
		url = env.NewDatabase(t)
		require.NoError(t, execute(t, url, "create table mine ()"))
		require.NoError(t, execute(t, env.NewDatabase(t), "create table mine ()"))
	})
	require.ErrorContains(t, execute(t, url, "select"), "does not exist")
}

func TestPrivateStackKeepsDataThroughAKill(t *testing.T) {
	t.Parallel()
	stack := stacktest.Start(t, "--no-broker", "--no-ui")
	require.Equal(t, []string{
		"DATABASE_URL=" + stack.DatabaseURL,
		"TEMPORAL_ADDRESS=" + stack.TemporalAddress,
		"TEMPORAL_NAMESPACE=default",
	}, stack.Environ())
	url := stack.NewDatabase(t)
	require.NoError(t, execute(t, url, "create table kept ()"))

	stack.Kill(stacktest.Postgres)
	require.Error(t, execute(t, url, "select"))
	stack.Resume(stacktest.Postgres)
	require.NoError(t, execute(t, url, "select from kept"))
	stack.Freeze(stacktest.Postgres) // the cleanup must cope
}

func TestFailedStartSaysWhy(t *testing.T) {
	t.Parallel()
	_, err := localstack.Start(t.Context(), localstack.Config{DataDir: t.TempDir(), Flags: []string{"--rocketmq", "3"}})
	require.ErrorContains(t, err, "choose 5, 5.5 or 4.9")
}

func TestCancelledStartLeavesNoStack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	envFile := filepath.Join(dir, "stack.env")
	require.NoError(t, os.WriteFile(envFile, []byte("DATABASE_URL=stale\n"), 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	_, err := localstack.Start(ctx, localstack.Config{DataDir: dir, Flags: []string{"--no-broker"}})
	require.ErrorIs(t, err, context.Canceled)
	require.NoFileExists(t, envFile)
}
