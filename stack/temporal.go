package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
)

const (
	namespace          = "default"
	namespaceRetention = 72 * time.Hour

	// Temporal and its UI are linked into this binary, which runs itself with
	// these commands to give each a process of its own.
	temporalCommand = "embedded-temporal"
	uiCommand       = "embedded-ui"
)

// embeddedConfig reaches an embedded server on its standard input.
type embeddedConfig struct {
	Database     database
	FrontendPort int
	HistoryPort  int
	MatchingPort int
	WorkerPort   int
	UIPort       int
	// OnDemand lets Temporal start workers as commands on this machine.
	OnDemand bool
}

func (s *stack) planTemporal(db database) (chain, error) {
	cfg := &embeddedConfig{Database: db, OnDemand: s.opts.onDemand}
	var errs [4]error
	cfg.FrontendPort, errs[0] = s.ports.pick("temporal", 7233)
	cfg.HistoryPort, errs[1] = s.ports.pick("temporal-history", 7234)
	cfg.MatchingPort, errs[2] = s.ports.pick("temporal-matching", 7235)
	cfg.WorkerPort, errs[3] = s.ports.pick("temporal-worker", 7239)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	frontend := address(cfg.FrontendPort)
	s.export("TEMPORAL_ADDRESS", frontend)
	s.export("TEMPORAL_NAMESPACE", namespace)
	servers := chain{{
		name:       "temporal",
		address:    frontend,
		logPath:    s.logPath("temporal"),
		stopSignal: syscall.SIGTERM,
		command:    cfg.command(temporalCommand),
		probe:      func(ctx context.Context) error { return probeTemporal(ctx, frontend) },
	}}
	if s.opts.noUI {
		return servers, nil
	}

	var err error
	if cfg.UIPort, err = s.ports.pick("ui", 8233); err != nil {
		return nil, err
	}
	uiURL := "http://" + address(cfg.UIPort)
	s.export("TEMPORAL_UI_URL", uiURL)
	return append(servers, &server{
		name:       "ui",
		address:    uiURL,
		logPath:    s.logPath("ui"),
		stopSignal: syscall.SIGTERM,
		command:    cfg.command(uiCommand),
		probe:      func(ctx context.Context) error { return probePage(ctx, uiURL) },
	}), nil
}

func (cfg *embeddedConfig) command(name string) func() (*exec.Cmd, error) {
	return func() (*exec.Cmd, error) {
		input, err := json.Marshal(cfg)
		// This path still works after a rebuild has replaced the binary on disk.
		cmd := exec.Command("/proc/self/exe", name)
		cmd.Args[0] = "reprise-stack"
		cmd.Stdin = bytes.NewReader(input)
		return cmd, err
	}
}

func runEmbedded(serve func(embeddedConfig) error) error {
	var cfg embeddedConfig
	if err := json.NewDecoder(os.Stdin).Decode(&cfg); err != nil {
		return fmt.Errorf("read the server's settings: %w", err)
	}
	return serve(cfg)
}

// probeTemporal registers the namespace if it is missing, and checks that the
// matching and history services answer for it.
func probeTemporal(ctx context.Context, frontend string) error {
	conn, err := grpc.NewClient(frontend, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	service := workflowservice.NewWorkflowServiceClient(conn)

	_, err = service.DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: namespace})
	if status.Code(err) == codes.NotFound {
		_, err = service.RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
			Namespace:                        namespace,
			WorkflowExecutionRetentionPeriod: durationpb.New(namespaceRetention),
		})
	}
	if err != nil {
		return err
	}

	const unused = "reprise-stack-probe"
	_, err = service.DescribeTaskQueue(ctx, &workflowservice.DescribeTaskQueueRequest{
		Namespace:     namespace,
		TaskQueue:     &taskqueuepb.TaskQueue{Name: unused},
		TaskQueueType: enumspb.TASK_QUEUE_TYPE_WORKFLOW,
	})
	if err != nil {
		return err
	}
	_, err = service.DescribeWorkflowExecution(ctx, &workflowservice.DescribeWorkflowExecutionRequest{
		Namespace: namespace,
		Execution: &commonpb.WorkflowExecution{WorkflowId: unused},
	})
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}

func probePage(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	return nil
}
