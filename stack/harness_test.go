package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	patience = 2 * time.Minute
	poll     = 200 * time.Millisecond
)

func stackBinary(t *testing.T) string {
	t.Helper()
	path, err := filepath.Abs(cmp.Or(os.Getenv("REPRISE_STACK_BIN"), "../bin/reprise-stack"))
	require.NoError(t, err)
	require.FileExists(t, path, "run `make build` first")
	return path
}

// runningStack is the built binary, run as a user would run it.
type runningStack struct {
	t       *testing.T
	dataDir string
	process *process
	env     map[string]string
}

func startStack(t *testing.T, dataDir string, flags ...string) *runningStack {
	t.Helper()
	return awaitStack(t, dataDir, exec.Command(stackBinary(t), append(flags, "--data-dir", dataDir)...))
}

func awaitStack(t *testing.T, dataDir string, cmd *exec.Cmd) *runningStack {
	t.Helper()
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	p, err := startProcess(cmd)
	require.NoError(t, err)
	s := &runningStack{t: t, dataDir: dataDir, process: p, env: map[string]string{}}
	t.Cleanup(func() {
		if p.running() {
			s.end(syscall.SIGTERM)
		}
	})
	_, err = bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err, "the stack exited before it was ready")

	text, err := os.ReadFile(filepath.Join(dataDir, "stack.env"))
	require.NoError(t, err)
	for _, line := range strings.Fields(string(text)) {
		key, value, _ := strings.Cut(line, "=")
		s.env[key] = value
	}
	return s
}

// end signals the stack's process group, as a terminal does, and waits until
// the stack and everything it started have gone.
func (s *runningStack) end(sig syscall.Signal) {
	s.t.Helper()
	family := s.family()
	require.NoError(s.t, syscall.Kill(-s.process.cmd.Process.Pid, sig))
	require.Eventually(s.t, func() bool {
		return !s.process.running() && !slices.ContainsFunc(family, alive)
	}, patience, poll, "some of the processes %v are left", family)
}

func (s *runningStack) family() []int {
	pids := []int{s.process.cmd.Process.Pid}
	for i := 0; i < len(pids); i++ {
		pids = append(pids, childrenOf(pids[i])...)
	}
	return pids
}

func alive(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err == nil && !bytes.Contains(status, []byte("(zombie)"))
}

// requireLoopbackOnly checks every TCP socket that the stack's processes listen on.
func (s *runningStack) requireLoopbackOnly(count int) {
	s.t.Helper()
	table, err := exec.Command("ss", "--listening", "--tcp", "--numeric", "--processes", "--no-header").Output()
	require.NoError(s.t, err)
	family := s.family()
	var listeners []string
	for line := range strings.Lines(string(table)) {
		if slices.ContainsFunc(family, func(pid int) bool { return strings.Contains(line, fmt.Sprintf("pid=%d,", pid)) }) {
			listeners = append(listeners, strings.Fields(line)[3])
		}
	}
	require.Len(s.t, listeners, count)
	for _, listener := range listeners {
		require.Regexp(s.t, `^127\.0\.0\.1:\d+$`, listener)
	}
}

func (s *runningStack) act(action, server string) {
	s.t.Helper()
	output, err := exec.Command(stackBinary(s.t), action, server, "--data-dir", s.dataDir).CombinedOutput()
	require.NoError(s.t, err, "%s", output)
}

func (s *runningStack) connect() *pgx.Conn {
	s.t.Helper()
	conn, err := pgx.Connect(s.t.Context(), s.env["DATABASE_URL"])
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func (s *runningStack) query(sql string) string {
	s.t.Helper()
	var value string
	require.NoError(s.t, s.connect().QueryRow(s.t.Context(), sql).Scan(&value))
	return value
}

func (s *runningStack) temporal() *grpc.ClientConn {
	s.t.Helper()
	conn, err := grpc.NewClient(s.env["TEMPORAL_ADDRESS"], grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s *runningStack) startWorkflow(id string, attributes *commonpb.SearchAttributes) {
	s.t.Helper()
	_, err := workflowservice.NewWorkflowServiceClient(s.temporal()).StartWorkflowExecution(s.t.Context(),
		&workflowservice.StartWorkflowExecutionRequest{
			Namespace:        s.env["TEMPORAL_NAMESPACE"],
			WorkflowId:       id,
			WorkflowType:     &commonpb.WorkflowType{Name: "unclaimed"},
			TaskQueue:        &taskqueuepb.TaskQueue{Name: "unclaimed"},
			SearchAttributes: attributes,
		})
	require.NoError(s.t, err)
}

func (s *runningStack) requireWorkflow(id string) {
	s.t.Helper()
	_, err := workflowservice.NewWorkflowServiceClient(s.temporal()).DescribeWorkflowExecution(s.t.Context(),
		&workflowservice.DescribeWorkflowExecutionRequest{
			Namespace: s.env["TEMPORAL_NAMESPACE"],
			Execution: &commonpb.WorkflowExecution{WorkflowId: id},
		})
	require.NoError(s.t, err)
}

var timedOut = regexp.MustCompile(`RemotingTimeoutException|RemotingTooMuchRequestException`)

// mqadmin runs RocketMQ's own tool. That reports failure in its output alone.
func (s *runningStack) mqadmin(version string, args ...string) string {
	s.t.Helper()
	classpath, err := exec.Command(stackBinary(s.t), "classpath", "--rocketmq", version).Output()
	require.NoError(s.t, err)
	arguments := slices.Concat([]string{
		"-XX:TieredStopAtLevel=1", "-Duser.home=" + s.t.TempDir(),
		"-Drocketmq.home.dir=.", "-Drmq.logback.configurationFile=conf/logback_tools.xml",
		"-Drocketmq.namesrv.addr=" + s.env["ROCKETMQ_NAMESRV"],
		"-cp", strings.TrimSpace(string(classpath)), "org.apache.rocketmq.tools.command.MQAdminStartup",
	}, args)
	// The tool allows a request 3 seconds, which its own start can use up on a busy machine.
	for tries := 1; ; tries++ {
		cmd := exec.Command("java", arguments...)
		cmd.Dir = filepath.Join(s.dataDir, "rocketmq-"+version)
		cmd.Env = append(os.Environ(), "LC_ALL=C.UTF-8")
		output, err := cmd.CombinedOutput()
		require.NoError(s.t, err, "%s", output)
		if tries == 5 || !timedOut.Match(output) {
			return string(output)
		}
	}
}
