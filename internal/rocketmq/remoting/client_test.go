package remoting

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// listen greets each connection and then says nothing more.
func listen(t *testing.T, greeting string) (addr string, connections *atomic.Int32) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	connections = new(atomic.Int32)
	go func() {
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			connections.Add(1)
			go func() {
				_, _ = io.WriteString(socket, greeting)
				_, _ = io.Copy(io.Discard, socket)
				_ = socket.Close()
			}()
		}
	}()
	return listener.Addr().String(), connections
}

func TestSilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	addr, connections := listen(t, "")
	client := NewClient(Options{})
	defer client.Close()
	started := time.Now()
	require.Eventually(t, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, _ = client.Call(ctx, addr, Command{})
		return connections.Load() > 1
	}, time.Minute, time.Millisecond)
	require.GreaterOrEqual(t, time.Since(started), silenceLimit, "one timeout must not fail other callers")
}

func TestAnotherProtocolOnThePortIsNamed(t *testing.T) {
	t.Parallel()
	addr, _ := listen(t, "HTTP/1.1 400 Bad Request\r\n\r\n")
	client := NewClient(Options{})
	defer client.Close()
	_, err := client.Call(t.Context(), addr, Command{})
	require.ErrorIs(t, err, errNotRocketMQ)
}
