package worker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/workertest"
	"github.com/reprise-mq/reprise/worker"
)

const tick = 50 * time.Millisecond

var errDown = errors.New("the bank is down")

func retries(n int) reprise.Policy { return reprise.Schedule(tick).WithMaxRetries(n) }

// fixture is a database, and a topic for one route to read.
type fixture struct {
	*enginetest.Engine
	t      *testing.T
	broker brokertest.Broker
	sub    rocketmq.Subscription
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	b := brokertest.Shared(t)
	f := fixture{enginetest.New(t), t, b, b.Subscription(t, 4)}
	_, err := f.DB.Exec(t.Context(), `create table effects (message text not null, attempt int not null);
		create table balance (cents int not null); insert into balance values (0)`)
	require.NoError(t, err)
	return f
}

func (f fixture) open() *worker.Worker { return workertest.Open(f.t, f.Engine, f.broker.Cluster) }

func (f fixture) reading(r worker.Route) worker.Route {
	r.Name, r.Consume = "orders", &worker.Subscription{Topic: f.sub.Topic, Group: f.sub.Group}
	return r
}

func (f fixture) run(r worker.Route, handle reprise.Handler) (stop func()) {
	w := f.open()
	require.NoError(f.t, w.Handle(f.t.Context(), f.reading(r), handle))
	return f.Go(w.Run)
}

func (f fixture) await(want, sql string, args ...any) {
	f.t.Helper()
	enginetest.Await(f.Engine, want, sql, args...)
}

func (f fixture) message(tag, body string, properties map[string]string) rocketmq.Message {
	return rocketmq.Message{ID: rocketmq.NewID(), Topic: f.sub.Topic, Tag: tag, Body: []byte(body), Properties: properties}
}

func TestOnePanicInAThousandParksWithItsStack(t *testing.T) {
	f := newFixture(t)
	w := f.open()
	require.NoError(t, w.HandleTx(t.Context(), f.reading(worker.Route{Policy: retries(2)}), func(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
		_, err := tx.Exec(ctx, `insert into effects values ($1, $2)`, m.ID, m.Attempt)
		if string(m.Body) == "message 500" {
			panic("no such customer")
		}
		return err
	}))
	f.Go(w.Run)
	f.broker.Publish(t, brokertest.Numbered(f.sub.Topic, 1000)...)

	f.await("parked exhausted 3", workertest.DeadLetters)
	f.broker.AwaitLag(t, f.sub, 0)
	f.await("999 999", `select count(*) || ' ' || count(distinct message) from effects`)
	why := enginetest.Value[string](f.Engine, `select error from seen.dead_letters`)
	require.Contains(t, why, "panic: no such customer")
	require.Contains(t, why, "worker_test.go")
}

func TestHandlerThatOutlivesItsTimeoutCommitsNothing(t *testing.T) {
	f := newFixture(t)
	var (
		wake  = make(chan struct{})
		stale = make(chan struct{})
		w     = f.open()
	)
	r := f.reading(worker.Route{Policy: retries(100), Timeout: time.Second})
	require.NoError(t, w.HandleTx(t.Context(), r, func(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
		// The first attempt ignores its context, and holds the row that the next ones need.
		if m.Attempt == 1 {
			ctx = context.WithoutCancel(ctx)
			defer close(stale)
			defer func() { <-wake }()
		}
		_, err := tx.Exec(ctx, `with paid as (update balance set cents = cents + 100) insert into effects values ($1, $2)`, m.ID, m.Attempt)
		return err
	}))
	stop := f.Go(w.Run)
	f.broker.Publish(t, brokertest.Order(f.sub.Topic))

	f.await("1", `select count(*)::text from seen.attempts where outcome = 'succeeded'`)
	before := enginetest.Value[string](f.Engine, workertest.Attempts)
	close(wake)
	<-stale
	stop()
	f.await("0", `select count(*)::text from pg_stat_activity where datname = current_database() and state like 'idle in transaction%'`)
	f.await("100", `select cents::text from balance`)
	f.await("true", `select (attempt > 1)::text from effects`)
	f.await(before, workertest.Attempts)
	f.await("timed out after 1s", `select error from seen.attempts where number = 1`)
}

