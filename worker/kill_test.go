package worker_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
	"github.com/reprise-mq/reprise/worker"
)

// With these set, the test binary is a user's program instead.
const childTopic, childGroup = "WORKER_TEST_TOPIC", "WORKER_TEST_GROUP"

func TestMain(m *testing.M) {
	if os.Getenv(childTopic) != "" {
		log.Fatal(runChild())
	}
	brokertest.Main(m)
}

func runChild() error {
	// Its input closes when the test's process ends, however that happens.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	ctx := context.Background()
	w, err := worker.Open(ctx, worker.Config{})
	if err != nil {
		return err
	}
	r := worker.Route{Name: "payments", DedupeKey: "property:payment_id", Policy: retries(3),
		Consume: &worker.Subscription{Topic: os.Getenv(childTopic), Group: os.Getenv(childGroup)}}
	err = w.HandleTx(ctx, r, func(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
		if m.Attempt == 1 && m.Tag == "flaky" {
			return errDown
		}
		// A sequence counts also the transactions that never commit. The first waits to be killed.
		_, err := tx.Exec(ctx, `insert into effects select $1, $2 from pg_sleep(case nextval('begun') when 1 then 8 else random() / 2 end)`,
			m.Properties["payment_id"], m.Attempt)
		return err
	})
	if err != nil {
		return err
	}
	return w.Run(ctx)
}

func (f fixture) startChild() (kill func()) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(append(os.Environ(), stacktest.Shared(f.t).Environ()...), "DATABASE_URL="+f.Options.DatabaseURL,
		"REPRISE_TASK_QUEUE="+f.Options.TaskQueue, childTopic+"="+f.sub.Topic, childGroup+"="+f.sub.Group)
	cmd.Stderr = f.t.Output()
	_, err := cmd.StdinPipe()
	require.NoError(f.t, err)
	require.NoError(f.t, cmd.Start())
	// Both fail only for a process that has already been killed.
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	f.t.Cleanup(kill)
	return kill
}

func TestOneKeyDeliveredFiftyTimesCommitsOnceWhileWorkersAreKilled(t *testing.T) {
	f := newFixture(t)
	const payments, copies = 8, 50
	_, err := f.DB.Exec(t.Context(), `create sequence begun`)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	kills := [2]func(){f.startChild(), f.startChild()}
	for payment := range payments {
		duplicates := make([]rocketmq.Message, copies)
		for i := range duplicates {
			duplicates[i] = f.message([]string{"sound", "flaky"}[payment%2], "pay", map[string]string{"payment_id": fmt.Sprint(payment)})
		}
		f.broker.Publish(t, duplicates...)
		f.await("true", `select (count(*) > $1)::text from seen.dedupe`, payment)
		time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
		victims := []int{random.IntN(len(kills))}
		if payment == 0 {
			f.await("true", `select is_called::text from begun`)
			victims = []int{0, 1}
		}
		for _, victim := range victims {
			kills[victim]()
			kills[victim] = f.startChild()
		}
	}

	f.broker.AwaitLag(t, f.sub, 0)
	f.await(fmt.Sprint(payments), `select count(done_at)::text from seen.dedupe`)
	require.Equal(t, "0 1 2 3 4 5 6 7", enginetest.Value[string](f.Engine, `select string_agg(message, ' ' order by message) from effects`))
	require.Greater(t, enginetest.Value[int](f.Engine, `select last_value from begun`), payments, "no worker died in a transaction")
	require.Zero(t, enginetest.Value[int](f.Engine, `select (select count(*) from seen.backlog) + (select count(*) from seen.dead_letters)`))
}
