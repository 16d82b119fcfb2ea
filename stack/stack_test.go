package main

import (
	"context"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/server/common/payload"
)

func TestDataAndPortsSurviveKillAndCtrlC(t *testing.T) {
	t.Parallel()
	// Closed to other users, with an awkward name, and too long for a socket's path.
	closed := t.TempDir()
	require.NoError(t, os.Chmod(closed, 0o700))
	dir := filepath.Join(closed, "my 数据 "+strings.Repeat("x", 100))
	envFile := filepath.Join(dir, "stack.env")

	first := startStack(t, dir)
	require.Len(t, first.env, 6)
	// Postgres, four Temporal services, the UI, the name server and the broker's three.
	first.requireLoopbackOnly(10)
	require.Equal(t, "on on 400", first.query(
		"select concat_ws(' ', current_setting('fsync'), current_setting('synchronous_commit'), current_setting('max_connections'))"))
	_, err := first.connect().Exec(t.Context(), "create table kept as select 'row' as value")
	require.NoError(t, err)
	first.startWorkflow("kept", nil)
	require.Contains(t, first.mqadmin("5", "sendMessage", "-t", "kept", "-p", "kept-body"), "SEND_OK")

	output, err := exec.Command(stackBinary(t), "--data-dir", dir).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "another reprise-stack is running")
	require.FileExists(t, envFile, "the refused stack must leave the running one alone")

	first.act("kill", "broker")
	first.act("resume", "broker")
	require.Contains(t, first.mqadmin("5", "printMsg", "-t", "kept"), "kept-body")

	first.end(syscall.SIGKILL)
	second := startStack(t, dir)
	require.Equal(t, first.env, second.env)
	require.Equal(t, "row", second.query("select value from kept"))
	second.requireWorkflow("kept")
	require.Contains(t, second.mqadmin("5", "printMsg", "-t", "kept"), "kept-body")

	second.act("freeze", "postgres")
	second.end(syscall.SIGINT)
	require.NoError(t, second.process.err)
	require.NoFileExists(t, envFile)

	third := startStack(t, dir, "--no-broker", "--no-ui")
	require.Len(t, third.env, 3)
	third.act("freeze", "postgres")
	require.NoError(t, third.process.cmd.Process.Kill())
	<-third.process.exited

	fourth := startStack(t, dir, "--no-broker", "--no-ui")
	require.Equal(t, "row", fourth.query("select value from kept"))
	fourth.requireWorkflow("kept")
}

func TestOneServerBreaksAndComesBackWhileTheRestStayUp(t *testing.T) {
	t.Parallel()
	s := startStack(t, t.TempDir(), "--no-broker", "--no-ui")

	_, err := operatorservice.NewOperatorServiceClient(s.temporal()).AddSearchAttributes(t.Context(),
		&operatorservice.AddSearchAttributesRequest{
			Namespace:        namespace,
			SearchAttributes: map[string]enumspb.IndexedValueType{"Route": enumspb.INDEXED_VALUE_TYPE_KEYWORD},
		})
	require.NoError(t, err)
	s.startWorkflow("kept", &commonpb.SearchAttributes{
		IndexedFields: map[string]*commonpb.Payload{"Route": payload.EncodeString("orders")},
	})

	for _, action := range []string{"kill", "stop"} {
		s.act(action, "temporal")
		time.Sleep(2 * restartDelay) // long enough for a wrong restart
		_, err := net.Dial("tcp", s.env["TEMPORAL_ADDRESS"])
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		require.Equal(t, "up", s.query("select 'up'"))
		s.act("resume", "temporal")
		s.requireWorkflow("kept")
	}

	open := s.connect()
	s.act("freeze", "postgres")
	answered := make(chan error, 1)
	go func() { answered <- open.Ping(context.Background()) }()
	require.Never(t, func() bool { return len(answered) > 0 }, time.Second, poll, "a frozen backend answered")
	s.act("thaw", "postgres")
	require.NoError(t, <-answered)

	s.act("kill", "postgres")
	require.Error(t, open.Ping(t.Context()))
	s.act("resume", "postgres")
	s.act("resume", "temporal")
	s.requireWorkflow("kept")

	crashed := childrenOf(s.process.cmd.Process.Pid)
	require.Len(t, crashed, 2)
	for _, pid := range crashed {
		require.NoError(t, syscall.Kill(pid, syscall.SIGKILL))
	}
	require.Eventually(t, func() bool {
		return !alive(crashed[0]) && !alive(crashed[1]) && probeTemporal(t.Context(), s.env["TEMPORAL_ADDRESS"]) == nil
	}, patience, poll, "crashed servers are restarted")

	output, err := exec.Command(stackBinary(t), "kill", "broker", "--data-dir", s.dataDir).CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), `no server "broker"; it runs postgres, temporal`)
}

