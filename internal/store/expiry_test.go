package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const day = 24 * time.Hour

// keyState is what a first delivery of the message would be told.
func (d *database) keyState(name string) store.KeyState {
	c := d.message("orders", name)
	claims := []store.KeyClaim{{Key: c.Key, Content: c.Content, Claim: store.NewClaim(forever)}}
	return must(d.ClaimKeys(d.ctx, claims))(d)[0].State
}

func TestAKeyIsFreedOnlyByItsOwnMessage(t *testing.T) {
	d := newDatabase(t)
	d.attempt(d.add("m", 1, failed("timeout"))[0], succeeded)
	d.expire(store.Retention{History: forever})
	second := d.add("m", 1, parkedAs(route.Permanent))[0]

	d.expire(store.Retention{Dedupe: forever})
	require.Equal(t, []int64{second}, value[[]int64](d, `select array_agg(id) from reprise.messages`))
	d.expire(store.Retention{})
	require.Equal(t, store.KeyDuplicate, d.keyState("m-0"))
}

func TestAKeyLastsItsWholeRetentionAndNoLongerWhicheverPartitionHasIt(t *testing.T) {
	d := newDatabase(t)
	require.NoError(t, d.SetRetention(d.ctx, store.Retention{Dedupe: 6 * day, History: day, Discarded: day}))
	d.attempt(d.add("retried", 1, failed("timeout"))[0], succeeded)
	d.add("parked", 1, parkedAs(route.Permanent))
	require.Equal(t, store.KeyWon, d.keyState("healthy"))
	d.exec(`update reprise.dedupe set done_at = now(), claim = null, lease_until = null where claim is not null`)
	passDays := func(n int) {
		for range n {
			d.exec(`update reprise.installation set period_began = period_began - interval '1 day 1 second';
				update reprise.dedupe set done_at = done_at - interval '1 day 1 second';
				update reprise.ledger set changed_at = changed_at - interval '1 day 1 second'`)
			require.NoError(t, d.ExpireHistory(d.ctx))
			require.NoError(t, d.ExpireDedupe(d.ctx))
		}
	}

	passDays(5)
	require.Equal(t, 1, value[int](d, `select count(*) from reprise.messages`))
	require.Equal(t, []store.KeyState{store.KeyDuplicate, store.KeyDuplicate}, []store.KeyState{d.keyState("retried-0"), d.keyState("healthy")})
	passDays(1)
	require.Equal(t, 3, value[int](d, `select count(*) from reprise.dedupe_0`), "no row has been deleted yet")
	require.Equal(t, store.KeyWon, d.keyState("healthy"))
	passDays(2)
	require.Zero(t, value[int](d, `select pg_relation_size('reprise.dedupe_0')`))
	require.Equal(t, []store.KeyState{store.KeyDuplicate, store.KeyBusy, store.KeyWon},
		[]store.KeyState{d.keyState("parked-0"), d.keyState("healthy"), d.keyState("retried-0")})
}

func TestAnImportDatedInTheFutureHoldsUpNoExpiry(t *testing.T) {
	d := newDatabase(t)
	c, later := d.message("orders", "future"), time.Now().Add(1000*day)
	letter := store.Letter{Record: store.Record{Message: c.Message, Key: c.Key}, State: view.StateResolved, Reason: "exhausted",
		ReceivedAt: later, FirstParkedAt: later, ParkedAt: later}
	must(d.ImportLetters(d.ctx, []*store.Import{{Letter: letter, Content: c.Content, Policy: c.Entry.Policy}}, oncall, ""))(d)
	d.attempt(d.add("m", 1, failed("timeout"))[0], succeeded)

	d.expire(store.Retention{})
	require.Zero(t, value[int](d, `select count(*) from reprise.messages`))
}

func TestTheAuditTrailRoutesAndPoliciesAreBounded(t *testing.T) {
	d := newDatabase(t)
	d.add("m", 1, parkedAs(route.Permanent))
	for _, wait := range []time.Duration{time.Second, time.Minute} {
		d.register(route.Spec{Name: "orders", Policy: reprise.Schedule(wait)})
	}
	d.register(route.Spec{Name: "cache@host-a", Hosted: true})
	d.exec(`insert into reprise.audit (at, actor, action) select now() - n * interval '1 hour', 'oncall', 'pause'
			from generate_series(12000, 1, -1) n;
		update reprise.routes set seen_at = now() - interval '40 days';
		update reprise.policies set seen_at = now() - interval '40 days'`)
	require.Empty(t, must(d.ConfirmRoutes(d.ctx, []string{"emails"}, nil))(d))

	require.NoError(t, d.SetRetention(d.ctx, store.Retention{Audit: 100*time.Hour + time.Minute}))
	require.NoError(t, d.ExpireTrails(d.ctx))
	require.NoError(t, d.ExpireRoutes(d.ctx, 30*day))

	require.Equal(t, 100, value[int](d, `select count(*) from reprise.audit`))
	require.Equal(t, []string{"emails", "orders"}, must(d.RouteNames(d.ctx))(d))
	require.Equal(t, []string{"emails 1h", "orders 1h", "orders 1m"},
		value[[]string](d, `select array(select route || ' ' || (spec->>'schedule') from reprise.policies order by 1)`),
		"a policy stays while it is its route's newest, or a message has it")
}

func TestAGoProgramSetsTheRetentionOnlyWhereNoServiceWill(t *testing.T) {
	d := newDatabase(t)
	kept := func() time.Duration {
		require.NoError(t, d.SuggestRetention(d.ctx, store.Retention{Dedupe: day}))
		return value[time.Duration](d, `select coalesce(keep_dedupe, '0') from reprise.installation`)
	}
	d.exec(`update reprise.installation set created_at = now() - interval '2 days'`)
	require.Zero(t, kept(), "the routes are a service's")
	d.exec(`update reprise.routes set spec = spec || '{"hosted": true}'`)
	require.Equal(t, day, kept())
	require.NoError(t, d.SetRetention(d.ctx, store.Retention{Dedupe: 30 * day}))
	require.Equal(t, 30*day, kept())
}
