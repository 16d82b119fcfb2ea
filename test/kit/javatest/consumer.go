package javatest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/rocketmq"
)

const patience = 2 * time.Minute

// DefaultReconsumeTimes is the Java client's default: 16 retries, or no limit for an orderly consumer.
const DefaultReconsumeTimes = -1

// ConsumerConfig describes a push consumer. It reads from the first offset, and its topic must exist.
type ConsumerConfig struct {
	Group, Topic string
	// OtherTopic, if set, is read as well.
	OtherTopic string
	// Tags is the filter on Topic. Empty takes every tag.
	Tags string
	// Namespace makes the full names Namespace%Group and Namespace%Topic.
	Namespace string
	// MaxReconsumeTimes of zero dead-letters the first failure.
	MaxReconsumeTimes  int
	Orderly, Broadcast bool
	// Failing makes it fail every message until SetFailing says otherwise.
	Failing bool
}

// Consumer is a running Java push consumer. Its methods fail the test that started it.
type Consumer struct {
	t       testing.TB
	process *process
	done    chan struct{}

	mu         sync.Mutex
	deliveries []rocketmq.Message
}

// StartConsumer returns once the consumer is reading its topic and its retry topic. It is killed when the
// test ends.
func (c Client) StartConsumer(t testing.TB, config ConsumerConfig) *Consumer {
	t.Helper()
	consumer := &Consumer{t: t, done: make(chan struct{}, 1)}
	consumer.process = c.start(t, job{Consumer: &config}, nil, func(r report) {
		if r.Done {
			consumer.done <- struct{}{}
			return
		}
		consumer.mu.Lock()
		defer consumer.mu.Unlock()
		consumer.deliveries = append(consumer.deliveries, *r.Delivery)
	})
	consumer.awaitDone()
	return consumer
}

// SetFailing decides the outcome of deliveries from now on.
func (c *Consumer) SetFailing(failing bool) {
	c.t.Helper()
	_, err := fmt.Fprintln(c.process.input, failing)
	require.NoError(c.t, err)
	c.awaitDone()
}

func (c *Consumer) awaitDone() {
	c.t.Helper()
	select {
	case <-c.done:
	case <-c.process.exited:
		c.t.Fatalf("the Java consumer exited: %v", c.process.err)
	case <-time.After(patience):
		c.t.Fatal("the Java consumer did not get ready")
	}
}

// Deliveries returns every delivery so far, failed ones too, as the listener saw it: Properties include
// RocketMQ's own.
func (c *Consumer) Deliveries() []rocketmq.Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.deliveries)
}

// Await returns the deliveries once there are at least n.
func (c *Consumer) Await(n int) []rocketmq.Message {
	c.t.Helper()
	require.Eventually(c.t, func() bool { return len(c.Deliveries()) >= n }, patience, 20*time.Millisecond,
		"the Java consumer did not get %d deliveries", n)
	return c.Deliveries()
}

// Stop shuts the consumer down cleanly, which commits its offsets and releases its queue locks.
func (c *Consumer) Stop() {
	c.t.Helper()
	require.NoError(c.t, c.process.input.Close())
	<-c.process.exited
	require.NoError(c.t, c.process.err)
}

// ConsumerCommand prepares a consumer that runs until it is killed, for a program that is no test. jars is RocketMQ's
// classpath, and home a directory for the client's files. ReadDeliveries reads what it prints.
func (c Client) ConsumerCommand(ctx context.Context, jars, home string, config ConsumerConfig) (*exec.Cmd, error) {
	classes, err := compile(ctx, jars)
	if err != nil {
		return nil, err
	}
	consume, err := json.Marshal(c.addressed(job{Consumer: &config}))
	if err != nil {
		return nil, err
	}
	return exec.CommandContext(ctx, "java", append(jvmFlags(home), "-cp", classes, "Fixture", string(consume))...), nil
}

// ReadDeliveries visits each delivery in a consumer's output, until that ends.
func ReadDeliveries(output io.Reader, visit func(rocketmq.Message)) error {
	return readReports(output, func(r report) {
		if r.Delivery != nil {
			visit(*r.Delivery)
		}
	})
}
