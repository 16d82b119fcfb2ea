package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
)

const (
	routeLifetime = 10 * time.Second
	// routePatience is how long a send waits for the name servers when it has an old route to go by.
	routePatience = 100 * time.Millisecond
)

// routes remembers which brokers take each topic's messages. It is safe for concurrent use.
type routes struct {
	client  *client
	lookups singleflight.Group

	mu     sync.Mutex
	cached map[string]cachedRoute
}

type cachedRoute struct {
	// brokers had the topic when it was last found, writable or not.
	brokers  []Broker
	writable []Placement
	// forKeys also has the brokers that were writable earlier, in the order of their names.
	forKeys []Placement
	expires time.Time
}

// forKeys returns the placements that sharding keys are spread over. A broker that has left the route keeps its
// place, because the keys would otherwise move to other queues, and pass their earlier messages.
func (r *routes) forKeys(ctx context.Context, topic string) ([]Placement, error) {
	if _, err := r.writable(ctx, topic); err != nil {
		return nil, err
	}
	return r.get(topic).forKeys, nil
}

// writable returns at least one placement. It keeps using an old route while the name servers are slow or down.
func (r *routes) writable(ctx context.Context, topic string) ([]Placement, error) {
	cached := r.get(topic)
	if time.Now().Before(cached.expires) {
		return cached.writable, nil
	}
	refreshed := r.lookups.DoChan(topic, func() (any, error) { return r.refresh(context.WithoutCancel(ctx), topic) })
	var patience <-chan time.Time
	if cached.writable != nil {
		patience = time.After(routePatience)
	}
	select {
	case result := <-refreshed:
		if cached.writable != nil && errors.Is(result.Err, ErrUnreachable) {
			return cached.writable, nil
		}
		return result.Val.([]Placement), result.Err
	case <-patience:
		return cached.writable, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: no answer from a name server: %w", ErrUnreachable, ctx.Err())
	}
}

func (r *routes) refresh(ctx context.Context, topic string) ([]Placement, error) {
	placements, err := r.client.route(ctx, topic)
	if errors.Is(err, ErrNoTopic) {
		placements, err = r.forMissing(ctx, topic, err)
	}
	if err != nil {
		return nil, err
	}
	brokers := brokersOf(placements)
	placements = slices.DeleteFunc(placements, func(p Placement) bool { return !p.Writable || p.WriteQueues < 1 })
	forKeys := slices.Concat(placements, r.get(topic).forKeys)
	slices.SortStableFunc(forKeys, func(a, b Placement) int { return strings.Compare(a.Broker.Name, b.Broker.Name) })
	forKeys = slices.CompactFunc(forKeys, func(a, b Placement) bool { return a.Broker.Name == b.Broker.Name })
	if len(placements) == 0 {
		r.set(topic, cachedRoute{brokers: brokers, forKeys: forKeys})
		return nil, fmt.Errorf("%w: topic %s is read-only on every broker", ErrReadOnly, topic)
	}
	r.set(topic, cachedRoute{brokers, placements, forKeys, time.Now().Add(routeLifetime)})
	return placements, nil
}

// forMissing is for a topic that the name servers do not list. It reports an outage if a broker that had the topic
// is gone. Otherwise it returns the brokers that would create the topic, or missing if there are none.
//
// A topic that was seen before stays on its brokers. One that comes back is listed a moment before its topics,
// and creating the topic on another would then move sharding keys to other queues.
func (r *routes) forMissing(ctx context.Context, topic string, missing error) ([]Placement, error) {
	if known := r.get(topic).brokers; known != nil {
		running, err := r.client.brokers(ctx)
		if err != nil {
			return nil, err
		}
		for _, had := range known {
			if !slices.ContainsFunc(running, func(b Broker) bool { return b.Name == had.Name }) {
				return nil, fmt.Errorf("%w: broker %s, which has topic %s, is not running", ErrUnreachable, had.Name, topic)
			}
		}
	}
	if IsGroupTopic(topic) {
		return nil, missing
	}
	template, err := r.client.lookUp(ctx, autoCreateTopic)
	if err != nil {
		return nil, missing
	}
	var creators []Placement
	had := r.get(topic).forKeys
	for _, p := range template {
		switch i := slices.IndexFunc(had, func(old Placement) bool { return old.Broker.Name == p.Broker.Name }); {
		case len(had) == 0:
			p.WriteQueues = min(p.WriteQueues, autoCreateQueues)
		case i >= 0:
			p.WriteQueues = had[i].WriteQueues
		default:
			continue
		}
		creators = append(creators, p)
	}
	if len(creators) == 0 {
		return nil, missing
	}
	return creators, nil
}

// expire has the next send look the topic up again.
func (r *routes) expire(topic string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if route, ok := r.cached[topic]; ok {
		route.expires = time.Time{}
		r.cached[topic] = route
	}
}

func (r *routes) get(topic string) cachedRoute {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.cached[topic]
}

func (r *routes) set(topic string, route cachedRoute) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cached[topic] = route
}
