package stacktest

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/localstack"
)

// Server names one process of a stack.
type Server = localstack.Server

// The servers that a test can act on.
const (
	Postgres         = localstack.Postgres
	Temporal         = localstack.Temporal
	Broker           = localstack.Broker
	SecondBroker     = localstack.SecondBroker
	NameServer       = localstack.NameServer
	SecondNameServer = localstack.SecondNameServer
)

// Stack is a stack that belongs to one test. Its methods fail that test on
// error; localstack.Stack gives their contracts.
type Stack struct {
	Env
	// DataDir holds the servers' data and, under logs, their output.
	DataDir string

	t     testing.TB
	local *localstack.Stack
}

// Start runs a private stack, with the given reprise-stack flags, until the
// test ends. It costs seconds, so leave out what the test does not need with
// "--no-ui", "--no-broker" or "--broker-only".
func Start(t testing.TB, flags ...string) *Stack {
	t.Helper()
	local, err := localstack.Start(t.Context(), localstack.Config{DataDir: t.TempDir(), Flags: flags})
	require.NoError(t, err)
	s := &Stack{Env: Env(local.Env), DataDir: local.DataDir, t: t, local: local}
	t.Cleanup(func() {
		// These are slow to stop cleanly, and their data is about to go.
		for server, address := range map[Server]string{Broker: s.Broker, SecondBroker: s.SecondBroker,
			localstack.Slave: s.Slave, localstack.Proxy: s.ProxyGRPC, Temporal: s.TemporalAddress} {
			if address != "" {
				s.Kill(server)
			}
		}
		require.NoError(t, local.Close())
	})
	return s
}

// NewDatabase returns the URL of a new, empty database. It goes with the stack,
// so the test may end with Postgres down.
func (s *Stack) NewDatabase(t testing.TB) string {
	t.Helper()
	return s.databaseURL(t, s.createDatabase(t))
}

// Stop shuts a server down cleanly.
func (s *Stack) Stop(server Server) { s.t.Helper(); s.must(s.local.Stop, server) }

// Kill ends a server with SIGKILL.
func (s *Stack) Kill(server Server) { s.t.Helper(); s.must(s.local.Kill, server) }

// Freeze suspends a server.
func (s *Stack) Freeze(server Server) { s.t.Helper(); s.must(s.local.Freeze, server) }

// Thaw lets a frozen server go on.
func (s *Stack) Thaw(server Server) { s.t.Helper(); s.must(s.local.Thaw, server) }

// Resume brings a server back and waits until it is ready.
func (s *Stack) Resume(server Server) { s.t.Helper(); s.must(s.local.Resume, server) }

func (s *Stack) must(action func(context.Context, Server) error, server Server) {
	s.t.Helper()
	// Not t.Context, so that cleanups can act too. The stack bounds each action.
	require.NoError(s.t, action(context.Background(), server))
}

// Classpath returns the Java classpath of RocketMQ "5" or "4.9", with the
// client and mqadmin.
func Classpath(t testing.TB, version string) string {
	t.Helper()
	binary, err := localstack.Binary()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), binary, "classpath", "--rocketmq", version)
	cmd.Stderr = t.Output()
	classpath, err := cmd.Output()
	require.NoError(t, err)
	return strings.TrimSpace(string(classpath))
}