func TestHandlerThatMisusesItsTransactionFails(t *testing.T) {
	f := newFixture(t)
	w := f.open()
	require.NoError(t, w.HandleTx(t.Context(), f.reading(worker.Route{Policy: retries(0)}), func(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
		_, _ = tx.Exec(ctx, `update balance set cents = 100`)
		switch m.Tag {
		case "commits":
			return tx.Commit(ctx)
		case "hides-an-error":
			_, _ = tx.Exec(ctx, `select 1 / 0`)
		case "leaves-rows-open":
			_, _ = tx.Query(ctx, `select 1`)
		}
		return nil
	}))
	f.Go(w.Run)
	f.broker.Publish(t, f.message("commits", "1", nil), f.message("hides-an-error", "2", nil), f.message("leaves-rows-open", "3", nil))

	f.await("3", `select count(*)::text from seen.dead_letters where error like '%handler%'`)
	f.await("0", `select cents::text from balance`)
}

func TestHandlerWhoseOwnQueryTimeoutClosesItsConnectionFails(t *testing.T) {
	f := newFixture(t)
	w := f.open()
	require.NoError(t, w.HandleTx(t.Context(), f.reading(worker.Route{Policy: retries(1)}), func(ctx context.Context, tx pgx.Tx, m *reprise.Message) error {
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		_, err := tx.Exec(ctx, `select pg_sleep(5)`)
		return map[string]error{"returns": err, "replaces": errDown, "hides": nil}[m.Tag]
	}))
	f.Go(w.Run)
	f.broker.Publish(t, f.message("returns", "1", nil), f.message("replaces", "2", nil), f.message("hides", "3", nil))

	f.await("3", `select count(*)::text from seen.dead_letters where reason = 'exhausted' and attempts = 2`)
	f.broker.AwaitLag(t, f.sub, 0)
}

func TestHandlersSteerRetriesAndWaitingMessagesKeepTheirPolicy(t *testing.T) {
	f := newFixture(t)
	var (
		mu    sync.Mutex
		calls = map[string][]time.Time{}
	)
	handle := func(_ context.Context, m *reprise.Message) error {
		mu.Lock()
		defer mu.Unlock()
		calls[m.Tag] = append(calls[m.Tag], time.Now())
		switch {
		case m.Tag == "invalid":
			return reprise.Permanent(errors.New("no such account"))
		case m.Tag == "limited" && m.Attempt == 1:
			return fmt.Errorf("%w: %w", errDown, reprise.RetryAfter(4*time.Second))
		}
		return errDown
	}
	stop := f.run(worker.Route{Policy: retries(3)}, handle)
	f.broker.Publish(t, f.message("invalid", "1", nil))
	f.await("parked permanent 1", workertest.DeadLetters)
	f.broker.Publish(t, f.message("limited", "2", nil))
	f.await("2", `select count(*)::text from reprise.messages`)
	stop()

	f.run(worker.Route{Policy: retries(1)}, handle)
	f.broker.Publish(t, f.message("newer", "3", nil))
	f.await("parked permanent 1, parked exhausted 4, parked exhausted 2", workertest.DeadLetters)
	mu.Lock()
	defer mu.Unlock()
	require.Len(t, calls["invalid"], 1)
	require.GreaterOrEqual(t, calls["limited"][1].Sub(calls["limited"][0]), 4*time.Second)
}

func TestRulesChooseAPolicyByTagOrProperty(t *testing.T) {
	f := newFixture(t)
	payment := map[string]string{"biz_type": "payment"}
	f.run(worker.Route{Policy: retries(1), Rules: []worker.Rule{{Tag: "log", Policy: retries(0)}, {Properties: payment, Policy: retries(3)}}},
		func(context.Context, *reprise.Message) error { return errDown })
	f.broker.Publish(t, f.message("", "plain", nil), f.message("log", "both", payment), f.message("paid", "payment", payment))

	f.await("both 1, plain 2, payment 4", `select coalesce(string_agg(convert_from(body, 'utf8') || ' ' || attempts, ', ' order by attempts), '')
		from seen.dead_letters join reprise.messages using (id)`)
}

