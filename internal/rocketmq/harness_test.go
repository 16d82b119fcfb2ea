package rocketmq_test

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/brokertest"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

const (
	patience = 2 * time.Minute
	tick     = 20 * time.Millisecond
)

func TestMain(m *testing.M) { brokertest.Main(m) }

// broker adds ways to run this package's consumer.
type broker struct{ brokertest.Broker }

func sharedBroker(t *testing.T) broker { return broker{brokertest.Shared(t)} }

func privateBroker(t *testing.T, version string, flags ...string) (broker, *stacktest.Stack) {
	b, stack := brokertest.Private(t, version, flags...)
	return broker{b}, stack
}

// configure changes the first broker's settings while it runs.
func (b broker) configure(t *testing.T, settings ...string) {
	t.Helper()
	brokers, err := b.Admin.Brokers(t.Context())
	require.NoError(t, err)
	b.Configure(t, brokers[0].Addr, settings...)
}

// reconnect gives clients that know nothing yet, as after a restart.
func (b broker) reconnect(t *testing.T) broker {
	return broker{brokertest.Connect(t, b.Java.Version, b.Cluster)}
}

// handBack is for tests that do not ask where the message went.
func (b broker) handBack(t *testing.T, group string, m rocketmq.Message) error {
	_, err := b.HandBack(t.Context(), group, m)
	return err
}

// consume runs a consumer until stop is called or the test ends.
func (b broker) consume(t *testing.T, sub rocketmq.Subscription, handle func(context.Context, []rocketmq.Message) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := rocketmq.Consume(ctx, b.Cluster, sub, brokertest.InAnyOrder(handle)); err != nil {
			t.Errorf("Consume: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

// refusal returns the error with which a consumer fails to start.
func (b broker) refusal(t *testing.T, sub rocketmq.Subscription) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	return rocketmq.Consume(ctx, b.Cluster, sub, brokertest.InAnyOrder(new(inbox).handle))
}

func (b broker) collect(t *testing.T, sub rocketmq.Subscription) *inbox {
	in := &inbox{}
	in.stop = b.consume(t, sub, in.handle)
	return in
}

func (b broker) deadLetters(t *testing.T, group string) *inbox {
	return b.collect(t, rocketmq.Subscription{Topic: rocketmq.DeadLetterTopic(group), Group: stacktest.Name(t, "drain"), FromFirst: true})
}

type inbox struct {
	stop     func()
	mu       sync.Mutex
	messages []rocketmq.Message
}

func (in *inbox) handle(_ context.Context, batch []rocketmq.Message) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.messages = append(in.messages, batch...)
	return nil
}

func (in *inbox) all() []rocketmq.Message {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.messages)
}

func (in *inbox) await(t *testing.T, n int) []rocketmq.Message {
	t.Helper()
	require.Eventually(t, func() bool { return len(in.all()) >= n }, patience, tick, "waiting for %d messages", n)
	return in.all()
}

// awaitEach allows repeats and other messages.
func (in *inbox) awaitEach(t *testing.T, want []rocketmq.Message) {
	t.Helper()
	require.Eventually(t, func() bool {
		seen := map[string]bool{}
		for _, m := range in.all() {
			seen[m.ID] = true
		}
		return !slices.ContainsFunc(want, func(m rocketmq.Message) bool { return !seen[m.ID] })
	}, patience, tick)
}

func noise(n int) []byte {
	body := make([]byte, n)
	_, _ = rand.Read(body) // never fails
	return body
}

func ids(messages []rocketmq.Message) []string {
	var ids []string
	for _, m := range messages {
		ids = append(ids, m.ID)
	}
	return ids
}
