package source_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/redrive/confirm"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
	"github.com/reprise-mq/reprise/test/kit/javatest"
)

const stateLog = `select coalesce(string_agg(state, ', ' order by id), '') from reprise.ledger`

func TestConfirmingHandBacks(t *testing.T) {
	t.Parallel()
	runEach(t, brokertest.Shared(t), map[string]func(*testing.T, brokertest.Broker){
		"one that goes round the broker is resolved only once it is handled": confirmAfterBrokerRetries,
		"one that is skipped by an offset reset is unconfirmed":              skippedByReset,
		"one that the broker has lost is parked":                             lostByBroker,
		"one whose failure nobody would see is unconfirmed":                  notDrained,
	})
}

// startConfirming is a route that hands each failure back once. drained is nil if it is not to see dead letters.
func startConfirming(t *testing.T, b brokertest.Broker, group string, drained *source.DeadLetters) *drain {
	d := startDrain(t, b, only(group), route.Spec{Policy: retries(1)}, target.NewGroup(b.Sender, group))
	d.Go(func(ctx context.Context) error {
		confirm.Run(ctx, b.Admin, d.Store, d.route.Name, drained)
		return nil
	})
	return d
}

func (d *drain) onlyLetter() view.Message {
	m, _, err := d.Store.Inspect(d.t.Context(), 1)
	require.NoError(d.t, err)
	return m
}

func confirmAfterBrokerRetries(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	java := b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic, MaxReconsumeTimes: 9})
	d := startConfirming(t, b, sub.Group, new(only(sub.Group)))
	recovers, fails := brokertest.Order(""), brokertest.Order("")
	recovers.Properties["fails"], fails.Properties["fails"] = "8", "99"
	deadLetter(t, b, sub.Group, recovers, fails)

	stateOf := func(m rocketmq.Message) string {
		return enginetest.Value[string](d.Engine, `select coalesce((select state from reprise.ledger
			join reprise.messages using (id) where message_id = $1), '')`, m.ID)
	}
	require.Eventually(t, func() bool { return stateOf(recovers) == "resolved" }, enginetest.Patience, 50*time.Millisecond)
	var deliveries []int
	for _, seen := range java.Deliveries() {
		if seen.ID == recovers.ID {
			deliveries = append(deliveries, seen.Deliveries)
		}
	}
	require.Equal(t, []int{1, 2, 3, 4, 5, 6, 7, 8}, deliveries)
	require.Eventually(t, func() bool {
		state := stateOf(fails)
		require.NotEqual(t, "resolved", state)
		return state == "parked"
	}, enginetest.Patience, 50*time.Millisecond)
}

// handBackUnread leaves one hand-back in the retry topic of a group that has gone offline.
func handBackUnread(t *testing.T, b brokertest.Broker) (d *drain, retryTopic rocketmq.Subscription) {
	group := b.Subscription(t, 1).Group
	leave := b.Attend(t, group)
	d = startConfirming(t, b, group, new(only(group)))
	deadLetter(t, b, group, brokertest.Order(""))
	d.await("handed_back", stateLog)
	leave()
	d.await("true", `select exists (select from reprise.troubles where detail like '%no consumer of group%')::text`)
	require.Contains(t, d.onlyLetter().Awaits, "has yet to finish it")
	return d, rocketmq.Subscription{Topic: rocketmq.RetryTopic(group), Group: group}
}

func skippedByReset(t *testing.T, b brokertest.Broker) {
	d, retryTopic := handBackUnread(t, b)
	b.Commit(t, retryTopic, 1)
	d.await("0", `select count(*)::text from reprise.hand_backs`)
	d.Expire(store.Retention{})
	letter := d.onlyLetter()
	require.Equal(t, "handed_back", letter.State)
	require.True(t, letter.Unconfirmed)
	require.Contains(t, letter.Note, "resets the offset")
}

func lostByBroker(t *testing.T, b brokertest.Broker) {
	d, retryTopic := handBackUnread(t, b)
	const deleteTopic = 215
	b.Operate(t, remoting.Command{Code: deleteTopic, Fields: remoting.Fields{"topic": retryTopic.Topic}})
	require.NoError(t, b.Admin.CreateGroup(t.Context(), retryTopic.Group))
	_, err := d.DB.Exec(t.Context(), `update reprise.hand_backs set handed_at = handed_at - interval '2 minutes'`)
	require.NoError(t, err)
	d.await("parked expired 2", deadLetterLog)
	require.Contains(t, d.onlyLetter().Cause, "records no reason", "it keeps its cause")
}

func notDrained(t *testing.T, b brokertest.Broker) {
	sub := b.Subscription(t, 1)
	b.Java.StartConsumer(t, javatest.ConsumerConfig{Group: sub.Group, Topic: sub.Topic})
	d := startConfirming(t, b, sub.Group, nil)
	d.Fail(d.route, "order", 1)
	d.await("true", `select (note like '%does not drain%')::text from reprise.ledger`)
	require.True(t, d.onlyLetter().Unconfirmed)
}
