package source_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
)

func TestRepublishedMessageThatFailsAgainIsParkedDespiteItsBusinessKey(t *testing.T) {
	t.Parallel()
	b := brokertest.Shared(t)
	group := b.Subscription(t, 1).Group
	sender, err := rocketmq.NewSender(b.Cluster)
	require.NoError(t, err)
	t.Cleanup(sender.Close)
	deadLetter(t, b, group, rocketmq.Message{ID: rocketmq.NewID(), Keys: []string{"pay-1"}, Body: []byte("x")})

	// Publishing straight to the dead-letter topic stands for a consumer that fails the copy.
	d := startDrain(t, b, only(group), route.Spec{Policy: retries(5), Dedupe: route.Dedupe{Key: "keys"}},
		target.NewTopic(sender, rocketmq.DeadLetterTopic(group)))

	d.await("parked permanent", `select coalesce(string_agg(state || ' ' || reason, ', '), '') from seen.dead_letters`)
	require.Equal(t, 2, d.records())
}
