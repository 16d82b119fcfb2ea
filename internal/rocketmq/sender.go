package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const (
	producerGroup    = "reprise"
	autoCreateQueues = 4
)

// Sender publishes messages. It is safe for concurrent use, and connects at the first send.
type Sender struct {
	client *client
	routes *routes
	health *health
	turn   atomic.Uint32
	// unsafeWarnings paces the warning that a broker stores messages less safely than it is set to.
	unsafeWarnings rate.Sometimes

	mu     sync.Mutex
	checks map[checkKey]*groupCheck
}

// NewSender fails only on a wrong Cluster, so it can be called during an outage.
func NewSender(cluster Cluster) (*Sender, error) {
	client, err := newClient(cluster, nil)
	if err != nil {
		return nil, err
	}
	s := &Sender{
		client:         client,
		routes:         &routes{client: client, cached: map[string]cachedRoute{}},
		health:         &health{client: client, probes: map[Broker]*probe{}, failedAt: map[Broker]time.Time{}},
		unsafeWarnings: rate.Sometimes{Interval: warnInterval},
		checks:         map[checkKey]*groupCheck{},
	}
	s.turn.Store(rand.Uint32()) // short-lived senders must not all pick queue 0
	return s, nil
}

// Close fails the sends in progress and all later ones.
func (s *Sender) Close() { s.client.wire.Close() }

// Send publishes m to m.Topic, where every subscribed group will see it. It returns nil once a broker has stored
// the message, even if that broker then failed to flush or replicate it in time: another try would only store
// another copy. It passes over brokers that hang or refuse, but never sends again what may have been stored.
// [ErrInvalid] is permanent; any other error may pass. Set m.ID, or each call gives it a new one.
//
// A message with a sharding key always goes to that key's queue.
//
// System properties in m.Properties are left out, except a producer's DELAY and TIMER_* requests. As with
// Apache's clients, a missing topic is created if the broker has autoCreateTopicEnable on.
func (s *Sender) Send(ctx context.Context, m Message) error {
	request, err := sendRequest(m, m.Topic, m.wireProperties(func(name string) bool {
		return isSystemProperty(name) && !isDelayProperty(name)
	}))
	if err != nil {
		return err
	}
	try := func(target queue) error {
		_, err := s.send(ctx, target, request)
		return err
	}
	if key := ShardingKey(m.Properties); key != "" {
		return s.onQueueOf(ctx, key, m.Topic, try)
	}
	return s.onAnyBroker(ctx, m.Topic, try)
}

// onQueueOf calls try with the queue that Java's SelectMessageQueueByHash picks for a key. It tries
// no other, since the key's later messages could then pass its earlier ones.
func (s *Sender) onQueueOf(ctx context.Context, key, topic string, try func(queue) error) error {
	placements, err := s.routes.forKeys(ctx, topic)
	if err != nil {
		return err
	}
	var queues []queue
	for _, p := range placements {
		for id := range p.WriteQueues {
			queues = append(queues, queue{topic, p.Broker, id})
		}
	}
	place := int(javaHash(key)) % len(queues)
	if err = try(queues[max(place, -place)]); err != nil {
		s.routes.expire(topic)
	}
	return err
}

// Names of the fields in a send request.
const (
	sendGroup         = "a"
	sendTopic         = "b"
	sendTemplateTopic = "c"
	sendTemplateSize  = "d"
	sendQueue         = "e"
	sendSysFlag       = "f"
	sendBornAt        = "g"
	sendFlag          = "h"
	sendProperties    = "i"
	sendDeliveries    = "j"
	sendMaxDeliveries = "l"
	sendBroker        = "n"
)

