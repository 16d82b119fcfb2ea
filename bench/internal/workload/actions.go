package workload

import (
	"context"
	"errors"
	"math"
	"net"
	"sync/atomic"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/reprise-mq/reprise/bench/internal/handler"
	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/internal/wire"
)

func actionsWhenQuiet(t *trial) {
	actions(t, func(s *service, messages []wire.IntakeMessage, f function) { s.trickle(t.ctx, t.name, messages, f) })
}

func actionsInStorm(t *trial) {
	actions(t, func(s *service, messages []wire.IntakeMessage, _ function) { s.submit(t.name, messages) })
}

func actionsWhenSteady(t *trial) {
	actions(t, func(s *service, messages []wire.IntakeMessage, _ function) {
		t.check(peer.Steadily(t.ctx, len(messages), steadyRoutes*steadyGap, func(i int) error { return s.accept(t.name, messages[i]) }))
	})
}

func actions(t *trial, feed func(*service, []wire.IntakeMessage, function)) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, failsTwice)
	t.countActions(httpRoute(t.name, f, everySecond), func(s *service) {
		feed(s, messages, f)
		s.drain(t.name, f)
		t.verify(f)
	})
}

// actionsUntilExhausted has as many retries as the default schedule. Like those, each
// waits for long enough to be written to the search attributes.
func actionsUntilExhausted(t *trial) {
	messages := t.corpus(kib).Messages()
	f := t.function(messages, handler.Behaviour{Failures: math.MaxInt})
	t.countActions(httpRoute(t.name, f, "retry: {schedule: 3500ms, max_retries: 16}", "parked_wait: 4s"), func(s *service) {
		s.submit(t.name, messages)
		t.until(func() bool {
			_, parked := s.holdings(t.name)
			return parked == t.messages
		})
	})
}

// countActions records the actions of the workflows that work leads to, until all have completed.
func (t *trial) countActions(route string, work func(*service)) {
	s := t.install(route)
	var m actionMeter
	s.runner = s.runner.With("TEMPORAL_ADDRESS=" + t.proxyTemporal(m.intercept))
	s.start("serve")
	work(s)
	t.until(func() bool { return m.completed.Load() >= m.started.Load() })
	perThousand := func(n int64) float64 { return float64(n) * 1000 / float64(t.messages) }
	t.record("actions per 1,000 messages", perThousand(m.started.Load()+m.heartbeats.Load()+m.others.Load()), "")
	t.record("of those, workflow starts", perThousand(m.started.Load()), "")
	t.record("of those, heartbeats", perThousand(m.heartbeats.Load()), "")
}

// proxyTemporal returns the address of a proxy for the stack's Temporal.
func (t *trial) proxyTemporal(intercept grpc.UnaryServerInterceptor) string {
	upstream, err := grpc.NewClient(t.env.TemporalAddress, grpc.WithTransportCredentials(insecure.NewCredentials()))
	t.check(err)
	service, err := proxy.NewWorkflowServiceProxyServer(proxy.WorkflowServiceProxyOptions{Client: workflowservice.NewWorkflowServiceClient(upstream)})
	t.check(err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.check(err)
	server := grpc.NewServer(grpc.UnaryInterceptor(intercept))
	workflowservice.RegisterWorkflowServiceServer(server, service)
	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	t.cleanups = append(t.cleanups, func() error {
		server.Stop()
		return errors.Join(<-served, upstream.Close())
	})
	return listener.Addr().String()
}

// actionMeter counts the calls and commands that Temporal Cloud bills. It reads
// the traffic, because histories leave out heartbeats and an activity's retries.
type actionMeter struct{ started, completed, heartbeats, others atomic.Int64 }

func (m *actionMeter) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, call grpc.UnaryHandler) (any, error) {
	response, err := call(ctx, request)
	if err != nil {
		return response, err
	}
	switch r := request.(type) {
	case *workflowservice.StartWorkflowExecutionRequest:
		if response.(*workflowservice.StartWorkflowExecutionResponse).GetStarted() {
			m.started.Add(1)
		}
	case *workflowservice.RecordActivityTaskHeartbeatRequest:
		m.heartbeats.Add(1)
	case *workflowservice.SignalWorkflowExecutionRequest, *workflowservice.SignalWithStartWorkflowExecutionRequest, *workflowservice.QueryWorkflowRequest:
		m.others.Add(1)
	case *workflowservice.PollActivityTaskQueueRequest:
		if response.(*workflowservice.PollActivityTaskQueueResponse).GetAttempt() > 1 {
			m.others.Add(1)
		}
	case *workflowservice.RespondWorkflowTaskCompletedRequest:
		m.countCommands(r)
	}
	return response, nil
}

func (m *actionMeter) countCommands(task *workflowservice.RespondWorkflowTaskCompletedRequest) {
	localActivities := false
	for _, command := range task.GetCommands() {
		switch command.GetCommandType() {
		case enums.COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION:
			m.completed.Add(1)
		case enums.COMMAND_TYPE_START_TIMER, enums.COMMAND_TYPE_SCHEDULE_ACTIVITY_TASK, enums.COMMAND_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES,
			enums.COMMAND_TYPE_CONTINUE_AS_NEW_WORKFLOW_EXECUTION, enums.COMMAND_TYPE_SIGNAL_EXTERNAL_WORKFLOW_EXECUTION:
			m.others.Add(1)
		case enums.COMMAND_TYPE_RECORD_MARKER:
			localActivities = localActivities || command.GetRecordMarkerCommandAttributes().GetMarkerName() == "LocalActivity"
		}
	}
	// All the local activities of one workflow task are one action.
	if localActivities {
		m.others.Add(1)
	}
}
