package lambda_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/lambdatest"
	"github.com/reprise-mq/reprise/test/kit/seen"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
	"github.com/reprise-mq/reprise/worker"
	"github.com/reprise-mq/reprise/worker/lambda"
)

const routeTimeout = 8 * time.Second

// TestMain makes this program the function, when the emulator runs it.
func TestMain(m *testing.M) {
	if os.Getenv("AWS_LAMBDA_RUNTIME_API") == "" {
		os.Exit(m.Run())
	}
	book := func(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
		time.Sleep(200 * time.Millisecond)
		_, err := tx.Exec(ctx, `insert into bookings values ($1)`, m.ID)
		return err
	}
	log.Fatal(lambda.Serve(context.Background(), worker.Config{}, func(ctx context.Context, w *worker.Worker) error {
		route := worker.Route{Name: "bookings", Policy: reprise.Schedule(time.Millisecond), Timeout: routeTimeout, Concurrency: 4}
		return w.HandleTx(ctx, route, book)
	}))
}

func deploy(t *testing.T, timeout time.Duration) (*enginetest.Engine, *lambdatest.Function) {
	t.Parallel()
	e, stack := enginetest.New(t), stacktest.Shared(t)
	_, err := e.DB.Exec(t.Context(), `create table bookings (id text)`)
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	program := exec.Command(self)
	program.Env = append(stack.Environ(), "REPRISE_TASK_QUEUE="+e.TaskQueue, "PATH="+os.Getenv("PATH"),
		"DATABASE_URL="+stack.Pooled(t, e.Options.DatabaseURL)+"&pool_max_conns=4")
	return e, lambdatest.Start(t, timeout, program)
}

func TestInvocationsStopInTimeAndTheNextGoesOn(t *testing.T) {
	// Each invocation has 11 seconds at most to begin attempts, and the backlog takes 13.
	const messages = 260
	e, function := deploy(t, routeTimeout+22*time.Second)
	require.Equal(t, "null", function.Invoke())
	first := function.PID()

	// The route outlives any time without an invocation.
	require.NoError(t, e.Store.ExpireRoutes(t.Context(), 0))
	route, err := e.Route(t.Context(), "bookings")
	require.NoError(t, err)
	e.Go(e.RunDispatcher)
	e.Fail(route, "m", messages)

	count := func(from string) int { return enginetest.Value[int](e, seen.Count(from)) }
	invocations := 0
	for deadline := time.Now().Add(enginetest.Patience); enginetest.Value[int](e, `select count(*) from bookings`) < messages; invocations++ {
		require.True(t, time.Now().Before(deadline), "the backlog is not done")
		require.Equal(t, "null", function.Invoke())
		require.Zero(t, count("claims"), "a frozen function holds no message")
	}
	require.Greater(t, invocations, 1)
	require.Equal(t, first, function.PID(), "one process served them all")
	require.Equal(t, fmt.Sprint(messages, messages),
		enginetest.Value[string](e, `select count(*) || ' ' || count(distinct id) from bookings`))
	require.Zero(t, count("attempts where number > 1 and outcome <> 'succeeded'"))
}

func TestAFunctionWithTooShortATimeoutSaysSo(t *testing.T) {
	_, function := deploy(t, routeTimeout+10*time.Second)
	require.Contains(t, function.Invoke(), "an attempt may need 18s")
}

func TestServeOutsideLambdaSaysSo(t *testing.T) {
	require.ErrorContains(t, lambda.Serve(t.Context(), worker.Config{}, nil), "AWS_LAMBDA_RUNTIME_API is not set")
}
