package rocketmq

import (
	"context"
	"sync"
	"time"

	"github.com/reprise-mq/reprise/internal/rocketmq/remoting"
)

const (
	// answerLifetime is how long a broker's answer to a probe is trusted.
	answerLifetime = 100 * time.Millisecond
	// probePatience is how long a broker may take to answer before another is preferred.
	probePatience = 250 * time.Millisecond
	// probeTimeout is long enough for the connection to be dropped as silent, which also ends the sends that wait on it.
	probeTimeout = 4 * time.Second
	// shunTime is how long a broker that failed a send is passed over, if there is another.
	shunTime = 5 * time.Second
)

// health finds a broker that answers. A name server lists a hanging broker for two minutes, and what is sent to one
// may be stored when it wakes, so it is better asked first. It is safe for concurrent use.
type health struct {
	client *client

	mu       sync.Mutex
	probes   map[Broker]*probe
	failedAt map[Broker]time.Time
}

// probe is one question to a broker, shared by all sends at that time.
type probe struct {
	started time.Time
	// done is closed once the fields below are set.
	done     chan struct{}
	ended    time.Time
	answered bool
}

// choose returns the index of the first broker that answers promptly, preferring those that have not failed a send
// lately. If none answers, or there is only one, it returns 0.
func (h *health) choose(ctx context.Context, brokers []Broker) int {
	if len(brokers) == 1 {
		return 0
	}
	var preferred, shunned []int
	probes := make([]*probe, len(brokers))
	h.mu.Lock()
	for i, broker := range brokers {
		probes[i] = h.probeLocked(broker)
		if time.Since(h.failedAt[broker]) < shunTime {
			shunned = append(shunned, i)
		} else {
			preferred = append(preferred, i)
		}
	}
	h.mu.Unlock()

	order := append(preferred, shunned...)
	for patience := probePatience; patience <= probeTimeout; patience += probePatience {
		for _, i := range order {
			if probes[i].answersWithin(ctx, patience) {
				return i
			}
		}
	}
	return 0
}

// watch probes a broker if stop is not called soon, so that requests to one that began to hang do not wait out
// their whole time.
func (h *health) watch(broker Broker) (stop func() bool) {
	return time.AfterFunc(probePatience, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.probeLocked(broker)
	}).Stop
}

func (h *health) failed(broker Broker) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.failedAt[broker] = time.Now()
}

// probeLocked returns the broker's running or recent probe, or starts one.
func (h *health) probeLocked(broker Broker) *probe {
	if p := h.probes[broker]; p != nil && (!p.isDone() || time.Since(p.ended) < answerLifetime) {
		return p
	}
	p := &probe{started: time.Now(), done: make(chan struct{})}
	h.probes[broker] = p
	go func() {
		defer close(p.done)
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		defer cancel()
		// Without a filter, this request does nothing and needs no right. Any answer will do.
		_, err := h.client.wire.Call(ctx, broker.Addr, remoting.Command{Code: requestCheckFilter, Body: []byte("{}")})
		if err != nil {
			h.failed(broker)
		}
		p.ended, p.answered = time.Now(), err == nil
	}()
	return p
}

func (p *probe) isDone() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// answersWithin counts from the probe's start.
func (p *probe) answersWithin(ctx context.Context, limit time.Duration) bool {
	select {
	case <-p.done:
	case <-time.After(time.Until(p.started.Add(limit))):
	case <-ctx.Done():
	}
	return p.isDone() && p.answered
}