func sendRequest(m Message, topic string, properties map[string]string) (remoting.Command, error) {
	if err := CheckTopic(topic); err != nil {
		return remoting.Command{}, err
	}
	if m.Damage != "" {
		return remoting.Command{}, fmt.Errorf("%w: %s", ErrInvalid, m.Damage)
	}
	if m.ID == "" {
		properties[propertyID] = NewID()
	}
	encoded, err := encodeProperties(properties)
	if err != nil {
		return remoting.Command{}, err
	}
	body, sysFlag, err := storedBody(m.Body)
	if err != nil {
		return remoting.Command{}, err
	}
	if m.BornAt.IsZero() {
		m.BornAt = time.Now()
	}
	return remoting.Command{Code: requestSend, Body: body, Fields: remoting.Fields{
		sendGroup:         producerGroup,
		sendTopic:         topic,
		sendTemplateTopic: autoCreateTopic,
		sendTemplateSize:  strconv.Itoa(autoCreateQueues),
		sendSysFlag:       strconv.Itoa(sysFlag),
		sendBornAt:        strconv.FormatInt(m.BornAt.UnixMilli(), 10),
		sendFlag:          strconv.Itoa(int(m.Flag)),
		sendProperties:    encoded,
		sendDeliveries:    "0",
		sendMaxDeliveries: strconv.Itoa(math.MaxInt32),
	}}, nil
}

// onAnyBroker calls try with one of the topic's queues, taking them in turn. After a failure that is the broker's
// own, and that is sure to have stored nothing, it goes on to another broker.
func (s *Sender) onAnyBroker(ctx context.Context, topic string, try func(queue) error) error {
	placements, err := s.routes.writable(ctx, topic)
	if err != nil {
		return err
	}
	turn := int(s.turn.Add(1) & math.MaxInt32)
	first := turn % len(placements)
	untried := slices.Concat(placements[first:], placements[:first])
	for {
		i := s.health.choose(ctx, brokersOf(untried))
		target := queue{topic, untried[i].Broker, turn / len(placements) % untried[i].WriteQueues}
		untried = slices.Delete(untried, i, i+1)
		if len(untried) == 0 {
			return try(target)
		}
		stopWatching := s.health.watch(target.broker)
		err := try(target)
		stopWatching()
		if err == nil || ctx.Err() != nil || endsFailover(err) {
			return err
		}
	}
}

func endsFailover(err error) bool {
	return errors.Is(err, ErrInvalid) || errors.Is(err, ErrMaybeStored) ||
		errors.Is(err, ErrCannotHandBack) || errors.Is(err, errDiverted)
}

// storedUnsafely has the statuses that mean "stored, but", and the rest of that sentence.
var storedUnsafely = map[int]string{
	statusFlushTimeout:   "did not flush it to disk in time",
	statusNoReplica:      "has no replica to copy it to",
	statusReplicaTimeout: "did not copy it to a replica in time",
}

func (s *Sender) send(ctx context.Context, target queue, request remoting.Command) (remoting.Command, error) {
	request.Fields[sendQueue] = strconv.Itoa(target.id)
	request.Fields[sendBroker] = target.broker.Name
	return s.store(ctx, target, request)
}

// store makes a request that adds a message to the target, and remembers a broker that fails it.
func (s *Sender) store(ctx context.Context, target queue, request remoting.Command) (remoting.Command, error) {
	response, err := s.client.call(ctx, target.broker.Addr, request)
	if shortfall := storedUnsafely[response.Code]; shortfall != "" {
		s.unsafeWarnings.Do(func() {
			slog.Warn("a RocketMQ broker stored a message but "+shortfall, "broker", target.broker.Name)
		})
		return response, nil
	}
	if err != nil && !errors.Is(err, ErrInvalid) && !errors.Is(err, context.Canceled) {
		s.health.failed(target.broker)
		s.routes.expire(target.topic)
	}
	if mayBeStored(err) {
		err = fmt.Errorf("%w; %w", err, ErrMaybeStored)
	}
	return response, err
}

func mayBeStored(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok && network.Op == "dial" {
		return false
	}
	return errors.Is(err, ErrUnreachable)
}
