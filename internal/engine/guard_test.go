package engine_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

func arrival(id, body string) intake.Arrival {
	return intake.Arrival{Message: reprise.Message{ID: id, Topic: "orders", Body: []byte(body)}}
}

func (f *fixture) deliver(arrivals ...intake.Arrival) {
	assert.NoError(f.t, f.Intake.Deliver(f.t.Context(), f.orders, arrivals))
}

func TestConcurrentDuplicatesAreDeliveredOnceButCollidingIDsAreNot(t *testing.T) {
	f := prepare(t, route.Spec{Lease: time.Second}, func(context.Context, *reprise.Message) error {
		// Longer than the lease, which must be renewed.
		time.Sleep(2 * time.Second)
		return nil
	})
	var consumers sync.WaitGroup
	for range 10 {
		consumers.Go(func() { f.deliver(arrival("same", "a"), arrival("same", "a"), arrival("same", "b")) })
	}
	consumers.Wait()

	require.Equal(t, 2, f.total())
	require.Equal(t, 2, f.count("dedupe where done_at is not null"))
	require.Zero(t, f.count("messages"))
}

func TestBusinessKeyWithAnotherBodyIsParkedAsAConflict(t *testing.T) {
	f := prepare(t, route.Spec{Dedupe: route.Dedupe{Key: "json:payment"}}, always(nil))
	f.deliver(arrival("a", `{"payment":1,"amount":5}`))
	for range 2 {
		f.deliver(arrival("resent", `{"payment":1,"amount":5}`), arrival("changed", `{"payment":1,"amount":6}`),
			arrival("keyless-1", `{}`), arrival("keyless-2", `{}`))
	}

	require.Equal(t, 3, f.total())
	require.Empty(t, f.of("resent"))
	require.Equal(t, "changed conflict", enginetest.Value[string](f.Engine,
		`select string_agg(message_id || ' ' || reason, ',') from seen.dead_letters join reprise.messages using (id)`))
}

func TestFirstDeliveryCutOffByACrashIsRepeatedOnlyWhereThatIsSafe(t *testing.T) {
	for name, unsafe := range map[string]bool{"safe": false, "unsafe": true} {
		t.Run(name, func(t *testing.T) {
			f := prepare(t, route.Spec{UnsafeToRepeat: unsafe}, always(nil))
			// What a bridge leaves behind when it dies: one message in mid-delivery, one only claimed.
			for _, a := range []intake.Arrival{arrival("begun", "x"), arrival("claimed", "x")} {
				id := f.orders.Identify(&a.Message, "")
				claim := store.NewClaim(step)
				_, err := f.Store.ClaimKeys(t.Context(), []store.KeyClaim{{Key: id.Key, Content: id.Content, Claim: claim}})
				require.NoError(t, err)
				if unsafe && a.Message.ID == "begun" {
					require.NoError(t, f.Store.MarkBeginning(t.Context(), &store.Claimed{Key: id.Key, Token: claim.Token}, store.Unsuspected, true))
				}
			}

			f.deliver(arrival("begun", "x"), arrival("claimed", "x"))

			require.Len(t, f.of("claimed"), 1)
			require.Equal(t, unsafe, len(f.of("begun")) == 0)
			require.Equal(t, unsafe, f.count("dead_letters where reason = 'outcome_unknown'") == 1)
		})
	}
}

func TestMessageIsRetriedByteForByteEvenIfPostgresTextCannotHoldIt(t *testing.T) {
	sent := reprise.Message{ID: "a\x00\xff", Topic: "订单", Tag: "\xfe", Keys: []string{"k\x00", "k"}, Flag: 3,
		Properties: map[string]string{"p\x00": "\xff", "q": "v"}, Body: []byte{0, 0xff, 1}, BornAt: time.UnixMilli(1700000000123)}
	seen := make(chan reprise.Message, 2)
	f := start(t, route.Spec{Policy: reprise.Schedule(step)}, func(_ context.Context, m *reprise.Message) error {
		if seen <- *m; m.Attempt == 1 {
			panic("bad \x00\xff byte")
		}
		return nil
	})
	f.deliver(intake.Arrival{Message: sent})
	f.await(1, "attempts where outcome = 'succeeded'")

	first, second := <-seen, <-seen
	require.True(t, sent.BornAt.Equal(second.BornAt))
	sent.Route, sent.Attempt, sent.IdempotencyKey, sent.BornAt = "orders", 2, first.IdempotencyKey, second.BornAt
	require.Equal(t, sent, second)
}

func TestExpiryRemovesOnlyWhatIsFinished(t *testing.T) {
	f := start(t, route.Spec{Policy: reprise.Schedule(step, time.Hour)}, func(_ context.Context, m *reprise.Message) error {
		switch m.ID {
		case "waiting-0":
			return errDeclined
		case "parked-0", "discarded-0":
			return reprise.Permanent(errDeclined)
		}
		return nil
	})
	f.Fail(f.orders, "done", 6000)
	for _, kind := range []string{"waiting", "parked", "discarded"} {
		f.Fail(f.orders, kind, 1)
	}
	f.await(6003, "attempts where number = 2")
	f.signal(enginetest.Value[string](f.Engine, `select workflow_id from seen.dead_letters order by id desc limit 1`), "discard",
		map[string]string{"message_id": "discarded-0"})
	f.await(1, "dead_letters where state = 'discarded'")
	expire := func(finished, discarded time.Duration) string {
		f.Expire(store.Retention{Dedupe: finished, History: finished, Discarded: discarded})
		return enginetest.Value[string](f.Engine, `select string_agg(distinct split_part(message_id, '-', 1), ' ') from reprise.messages`)
	}

	require.Equal(t, "discarded done parked waiting", expire(time.Hour, time.Hour))
	require.Equal(t, 6003, f.count("dedupe"))
	require.Equal(t, "discarded parked waiting", expire(0, time.Hour))
	require.Equal(t, "parked waiting", expire(0, 0))
	require.Equal(t, []int{2, 4, 1}, []int{f.count("dedupe"), f.count("attempts where message in (select id from reprise.ledger)"), f.count("dead_letters")})
}

func TestBrokenConnectionInAHandlersTransactionUsesUpNoRetry(t *testing.T) {
	f := prepare(t, route.Spec{}, always(nil))
	var broken atomic.Bool
	payments := f.Add(route.Spec{Name: "payments"}, target.TxHandler(f.DB, func(ctx context.Context, tx pgx.Tx, _ *reprise.Message) error {
		_, err := tx.Exec(ctx, `select pg_terminate_backend(pg_backend_pid()) where not $1`, broken.Swap(true))
		return err
	}))

	require.NoError(t, f.Intake.Deliver(t.Context(), payments, []intake.Arrival{arrival("m", "x")}))

	require.Equal(t, 1, f.count("dedupe where done_at is not null"))
	require.Zero(t, f.count("attempts"))
}
