package api

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/delivery"
	"github.com/reprise-mq/reprise/internal/intake"
	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/wire"
)

// replayBatch is how many messages one transaction of a replay stores, unless their bodies reach replayBytes first.
const (
	replayBatch = 2000
	replayBytes = 8 << 20
)

type replayInput struct {
	Route string `path:"route"`
	Body  wire.ReplayRequest
}

func (s *Server) registerReplay() {
	register(s, wire.RoleOperate, huma.Operation{OperationID: "replay", Method: http.MethodPost, Path: "/routes/{route}/replay",
		Summary: "Preview, and then make, a second delivery of a time range of a route's topic"}, s.replay)
}

// replay is a time range of one route's topic.
type replay struct {
	wire.ReplayRequest
	route *delivery.Route
	sub   rocketmq.Subscription
	admin *rocketmq.Admin
}

func (s *Server) replay(ctx context.Context, in *replayInput) (*reply[wire.Replay], error) {
	r, err := s.newReplay(ctx, in)
	if err != nil {
		return nil, err
	}
	count, err := r.count(ctx)
	switch {
	case err != nil:
		return nil, explainBroker(err)
	case r.Preview == nil:
		return respond(wire.Replay{ID: rand.Text(), Count: count}, nil)
	case r.Preview.Count != count:
		return nil, problem(http.StatusConflict, "the range now has %d messages, and the preview had %d: preview it again", count, r.Preview.Count)
	}
	detail := fmt.Sprintf("%d messages of %s from %s until %s, as %s", count, r.sub.Topic,
		r.Since.UTC().Format(time.RFC3339), r.Until.UTC().Format(time.RFC3339), r.Preview.ID)
	if err := s.store.RecordAction(ctx, change(ctx, r.Reason), "replay", in.Route, detail); err != nil {
		return nil, err
	}
	return respond(*r.Preview, explainBroker(r.store(ctx, s.options.Engine.Intake)))
}

func (s *Server) newReplay(ctx context.Context, in *replayInput) (_ *replay, err error) {
	if err := s.checkRoute(ctx, in.Route); err != nil {
		return nil, err
	}
	if !in.Body.Since.Before(in.Body.Until) {
		return nil, problem(http.StatusUnprocessableEntity, "since is not before until, so nothing can match: swap them")
	}
	if s.options.Sources == nil || s.options.Sources.Subscription(in.Route) == nil {
		return nil, problem(http.StatusConflict, "only a route of the service's configuration that consumes a topic can replay it")
	}
	r := &replay{ReplayRequest: in.Body, sub: *s.options.Sources.Subscription(in.Route)}
	if r.route, err = s.options.Engine.Route(ctx, in.Route); err == nil {
		r.admin, err = s.adminFor(r.route.Spec)
	}
	return r, err
}

func (r *replay) count(ctx context.Context) (count int64, err error) {
	err = r.admin.Reread(ctx, r.sub, r.Since, r.Until, func(_ string, batch []rocketmq.Message) error {
		if count += int64(len(batch)); count > wire.MaxReplay {
			return problem(http.StatusUnprocessableEntity, "the range has over %d messages: replay it in parts", wire.MaxReplay)
		}
		return nil
	})
	return count, err
}

// store gives the messages dedupe keys of this replay's own, and leaves them waiting for their delivery.
func (r *replay) store(ctx context.Context, in *intake.Intake) error {
	var (
		arrivals []intake.Arrival
		size     int
	)
	flush := func() error {
		err := in.Enqueue(ctx, r.route, arrivals, "replayed")
		arrivals, size = nil, 0
		return err
	}
	err := r.admin.Reread(ctx, r.sub, r.Since, r.Until, func(queue string, batch []rocketmq.Message) error {
		for _, m := range batch {
			arrival := source.ArrivalOf(m, route.Queue{Name: queue, Orderly: r.route.OrderlyGroup() == r.sub.Group})
			arrival.Scope = "replay " + r.Preview.ID
			arrivals, size = append(arrivals, arrival), size+len(m.Body)
		}
		if len(arrivals) < replayBatch && size < replayBytes {
			return nil
		}
		return flush()
	})
	if err != nil {
		return err
	}
	return flush()
}

// explainBroker lets the caller see what RocketMQ said.
func explainBroker(err error) error {
	for _, kind := range []error{rocketmq.ErrUnreachable, rocketmq.ErrDenied, rocketmq.ErrNoTopic, rocketmq.ErrNoGroup, rocketmq.ErrNotServed} {
		if errors.Is(err, kind) {
			return problem(http.StatusBadGateway, "%v", err)
		}
	}
	return err
}