func TestTimeoutParksWhatIsUnsafeToRepeat(t *testing.T) {
	f := newFixture(t)
	var calls atomic.Int64
	f.run(worker.Route{Policy: retries(5), UnsafeToRepeat: true, Timeout: time.Second}, func(ctx context.Context, m *reprise.Message) error {
		if calls.Add(1); m.Attempt == 1 {
			return errDown
		}
		<-ctx.Done()
		return ctx.Err()
	})
	f.broker.Publish(t, brokertest.Order(f.sub.Topic))

	f.await("parked outcome_unknown 2", workertest.DeadLetters)
	f.await("1 failed, 2 unknown", workertest.Attempts)
	require.EqualValues(t, 2, calls.Load())
}

func TestBusinessKeyDropsADuplicateAndParksAConflict(t *testing.T) {
	f := newFixture(t)
	var calls atomic.Int64
	f.run(worker.Route{DedupeKey: "json:order.id"}, func(context.Context, *reprise.Message) error {
		calls.Add(1)
		return nil
	})
	const order = `{"order": {"id": 7, "cents": %d}}`
	f.broker.Publish(t, f.message("", fmt.Sprintf(order, 100), nil))
	f.broker.AwaitLag(t, f.sub, 0)
	f.broker.Publish(t, f.message("", fmt.Sprintf(order, 100), nil), f.message("", fmt.Sprintf(order, 999), nil),
		f.message("", "no key", nil), f.message("", "no key", nil))

	f.broker.AwaitLag(t, f.sub, 0)
	f.await("parked conflict 0", workertest.DeadLetters)
	f.await(fmt.Sprintf(order, 999), `select convert_from(body, 'utf8') from reprise.messages`)
	require.EqualValues(t, 3, calls.Load())
}

func TestJavaBatchesAndCompressedBodiesArrivePlain(t *testing.T) {
	f := newFixture(t)
	var twins, large atomic.Int64
	twin, compressible := brokertest.Order(f.sub.Topic), brokertest.Order(f.sub.Topic)
	compressible.Body = bytes.Repeat([]byte("订单 paid "), 10_000)
	f.run(worker.Route{Policy: retries(1)}, func(_ context.Context, m *reprise.Message) error {
		switch {
		case m.Attempt == 1:
			return errDown
		case bytes.Equal(m.Body, twin.Body):
			twins.Add(1)
		case bytes.Equal(m.Body, compressible.Body):
			large.Add(1)
		}
		return nil
	})
	f.broker.Java.Send(t, javatest.ProducerConfig{Batch: true}, twin, twin, twin)
	f.broker.Java.Send(t, javatest.ProducerConfig{Compression: "ZLIB"}, compressible)
	f.broker.Java.Send(t, javatest.ProducerConfig{Compression: "LZ4"}, compressible)
	bomb := rocketmq.Message{Topic: f.sub.Topic, Body: make([]byte, rocketmq.MaxBodyBytes+1)}
	f.broker.Java.Send(t, javatest.ProducerConfig{Compression: "ZSTD"}, compressible, bomb)

	f.await("6", `select count(*)::text from seen.attempts where outcome = 'succeeded'`)
	f.await("parked undecodable 1", workertest.DeadLetters)
	require.EqualValues(t, []int64{3, 3}, []int64{twins.Load(), large.Load()})
}

