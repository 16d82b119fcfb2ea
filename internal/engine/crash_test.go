package engine_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

// With childJournal set, the test binary is a user's program, whose handler exits the process over one message.
// With childSource set too, it is handed all messages at each start, as by a broker that was never acknowledged.
const childJournal, childSource = "ENGINE_TEST_JOURNAL", "ENGINE_TEST_SOURCE"

const (
	fatalMessage = "m-100"
	crashCode    = 42
	crowd        = 201
)

var crashingSpec = route.Spec{Name: "orders", Policy: reprise.Schedule(step, step), Lease: time.Second}

func TestMain(m *testing.M) {
	if os.Getenv(childJournal) != "" {
		log.Fatal(runCrashingProgram())
	}
	os.Exit(m.Run())
}

func runCrashingProgram() error {
	ctx := context.Background()
	journal, err := os.OpenFile(os.Getenv(childJournal), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	e, err := engine.Open(ctx, engine.Options{DatabaseURL: os.Getenv("DATABASE_URL"), TaskQueue: os.Getenv("REPRISE_TASK_QUEUE"),
		Temporal: client.Options{HostPort: os.Getenv("TEMPORAL_ADDRESS"), Namespace: os.Getenv("TEMPORAL_NAMESPACE")}})
	if err != nil {
		return err
	}
	setup := engine.Setup{Spec: crashingSpec, Target: target.Handler(func(_ context.Context, m *reprise.Message) error {
		if m.ID == fatalMessage {
			os.Exit(crashCode)
		}
		time.Sleep(5 * time.Millisecond)
		_, err := fmt.Fprintln(journal, m.ID)
		return err
	})}
	if os.Getenv(childSource) != "" {
		setup.Source = func(ctx context.Context, r *delivery.Route) error {
			var arrivals []intake.Arrival
			for i := range crowd {
				arrivals = append(arrivals, arrival(fmt.Sprint("m-", i), "x"))
			}
			return e.Intake.Deliver(ctx, r, arrivals)
		}
	}
	if _, err := e.AddRoute(ctx, setup); err != nil {
		return err
	}
	return e.Run(ctx, engine.Parts{Sources: true, Worker: &engine.WorkerOptions{}})
}

func TestAMessageThatExitsTheProcessParksAndTheOthersFinish(t *testing.T) {
	for name, source := range map[string]string{"in a retry": "", "in its first delivery": "yes"} {
		t.Run(name, func(t *testing.T) {
			f := prepare(t, crashingSpec, always(nil))
			if source == "" {
				f.Fail(f.orders, "m", crowd)
			}
			journal, crashes := filepath.Join(t.TempDir(), "journal"), 0
			stop := f.Go(func(ctx context.Context) error {
				for {
					program := exec.CommandContext(ctx, os.Args[0])
					program.Env = append(os.Environ(), childJournal+"="+journal, childSource+"="+source,
						"DATABASE_URL="+f.Options.DatabaseURL, "REPRISE_TASK_QUEUE="+f.TaskQueue,
						"TEMPORAL_ADDRESS="+f.Options.Temporal.HostPort, "TEMPORAL_NAMESPACE="+f.Namespace)
					output, err := program.CombinedOutput()
					if ctx.Err() != nil {
						return nil
					}
					if program.ProcessState.ExitCode() != crashCode {
						return fmt.Errorf("%w: %s", err, output)
					}
					crashes++
				}
			})

			f.await(1, "dead_letters")
			f.await(crowd-1, "dedupe where done_at is not null")
			stop()
			require.Equal(t, fatalMessage+" exhausted 3 "+route.Interrupted, enginetest.Value[string](f.Engine,
				`select concat_ws(' ', message_id, reason, attempts, cause) from seen.dead_letters join reprise.messages using (id)`))
			require.Equal(t, 1, enginetest.Value[int](f.Engine, `select count(distinct message) from seen.attempts where outcome = 'unknown'`),
				"no other message is blamed")
			handled, err := os.ReadFile(journal)
			require.NoError(t, err)
			distinct := map[string]bool{}
			for id := range strings.FieldsSeq(string(handled)) {
				distinct[id] = true
			}
			require.Len(t, distinct, crowd-1)
			// Two crashes single it out, and then each of its attempts is one.
			require.LessOrEqual(t, crashes, 2+3)
		})
	}
}
