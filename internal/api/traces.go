package api

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/intake/source"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

const (
	mostTraces = 100
	// The brokers of this many routes are asked at once, and all of them within brokerPatience.
	routesAtOnce   = 16
	brokerPatience = 5 * time.Second
)

type tracesInput struct {
	Ref   string `query:"q" required:"true" minLength:"1" maxLength:"4096" doc:"A message ID, a key, or Reprise's number."`
	Route string `query:"route"`
}

func (s *Server) registerTraces() {
	register(s, wire.RoleMonitor, huma.Operation{OperationID: "find-messages", Method: http.MethodGet, Path: "/messages",
		Summary: "Say what became of the messages with an ID or a key"}, s.findMessages)
}

func (s *Server) findMessages(ctx context.Context, in *tracesInput) (*reply[view.Traces], error) {
	if err := s.checkRoute(ctx, in.Route); err != nil {
		return nil, err
	}
	known, more, err := s.store.Traces(ctx, in.Ref, in.Route, mostTraces)
	if err != nil {
		return nil, err
	}
	routes, err := s.store.Routes(ctx)
	if err != nil {
		return nil, err
	}
	routes = slices.DeleteFunc(routes, func(r store.Route) bool { return r.Spec.Reads.Topic == "" || in.Route != "" && r.Name != in.Route })

	asking, cancel := context.WithTimeout(ctx, brokerPatience)
	defer cancel()
	var (
		lookups  errgroup.Group
		found    = make([][]view.Trace, len(routes))
		failures = make([]error, len(routes))
	)
	lookups.SetLimit(routesAtOnce)
	for i, r := range routes {
		lookups.Go(func() (err error) {
			var messages []rocketmq.Message
			messages, failures[i] = s.findOnBroker(asking, r.Spec, in.Ref)
			found[i], err = s.traceFirstDeliveries(ctx, r.Spec, messages, known)
			return err
		})
	}
	if err := lookups.Wait(); err != nil {
		return nil, err
	}
	traces := view.Traces{Items: append([]view.Trace{}, slices.Concat(known, slices.Concat(found...))...)}
	if more {
		traces.Gaps = append(traces.Gaps, fmt.Sprintf("more than %d messages match: only the latest are listed", mostTraces))
	}
	for i, failure := range failures {
		if failure != nil {
			traces.Gaps = append(traces.Gaps, fmt.Sprintf("what route %s delivered at the first try may be missing: %v", routes[i].Name, failure))
		}
	}
	return respond(traces, nil)
}

func (s *Server) findOnBroker(ctx context.Context, spec route.Spec, ref string) ([]rocketmq.Message, error) {
	admin, err := s.adminFor(spec)
	if err != nil {
		return nil, err
	}
	return admin.Find(ctx, spec.Reads.Topic, ref)
}

// traceFirstDeliveries is for messages that never failed. Reprise keeps nothing of those but their dedupe keys, so
// healthy traffic pays nothing for this search: the broker has the message, and the message gives the key.
func (s *Server) traceFirstDeliveries(ctx context.Context, spec route.Spec, messages []rocketmq.Message, known []view.Trace) (traces []view.Trace, err error) {
	if len(messages) == 0 {
		return nil, nil
	}
	var (
		identities = make([]route.Identity, len(messages))
		keys       []uuid.UUID
	)
	for i, m := range messages {
		arrival := source.ArrivalOf(m, route.Queue{})
		identities[i] = spec.Identify(&arrival.Message, arrival.Member)
		keys = append(keys, identities[i].Key)
	}
	deliveries, err := s.store.FirstDeliveries(ctx, keys)
	for i, m := range messages {
		isListed := slices.ContainsFunc(slices.Concat(known, traces), func(t view.Trace) bool {
			// Under its own key, a duplicate is another copy of this very message, whose delivery is still news.
			isCopy := t.State == view.FateDuplicate && identities[i].Key == identities[i].Own
			return t.Route == spec.Name && t.MessageID == m.ID && slices.Equal(t.Keys, m.Keys) && !isCopy
		})
		delivery, isClaimed := deliveries[identities[i].Key]
		trace := view.Trace{Route: spec.Name, MessageID: m.ID, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, State: view.FateNoRecord}
		switch {
		case isListed:
			continue
		case !isClaimed || delivery.Stored:
		case delivery.DoneAt == nil:
			trace.State = view.FateDelivering
		default:
			trace.State, trace.At, trace.Attempts = view.FateDelivered, *delivery.DoneAt, 1
		}
		traces = append(traces, trace)
	}
	return traces, err
}