func TestReplicasShareAGroupWithAJavaConsumer(t *testing.T) {
	f := newFixture(t)
	var handled [2]sync.Map
	for i := range handled {
		f.run(worker.Route{}, func(_ context.Context, m *reprise.Message) error {
			handled[i].Store(m.ID, true)
			return nil
		})
	}
	java := f.broker.Java.StartConsumer(t, javatest.ConsumerConfig{Group: f.sub.Group, Topic: f.sub.Topic})
	// shares sends to every queue, and counts who got the messages.
	shares := func() (counts [3]int) {
		sent := brokertest.Numbered(f.sub.Topic, 40)
		f.broker.Publish(t, sent...)
		require.Eventually(t, func() bool {
			counts = [3]int{}
			seenByJava := map[string]bool{}
			for _, m := range java.Deliveries() {
				seenByJava[m.ID] = true
			}
			for _, m := range sent {
				_, first := handled[0].Load(m.ID)
				_, second := handled[1].Load(m.ID)
				if !first && !second && !seenByJava[m.ID] {
					return false
				}
				for i, seen := range []bool{first, second, seenByJava[m.ID]} {
					if seen {
						counts[i]++
					}
				}
			}
			return true
		}, enginetest.Patience, tick, "a queue is not being read")
		return counts
	}
	for deadline := time.Now().Add(enginetest.Patience); ; {
		counts := shares()
		if min(counts[0], counts[1], counts[2]) > 0 && counts[0]+counts[1]+counts[2] == 40 {
			break
		}
		require.True(t, time.Now().Before(deadline), "the three never divided the queues among them: %v", counts)
	}
	java.Stop()
	require.Zero(t, shares()[2])
}

func TestEachBroadcastInstanceAndADeadLetterRouteGetTheMessage(t *testing.T) {
	f := newFixture(t)
	w := f.open()
	routes := []worker.Route{{Name: "drained", DeadLettersOf: []string{f.sub.Group}}}
	for _, instance := range []string{"host-a", "host-b.example"} {
		routes = append(routes, worker.Route{Name: "cache", Consume: &worker.Subscription{Topic: f.sub.Topic, Group: f.sub.Group, Instance: instance}})
	}
	for _, r := range routes {
		r.Policy = retries(1)
		require.NoError(t, w.Handle(t.Context(), r, func(context.Context, *reprise.Message) error { return errDown }))
	}
	f.Go(w.Run)
	deadLetters := rocketmq.DeadLetterTopic(f.sub.Group)
	require.NoError(t, f.broker.Admin.CreateTopic(t.Context(), deadLetters, 1))
	f.broker.Publish(t, brokertest.Order(f.sub.Topic), brokertest.Order(deadLetters))

	f.await("cache@host-a cache@host-b.example drained", `select coalesce(string_agg(route, ' ' order by route), '') from seen.dead_letters`)
}

func TestStopLetsCallsFinish(t *testing.T) {
	f := newFixture(t)
	began, finish := make(chan struct{}), make(chan struct{})
	stop := f.run(worker.Route{Timeout: enginetest.Patience}, func(ctx context.Context, _ *reprise.Message) error {
		close(began)
		<-finish
		return ctx.Err()
	})
	f.broker.Publish(t, brokertest.Order(f.sub.Topic))
	<-began
	time.AfterFunc(time.Second, func() { close(finish) })
	stop()

	require.True(t, enginetest.Value[bool](f.Engine, `select done_at is not null from seen.dedupe`))
	f.broker.AwaitLag(t, f.sub, 0)
}

func TestRoutesThatCannotWorkAreRefused(t *testing.T) {
	f := newFixture(t)
	f.Add(route.Spec{Name: "configured"}, nil)
	w := f.open()
	handle := func(context.Context, pgx.Tx, *reprise.Message) error { return nil }
	for want, r := range map[string]worker.Route{
		"route name":             {Name: "two words"},
		"belongs to the service": {Name: "configured"},
		"max_connections":        {Name: "greedy", Concurrency: 10_000},
		"not both":               {Name: "both", Consume: &worker.Subscription{Topic: "a", Group: "b"}, DeadLettersOf: []string{"b"}},
		"separate tags with ||":  {Name: "tags", Consume: &worker.Subscription{Topic: "a", Group: "b", Tags: "paid, refunded"}},
		"group name":             {Name: "nameless", DeadLettersOf: []string{""}},
	} {
		require.ErrorContains(t, w.HandleTx(t.Context(), r, handle), want)
	}
}