func TestBrokerOptionsTakeEffectOnLoopback(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"5", "4.9"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			s := startStack(t, t.TempDir(), "--broker-only", "--rocketmq", version, "--second-namesrv",
				"--acl", "oncall-key:oncall-secret", "--delay-levels", "1s 7s")
			require.Len(t, s.env, 2)
			s.requireLoopbackOnly(5)

			s.act("kill", "namesrv")
			s.act("kill", "broker")
			s.act("resume", "broker")
			s.act("resume", "namesrv")
			for nameServer := range strings.SplitSeq(s.env["ROCKETMQ_NAMESRV"], ";") {
				reply, err := remoting{}.ask(t.Context(), nameServer, request{code: clusterInfoRequest})
				require.NoError(t, err)
				require.Contains(t, reply, s.env["ROCKETMQ_BROKER"])
			}

			config := s.mqadmin(version, "getBrokerConfig", "-b", s.env["ROCKETMQ_BROKER"])
			require.Regexp(t, `messageDelayLevel\s*=\s*1s 7s\n`, config)
			require.Regexp(t, `flushDiskType\s*=\s*SYNC_FLUSH`, config)
			unsigned, err := remoting{}.ask(t.Context(), s.env["ROCKETMQ_BROKER"], request{code: brokerConfigRequest})
			require.NoError(t, err)
			require.Regexp(t, `No accessKey|username cannot be null`, unsigned)
			s.act("kill", "broker")
		})
	}
}

func TestSecondMasterRunsOnLoopbackAndComesBack(t *testing.T) {
	t.Parallel()
	s := startStack(t, t.TempDir(), "--broker-only", "--second-master")
	s.requireLoopbackOnly(7)

	s.act("kill", "broker2")
	s.act("resume", "broker2")
	reply, err := remoting{}.ask(t.Context(), s.env["ROCKETMQ_NAMESRV"], request{code: clusterInfoRequest})
	require.NoError(t, err)
	for _, want := range []string{"broker-a", "broker-b", s.env["ROCKETMQ_BROKER"], s.env["ROCKETMQ_SECOND_BROKER"]} {
		require.Contains(t, reply, `"`+want+`"`)
	}
	s.act("kill", "broker")
	s.act("kill", "broker2")
}

func TestRunsAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	binary, err := os.Open(stackBinary(t))
	require.NoError(t, err)
	defer func() { _ = binary.Close() }()

	// Run through a descriptor, since the checkout may be closed to that user.
	cmd := exec.Command("/proc/self/fd/3", "--data-dir", dir, "--no-broker")
	cmd.ExtraFiles = []*os.File{binary}
	cmd.Dir = dir
	if os.Geteuid() == 0 {
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		id, err := strconv.Atoi(nobody.Uid)
		require.NoError(t, err)
		require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
		require.NoError(t, os.Chown(dir, id, id))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}}
	}
	s := awaitStack(t, dir, cmd)
	s.startWorkflow("started", nil)
	require.NoError(t, probePage(t.Context(), s.env["TEMPORAL_UI_URL"]+"/api/v1/namespaces/default/workflows/started"))
}

func TestPortsAvoidListenersAndOtherStacks(t *testing.T) {
	t.Parallel()
	newBook := func() *portBook {
		book, err := openPortBook(filepath.Join(t.TempDir(), "ports.json"))
		require.NoError(t, err)
		t.Cleanup(book.release)
		return book
	}
	listener, err := net.Listen("tcp", address(0))
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	taken := listener.Addr().(*net.TCPAddr).Port

	claimed, err := newBook().pick("server", taken)
	require.NoError(t, err)
	require.NotEqual(t, taken, claimed)

	other, err := newBook().pick("server", claimed)
	require.NoError(t, err)
	require.NotEqual(t, claimed, other, "nothing listens on it, but it is claimed")

	beside, err := newBook().pick("server", taken-1, +1)
	require.NoError(t, err)
	require.NotEqual(t, taken-1, beside)
}

// Not parallel: it looks at every socket of this process.
func TestListenerOnAnotherAddressIsNoticed(t *testing.T) {
	for host, allowed := range map[string]bool{loopback: true, "127.0.0.2": false} {
		listener, err := net.Listen("tcp", host+":0")
		require.NoError(t, err)
		require.Equal(t, allowed, checkLoopback(os.Getpid()) == nil, host)
		require.NoError(t, listener.Close())
	}
}

func TestBadFlagsNameTheFix(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"--no-broker":                              "--data-dir is required",
		"--data-dir d --no-broker --broker-only":   "drop one",
		"--data-dir d --rocketmq 3":                "choose 5, 5.5 or 4.9",
		"--data-dir d --pooler --database-tls":     "not set up for --database-tls",
		"--data-dir d --proxy --tls":               "not set up for --tls",
		"--data-dir d --account ordinary:password": "--account needs --acl",
		"--data-dir d --acl short:key":             "7 or more",
		"--data-dir d --delay-levels 500ms":        `"500ms" is not a whole number`,
		"--data-dir d --delay-levels 1s 5s":        `unexpected argument "5s"`,
	} {
		_, err := parseOptions(strings.Fields(args))
		require.ErrorContains(t, err, want, args)
	}
}
