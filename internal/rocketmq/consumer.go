package rocketmq

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const (
	// settledInterval paces heartbeats and route checks; unsettledInterval does while something is missing.
	settledInterval   = 5 * time.Second
	unsettledInterval = time.Second
	// warnInterval is how often a lasting trouble is logged.
	warnInterval = 30 * time.Second
)

// Handlers take what [Consume] reads.
type Handlers struct {
	// Queue is called each time that reading a queue begins, or begins anew after an offset reset. name is the same
	// in every process. ctx ends with Consume's, at such a reset, and when another member has taken the queue.
	Queue func(ctx context.Context, name string) BatchHandler
	// Orderly, if set, is called when the group turns out to be an orderly one, before the next queue is taken.
	Orderly func(context.Context) error
}

// BatchHandler is called with each of a queue's batches, in their order, and must not block. The batch is acknowledged
// when settle returns nil. After an error, settle is called again, with backoff, for as long as it takes; nothing
// is ever sent back to the broker. The error is logged, so it must not quote a body.
type BatchHandler func([]Message) (settle func() error)

// Consume reads a topic as a member of a consumer group until ctx ends, and then returns nil once every
// batch's settle has returned and the offsets are committed.
//
// A batch has up to 32 messages, and many are settled at a time, also from one queue: up to 2,500 messages or
// 40 MiB. A crash or a change in the group's members can repeat messages. The batches from before an operator's
// offset reset do not come again.
//
// Like any push consumer it also reads the group's retry topic, where an earlier consumer may have left
// failures. Those have Deliveries above zero. Retries of other topics and tags stay there, unacknowledged.
//
// Consume waits out a missing topic and any outage. It returns an error only for what is wrong from the
// start: a bad name or filter ([ErrInvalid]), [ErrDenied], [ErrNoGroup] where the broker creates no groups, or
// [ErrOtherSubscription]. If a member with another subscription comes later, it leaves the group until that one goes.
func Consume(ctx context.Context, cluster Cluster, sub Subscription, handlers Handlers) error {
	if err := sub.Check(); err != nil {
		return err
	}
	c := &consumer{
		sub:            sub,
		group:          sub.BrokerGroup(),
		filter:         sub.filter(),
		id:             newMemberID(sub.Topic),
		handlers:       handlers,
		started:        time.Now(),
		log:            slog.With("topic", sub.Topic, "group", sub.Group),
		membersChanged: make(chan struct{}, 1),
		pulled:         semaphore.NewWeighted(pulledBytes),
		unpacking:      semaphore.NewWeighted(1),
		handling:       semaphore.NewWeighted(handlingBytes),
		owned:          map[queue]*queueReader{},
		warnedAt:       map[string]time.Time{},
	}
	var err error
	if c.client, err = newClient(cluster, c.serve); err != nil {
		return err
	}
	defer c.client.wire.Close() // which is also how the broker learns that we left the group
	defer c.readers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return c.run(ctx)
}

type consumer struct {
	client   *client
	sub      Subscription
	group    string
	filter   filter
	id       string
	handlers Handlers
	log      *slog.Logger
	started  time.Time

	membersChanged chan struct{}
	readers        sync.WaitGroup

	// Memory is bounded at each stage: pulled bytes, the one batch being inflated, and batches being settled.
	pulled, unpacking, handling *semaphore.Weighted

	// orderly is set once the group is known to be an orderly one, and shared while it has members of another kind.
	orderly, shared atomic.Bool

	warnMu   sync.Mutex
	warnedAt map[string]time.Time

	ownedMu sync.Mutex
	owned   map[queue]*queueReader

	// Only run's goroutine uses the rest.
	// checked is set once a broker has accepted the credentials and the filter, joined once it has listed us.
	checked, joined bool
	// announced is set while a broker may count us as a member.
	announced bool
	// startFixed is set once it is settled where a new group begins.
	startFixed bool
	// asked has the members of another kind at the time that the group was last found not to be orderly.
	asked []string
}

// serve takes a broker's own requests.
func (c *consumer) serve(request remoting.Command) []byte {
	switch request.Code {
	case requestRunningInfo:
		return c.runningInfo()
	case requestMembersChanged:
		select {
		case c.membersChanged <- struct{}{}:
		default:
		}
	case requestResetOffsets:
		c.applyResets(decodeResets(request.Body))
	}
	return nil
}

func (c *consumer) run(ctx context.Context) error {
	heartbeat := time.NewTimer(0)
	defer heartbeat.Stop()
	for {
		// A heartbeat can itself cause a notice, so a notice does not cause a heartbeat.
		announce := false
		select {
		case <-heartbeat.C:
			announce = true
		case <-c.membersChanged:
		case <-ctx.Done():
			return nil
		}
		err := c.rebalance(ctx, announce)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil:
			if announce {
				heartbeat.Reset(settledInterval)
			}
			continue
		case !c.joined && isRefusal(err):
			return err
		case !errors.Is(err, ErrNoTopic):
			c.warn("RocketMQ consumer is waiting", err)
		case isDeadLetterTopic(c.sub.Topic):
			// A group has no dead-letter topic until its first dead letter.
		default:
			c.warn("RocketMQ consumer is waiting for its topic to be created", err)
		}
		heartbeat.Reset(unsettledInterval)
	}
}

