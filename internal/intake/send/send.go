// Package send publishes a message so that it outlasts a broker outage: a few quick tries, and then the ledger.
package send

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
)

// ServiceRoute is the route on which the service publishes failed sends to its own cluster.
const ServiceRoute = "failed-sends"

const (
	// DefaultTimeout bounds one try, as in Apache's clients.
	DefaultTimeout = 3 * time.Second
	keepTimeout    = 15 * time.Second
)

// Spec describes a route for failed sends, whose target is target.NewTopic with no name.
// It tries at least once a minute for about a day, and then parks.
func Spec(name, taskQueue string) route.Spec {
	return route.Spec{Name: name, TaskQueue: taskQueue, Source: "failed sends", Target: "the topic it was sent to",
		Policy: reprise.Exponential(time.Second, 2, time.Minute, 24*60)}
}

// Producer is safe for concurrent use.
type Producer struct {
	Sender *rocketmq.Sender
	// Timeout bounds each try. 0 is DefaultTimeout.
	Timeout time.Duration
	// Waits come between the quick tries. Nil is 100 ms, 500 ms and 1 s.
	Waits []time.Duration
	// Keep commits a message, with why it could not be sent, to a route that Spec describes.
	Keep func(ctx context.Context, m reprise.Message, errorText string) error
}

// Receipt says that a message will reach its topic.
type Receipt struct {
	ID string
	// Deferred is why the message is in the ledger, or nil if the broker has it.
	Deferred error
}

// Send gives m an ID, unless it has one, and keeps it through every try. A try whose answer was
// lost may have stored a copy, so consumers can see that ID twice.
//
// A refusal that no retry would change is returned at once. If ctx ends after
// the first try has begun, the message goes to the ledger without further tries.
func (p *Producer) Send(ctx context.Context, m rocketmq.Message) (Receipt, error) {
	if err := ctx.Err(); err != nil {
		return Receipt{}, err
	}
	if m.ID == "" {
		m.ID = rocketmq.NewID()
	}
	if m.BornAt.IsZero() {
		m.BornAt = time.Now()
	}
	err := p.tryQuickly(ctx, m)
	if err == nil || refused(m.Topic, err) {
		return Receipt{ID: m.ID}, err
	}
	keeping, cancel := context.WithTimeout(context.WithoutCancel(ctx), keepTimeout)
	defer cancel()
	if keepErr := p.Keep(keeping, source.Plain(m), err.Error()); keepErr != nil {
		return Receipt{ID: m.ID}, fmt.Errorf("the broker did not confirm the message (%w), and it could not be kept for later: %w", err, keepErr)
	}
	return Receipt{ID: m.ID, Deferred: err}, nil
}

func (p *Producer) tryQuickly(ctx context.Context, m rocketmq.Message) error {
	waits := p.Waits
	if waits == nil {
		waits = []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, time.Second}
	}
	for ; ; waits = waits[1:] {
		limited, cancel := context.WithTimeout(ctx, cmp.Or(p.Timeout, DefaultTimeout))
		err := p.Sender.Send(limited, m)
		cancel()
		if err == nil || len(waits) == 0 || refused(m.Topic, err) {
			return err
		}
		if !periodic.Sleep(ctx, waits[0]) {
			return err
		}
	}
}

// refused leaves out a missing topic, because a topic also vanishes when its brokers stop. A group's retry and
// dead-letter topics are not for producers, so there a missing one is a mistake.
func refused(topic string, err error) bool {
	return errors.Is(err, rocketmq.ErrInvalid) || errors.Is(err, rocketmq.ErrDenied) ||
		errors.Is(err, rocketmq.ErrNoTopic) && rocketmq.IsGroupTopic(topic)
}
