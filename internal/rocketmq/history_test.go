package rocketmq_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
)

func findAndReread(t *testing.T, b broker) {
	sub := b.Subscription(t, 1)
	sub.Tags = "wanted"
	sent := brokertest.Numbered(sub.Topic, 4)
	for i := range sent {
		sent[i].Tag, sent[i].Keys = []string{"wanted", "other"}[i%2], []string{fmt.Sprint("key-", i), "all"}
		b.Publish(t, sent[i])
	}
	find := func(ref string) []string {
		found, err := b.Admin.Find(t.Context(), sub.Topic, ref)
		assert.NoError(t, err)
		return ids(found)
	}
	require.Eventually(t, func() bool { return len(find("all")) == len(sent) }, patience, tick)
	require.Equal(t, ids(sent[1:2]), find("key-1"))
	require.Equal(t, ids(sent[2:3]), find(sent[2].ID))
	require.Empty(t, find("key-9"))

	require.NoError(t, b.Admin.CreateGroup(t.Context(), sub.Group))
	b.Commit(t, sub, 2)
	var again []rocketmq.Message
	require.NoError(t, b.Admin.Reread(t.Context(), sub, time.Now().Add(-time.Hour), time.Now().Add(time.Hour),
		func(_ string, batch []rocketmq.Message) error {
			again = append(again, batch...)
			return nil
		}))
	require.Equal(t, ids(sent[:1]), ids(again), "the others are filtered out, or have not been read")
}
