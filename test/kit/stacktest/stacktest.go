// Package stacktest gives tests real Postgres, Temporal and RocketMQ servers:
// those of the stack that all tests share, or a private stack to break.
package stacktest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/localstack"
)

const databaseTimeout = 3 * time.Minute

const howToShare = `These tests need real servers. Run "make test", or start them once and point the tests at them:
  make build
  bin/reprise-stack --data-dir .local/test --pooler --delay-levels "1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s 1s" &
  export REPRISE_TEST_STACK=$PWD/.local/test`

// Env says where a stack's servers are.
type Env localstack.Env

// Shared returns the stack whose data directory $REPRISE_TEST_STACK names.
// Other tests use it at the same time, so keep apart with Name and NewDatabase.
func Shared(t testing.TB) Env {
	t.Helper()
	dir := os.Getenv("REPRISE_TEST_STACK")
	if dir == "" {
		t.Fatalf("REPRISE_TEST_STACK is not set. %s", howToShare)
	}
	env, err := localstack.ReadEnv(dir)
	require.NoError(t, err, howToShare)
	return Env(env)
}

// Environ returns the addresses as KEY=VALUE pairs, to append to os.Environ
// for a child process.
func (e Env) Environ() []string {
	return localstack.Env(e).Environ()
}

// NewDatabase returns the URL of a new, empty database that is dropped when the
// test ends.
func (e Env) NewDatabase(t testing.TB) string {
	t.Helper()
	name := e.createDatabase(t)
	t.Cleanup(func() { e.execute(t, "drop database "+name+" with (force)") })
	return e.databaseURL(t, name)
}

// Pooled returns the URL that leads to the same database through the stack's PgBouncer.
// If the stack has none, or the database is elsewhere, that is the URL as it is.
func (e Env) Pooled(t testing.TB, databaseURL string) string {
	t.Helper()
	direct, err := url.Parse(e.DatabaseURL)
	require.NoError(t, err)
	if e.Pooler == "" {
		return databaseURL
	}
	return strings.Replace(databaseURL, "@"+direct.Host+"/", "@"+e.Pooler+"/", 1)
}

func (e Env) createDatabase(t testing.TB) string {
	t.Helper()
	name := "test_" + uniqueSuffix()
	e.execute(t, "create database "+name)
	return name
}

func (e Env) databaseURL(t testing.TB, name string) string {
	t.Helper()
	u, err := url.Parse(e.DatabaseURL)
	require.NoError(t, err)
	u.Path = name
	return u.String()
}

func (e Env) execute(t testing.TB, statement string) {
	t.Helper()
	require.NotEmpty(t, e.DatabaseURL, "this stack has no Postgres")
	// Not t.Context, which has ended by the time cleanups run.
	ctx, cancel := context.WithTimeout(context.Background(), databaseTimeout)
	defer cancel()
	conn, err := pgx.Connect(ctx, e.DatabaseURL)
	require.NoError(t, err)
	defer func() { _ = conn.Close(ctx) }()
	_, err = conn.Exec(ctx, statement)
	require.NoError(t, err)
}

// Name returns prefix plus a random suffix: a route, topic, group or task queue
// name that no other test has. It is logged, to tie server logs to the test.
func Name(t testing.TB, prefix string) string {
	t.Helper()
	name := prefix + "-" + uniqueSuffix()
	t.Logf("using the name %s", name)
	return name
}

func uniqueSuffix() string {
	return strings.ToLower(rand.Text()[:10])
}
