package source_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestAConsumersErrorJoinsItsDeadLetterWhicheverComesFirst(t *testing.T) {
	t.Parallel()
	const exception = "java.lang.IllegalStateException: no stock"
	ways := map[string]func(context.Context, *drain, string, rocketmq.Message) error{
		"as a report": func(ctx context.Context, d *drain, group string, m rocketmq.Message) error {
			return d.Intake.Explain(ctx, []store.ErrorReport{intake.ErrorReportOf(group, new(source.Plain(m)), exception)})
		},
		"with the whole message": func(ctx context.Context, d *drain, _ string, m rocketmq.Message) error {
			_, err := d.Intake.Report(ctx, d.route, []intake.Failure{{Message: source.Plain(m), Error: exception}})
			return err
		},
	}
	for name, tell := range ways {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := brokertest.Shared(t)
			group := b.Subscription(t, 1).Group
			d := startDrain(t, b, only(group), route.Spec{Policy: retries(0), Reads: route.Reads{DeadLettersOf: []string{group}}}, nil)
			early, late := brokertest.Order("orders"), brokertest.Order("orders")

			require.NoError(t, tell(t.Context(), d, group, early))
			deadLetter(t, b, group, early, late)
			b.AwaitLag(t, drainOf(group), 0)
			require.NoError(t, tell(t.Context(), d, group, late))

			d.await(repeated(exception+" "+group, 2), `select string_agg(error || ' ' || (properties->>'REPRISE_GROUP'), ', ')
				from reprise.ledger join reprise.messages using (id)`)
			require.Equal(t, 1, enginetest.Value[int](d.Engine, `select count(distinct cause_id) from reprise.ledger`))
			require.Equal(t, 2, d.records())
		})
	}
}

func TestAReportJoinsOnlyOnARouteThatDrainsItsGroup(t *testing.T) {
	t.Parallel()
	const group = "ns%shop_eu"
	e := enginetest.New(t)
	m := reprise.Message{ID: "m1", Properties: map[string]string{route.GroupProperty: group}}
	for name, drained := range map[string]string{"named": group, "pattern": "ns%shop*", "other": "ns%shop_", "alike": "ns%_eu"} {
		r := e.Add(route.Spec{Name: name, Policy: retries(0), Reads: route.Reads{DeadLettersOf: []string{drained}}}, nil)
		_, err := e.Intake.Accept(t.Context(), r, []intake.Failure{{Message: m, Error: store.NoReason(group)}})
		require.NoError(t, err)
	}
	require.NoError(t, e.Intake.Explain(t.Context(), []store.ErrorReport{intake.ErrorReportOf(group, &m, "no stock")}))
	require.Equal(t, "named pattern",
		enginetest.Value[string](e, `select string_agg(route, ' ' order by route) from reprise.ledger where error = 'no stock'`))
}

func TestAReportThatFindsNoDeadLetterExpires(t *testing.T) {
	t.Parallel()
	e := enginetest.New(t)
	report := store.ErrorReport{ReportKey: store.ReportKey{Group: "shop", MessageID: "m1"}, Error: "no stock"}
	require.NoError(t, e.Intake.Explain(t.Context(), []store.ErrorReport{report}))
	require.Equal(t, 1, enginetest.Value[int](e, `select count(*) from reprise.error_reports`))
	e.Expire(store.Retention{})
	require.Zero(t, enginetest.Value[int](e, `select count(*) from reprise.error_reports`))
}

func TestDeadLettersAreReadFromTheTopicThatACloudSavesThemIn(t *testing.T) {
	t.Parallel()
	b := brokertest.Shared(t)
	sub := b.Subscription(t, 2)
	d := startDrain(t, b, source.DeadLetters{Groups: []string{sub.Group}, Topic: sub.Topic}, route.Spec{Policy: retries(0)}, nil)
	b.Store(t, stacktest.Shared(t).Broker, sub.Topic, map[string]string{"DLQ_ORIGIN_TOPIC": "orders", "DLQ_ORIGIN_MESSAGE_ID": "first-id"})
	d.await("first-id orders "+sub.Group, `select coalesce(string_agg(
		concat_ws(' ', message_id, topic, properties->>'REPRISE_GROUP'), ''), '') from reprise.messages`)
}
