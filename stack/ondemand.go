package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	computepb "go.temporal.io/api/compute/v1"
	deploymentpb "go.temporal.io/api/deployment/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
)

const (
	// subprocessProvider is in Temporal's worker controller only with the build tag computeprovider_subprocess.
	subprocessProvider = "subprocess"
	// workerLifetime is AWS Lambda's. Temporal then sends SIGTERM, and starts another worker if work is left.
	workerLifetime     = "15m"
	firstWorkerTimeout = 2 * time.Minute
)

var temporalAddressLine = regexp.MustCompile(`(?m)^TEMPORAL_ADDRESS=(.+)$`)

// startWorkersOnDemand makes a command the current version of a Worker Deployment. Temporal's
// own CLI can do that only for workers on a cloud.
func startWorkersOnDemand(args []string) error {
	flags := flag.NewFlagSet("on-demand", flag.ContinueOnError)
	dataDir := flags.String("data-dir", "", "the running stack's `directory` (required)")
	version := &deploymentpb.WorkerDeploymentVersion{}
	flags.StringVar(&version.BuildId, "build-id", "", "the build that the command's worker says it is (required)")
	flags.StringVar(&version.DeploymentName, "deployment", "reprise", "the deployment that it joins")
	var command []string
	if end := slices.Index(args, "--"); end >= 0 {
		args, command = args[:end], args[end+1:]
	}
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	if *dataDir == "" || version.BuildId == "" || len(command) == 0 {
		return errors.New("give --data-dir, --build-id and, after --, the command that runs a worker")
	}
	dir, err := filepath.Abs(*dataDir)
	if err != nil {
		return err
	}
	env, _ := os.ReadFile(filepath.Join(dir, "stack.env")) // Without the file there is no match.
	frontend := temporalAddressLine.FindSubmatch(env)
	if frontend == nil {
		return fmt.Errorf("no stack with Temporal is ready in %s", dir)
	}
	log := filepath.Join(dir, "logs", "workers.log")
	launcher, err := writeLauncher(dir, strings.Split(strings.TrimSpace(string(env)), "\n"), command, log)
	if err != nil {
		return err
	}
	if err := deployVersion(string(frontend[1]), version, launcher); err != nil {
		return fmt.Errorf("%w; the stack needs --on-demand, and the workers' output is in %s", err, log)
	}
	fmt.Println("Temporal now starts workers when it needs them. Their output goes to", log)
	return nil
}

// writeLauncher writes a script that runs the command in the present directory, with the stack's variables.
func writeLauncher(dataDir string, env, command []string, log string) (path string, err error) {
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	quote := func(words ...string) (quoted string) {
		for _, word := range words {
			quoted += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		return quoted
	}
	script := fmt.Sprintf("#!/bin/sh\ncd%s && exec env%s%s >>%s 2>&1\n", quote(here), quote(env...), quote(command...), quote(log))
	path = filepath.Join(dataDir, "worker-"+rand.Text()+".sh")
	return path, os.WriteFile(path, []byte(script), 0o700)
}

func deployVersion(frontend string, version *deploymentpb.WorkerDeploymentVersion, launcher string) error {
	ctx, cancel := context.WithTimeout(context.Background(), firstWorkerTimeout)
	defer cancel()
	conn, err := grpc.NewClient(frontend, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	service := workflowservice.NewWorkflowServiceClient(conn)

	_, err = service.CreateWorkerDeployment(ctx, &workflowservice.CreateWorkerDeploymentRequest{
		Namespace: namespace, DeploymentName: version.DeploymentName, RequestId: rand.Text()})
	if err != nil && status.Code(err) != codes.AlreadyExists {
		return fmt.Errorf("create the deployment: %w", err)
	}
	details, err := converter.GetDefaultDataConverter().ToPayload(map[string]string{"command": launcher, "timeout": workerLifetime})
	if err != nil {
		return err
	}
	_, err = service.CreateWorkerDeploymentVersion(ctx, &workflowservice.CreateWorkerDeploymentVersionRequest{
		Namespace: namespace, DeploymentVersion: version, RequestId: rand.Text(),
		ComputeConfig: &computepb.ComputeConfig{ScalingGroups: map[string]*computepb.ComputeConfigScalingGroup{
			"all": {Provider: &computepb.ComputeProvider{Type: subprocessProvider, Details: details}},
		}},
	})
	if err != nil {
		return fmt.Errorf("create the version: %w", err)
	}

	// Temporal has started a first worker, to learn which task queues the version has: one of each kind at least.
	for queues := 0; queues < 2; {
		if !sleep(ctx, probeInterval) {
			return errors.New("no worker of that deployment and build has polled")
		}
		description, _ := service.DescribeWorkerDeploymentVersion(ctx, &workflowservice.DescribeWorkerDeploymentVersionRequest{
			Namespace: namespace, DeploymentVersion: version}) // After a failure it is asked again.
		queues = len(description.GetVersionTaskQueues())
	}
	_, err = service.SetWorkerDeploymentCurrentVersion(ctx, &workflowservice.SetWorkerDeploymentCurrentVersionRequest{
		Namespace: namespace, DeploymentName: version.DeploymentName, BuildId: version.BuildId, Identity: "reprise-stack"})
	return err
}
