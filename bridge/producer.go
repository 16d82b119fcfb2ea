package bridge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/intake/send"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/worker"
)

// ServiceRoute, "failed-sends", as a producer's route leaves failed sends to the Reprise
// service, which publishes them to the RocketMQ cluster in its own configuration.
const ServiceRoute = send.ServiceRoute

// ProducerConfig says how hard a Producer tries, and who carries on after it.
type ProducerConfig struct {
	// Route takes the messages that the quick tries could not send. It is either ServiceRoute, which
	// suits a program that may exit, or a name of your own, which the Worker serves while it runs.
	Route string
	// Timeout bounds each quick try. The default is 3 seconds.
	Timeout time.Duration
	// Waits come between the quick tries. Nil is 100 ms, 500 ms and 1 s; an empty slice is a single try.
	Waits []time.Duration
}

// Producer sends messages that outlast a broker outage. It is safe for concurrent use, and closes with its Worker.
type Producer struct{ producer *send.Producer }

// Receipt says that a message will reach its topic.
type Receipt struct {
	// ID is the message ID that consumers will see.
	ID string
	// Deferred is nil if the broker has the message. Otherwise it is the last
	// try's error, and the message is in Reprise's ledger until the broker is back.
	Deferred error
}

// NewProducer returns a producer for the Worker's RocketMQ cluster. It waits for Postgres if need be, but not for RocketMQ.
func NewProducer(ctx context.Context, w *worker.Worker, config ProducerConfig) (*Producer, error) {
	if config.Route == "" {
		return nil, errors.New("a producer needs a Route for its failed sends: bridge.ServiceRoute, or a name of your own")
	}
	e := engine.Of(w)
	sender, err := e.Brokers.Sender()
	if err != nil {
		return nil, err
	}
	var r *delivery.Route
	if config.Route == ServiceRoute {
		r, err = serviceRoute(ctx, e)
	} else {
		spec := send.Spec(config.Route, "")
		spec.Hosted = true
		r, err = e.AddRoute(ctx, engine.Setup{Spec: spec, Target: target.NewTopic(sender, "")})
	}
	if err != nil {
		return nil, err
	}
	keep := func(ctx context.Context, m reprise.Message, errorText string) error {
		_, err := e.Intake.Accept(ctx, r, []intake.Failure{{Message: m, Error: errorText}})
		return err
	}
	return &Producer{&send.Producer{Sender: sender, Timeout: config.Timeout, Waits: config.Waits, Keep: keep}}, nil
}

func serviceRoute(ctx context.Context, e *engine.Engine) (*delivery.Route, error) {
	if err := e.AwaitSchema(ctx); err != nil {
		return nil, err
	}
	r, err := e.StoredRoute(ctx, send.ServiceRoute)
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("no service has set up the route %s: start `reprise serve` with ROCKETMQ_NAMESRV set, or give the producer a Route of its own", send.ServiceRoute)
	}
	return r, err
}

// Send publishes m's topic, tag, keys, properties, flag, delay and body. It chooses the queue itself.
// A nil error means that the broker has stored the message or, failing that, Postgres has.
//
// Every try uses one message ID. If the answer to a try is lost, consumers can get
// that ID twice; a Reprise route drops the second copy.
//
// An error means that the caller still owns the message. It comes at once for what no retry would
// change: an invalid message, or refused credentials. A missing topic defers the message, because a topic also
// vanishes with its brokers. If ctx ends during the quick tries, Send still takes up to 15 seconds to put the
// message in the ledger.
func (p *Producer) Send(ctx context.Context, m *primitive.Message) (Receipt, error) {
	receipt, err := p.producer.Send(ctx, rocketmq.FromProducer(m))
	return Receipt(receipt), err
}