func isRefusal(err error) bool {
	return errors.Is(err, ErrInvalid) || errors.Is(err, ErrDenied) || errors.Is(err, ErrNoGroup)
}

// rebalance starts and stops readers to match our share of the queues. When it cannot learn that share, the
// readers carry on as they are.
func (c *consumer) rebalance(ctx context.Context, announce bool) error {
	placements, err := c.placements(ctx)
	if err != nil {
		return err
	}
	retryTopic := retryPrefix + c.group
	retries, retriesErr := c.client.lookUp(ctx, retryTopic)
	// The retry topic is also on the brokers of the other topics that the group reads.
	brokers := brokersOf(slices.Concat(placements, retries))
	if err := c.checkMembers(ctx, brokers); err != nil {
		if c.announced && isRefusal(err) {
			c.leave(ctx, brokers)
			c.announced = false
		}
		return err
	}
	c.announced = true
	members, err := c.members(ctx, placements, announce)
	if err != nil {
		return err
	}
	c.joined = true
	if err := c.lookForOrderly(ctx, brokersOf(placements), members); err != nil {
		return err
	}
	if !c.sub.FromFirst && !c.startFixed {
		if err := c.startAtEnd(ctx, readableQueues(c.sub.Topic, placements)); err != nil {
			return err
		}
		c.startFixed = true
	}
	readers := readersOf(c.sub.Topic, members)
	if err := c.takeShare(ctx, c.sub.Topic, readers); err != nil {
		return err
	}

	switch {
	case c.sub.Broadcast || retryTopic == c.sub.Topic:
		return nil
	case errors.Is(retriesErr, ErrNoTopic): // the broker creates it shortly after our first heartbeat
		return nil
	case retriesErr != nil:
		return retriesErr
	}
	// Each topic's readers go through all of the group's retries, and take their own.
	return c.takeShare(ctx, retryTopic, readers)
}

// takeShare divides the queues of brokers without a master too, as Java's clients do, or each kind of member would
// count on the other for some healthy queue. Those that fall to us wait for their master.
func (c *consumer) takeShare(ctx context.Context, topic string, members []string) error {
	placements, err := c.client.lookUpAll(ctx, topic)
	if err != nil {
		return err
	}
	ours := share(readableQueues(topic, placements), members, c.id)
	c.own(ctx, topic, slices.DeleteFunc(ours, func(q queue) bool { return q.broker.masterless() }))
	return nil
}

// placements finds the topic, has the subscription checked, and opens a write-only dead-letter topic.
func (c *consumer) placements(ctx context.Context) ([]Placement, error) {
	placements, err := c.client.route(ctx, c.sub.Topic)
	if errors.Is(err, ErrNoTopic) {
		c.startFixed = true // all that the topic will hold is newer than this consumer
	}
	if !c.checked && (err == nil || errors.Is(err, ErrNoTopic)) {
		if err := c.checkSubscription(ctx, placements); err != nil {
			return nil, err
		}
		c.checked = true
	}
	if err != nil || !slices.ContainsFunc(placements, func(p Placement) bool { return !p.Readable }) {
		return placements, err
	}
	if !isDeadLetterTopic(c.sub.Topic) {
		c.warn("RocketMQ consumer is skipping a broker", errors.New("the topic is not readable there"))
		return placements, nil
	}
	if err := (&Admin{c.client}).MakeReadable(ctx, c.sub.Topic); err != nil {
		if !c.joined && isRefusal(err) {
			return nil, err
		}
		c.warn("RocketMQ consumer is skipping a broker", err)
	}
	return c.client.route(ctx, c.sub.Topic)
}

// own makes wanted the topic's queues that we read.
func (c *consumer) own(ctx context.Context, topic string, wanted []queue) {
	c.ownedMu.Lock()
	defer c.ownedMu.Unlock()
	for q, r := range c.owned {
		if q.topic == topic && !slices.Contains(wanted, q) {
			r.release()
			delete(c.owned, q)
		}
	}
	for _, q := range wanted {
		if c.owned[q] != nil {
			continue
		}
		ownership, release := context.WithCancel(ctx)
		r := &queueReader{consumer: c, queue: q, filter: c.filter, release: release}
		if topic != c.sub.Topic {
			r.filter = everything(topic)
		}
		c.owned[q] = r
		c.readers.Go(func() { r.run(ownership) })
	}
}

func (c *consumer) warn(trouble string, err error) {
	c.warnMu.Lock()
	defer c.warnMu.Unlock()
	if time.Since(c.warnedAt[trouble]) >= warnInterval {
		c.warnedAt[trouble] = time.Now()
		c.log.Warn(trouble, "error", err)
	}
}
