package target_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
)

// brief is the timeout of a delivery that is meant to run into it.
const brief = 2 * time.Second

const okAnswer = "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"

// wire is a server that a test scripts byte by byte.
type wire struct {
	config       target.HTTPConfig
	conns, posts atomic.Int64
}

// peer is the server's end of one connection.
type peer struct {
	net.Conn
	wire   *wire
	reader *bufio.Reader
	ended  <-chan struct{}
}

// receive reads a request, and reports whether one came.
func (p peer) receive() bool {
	request, err := http.ReadRequest(p.reader)
	if err == nil {
		_, err = io.Copy(io.Discard, request.Body)
		p.wire.posts.Add(1)
	}
	return err == nil
}

func (p peer) say(text string) { _, _ = io.WriteString(p, text) }

func (p peer) stall() { <-p.ended }

// serveWire runs script on each connection, and then closes it. For https it speaks HTTP/1.1 only.
func serveWire(t *testing.T, scheme string, script func(peer)) *wire {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	w := &wire{config: target.HTTPConfig{URL: scheme + "://" + listener.Addr().String() + "/?token=hidden"}}
	if scheme == "https" {
		server, config := serveTLS(t, false, nil, nil)
		listener, w.config.TLS = tls.NewListener(listener, server.TLS), config.TLS
	}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			w.conns.Add(1)
			go func() {
				defer func() { _ = conn.Close() }()
				script(peer{conn, w, bufio.NewReader(conn), t.Context().Done()})
			}()
		}
	}()
	return w
}

// serveTLS starts an https server, and returns settings that trust it.
func serveTLS(t *testing.T, http2 bool, secure *tls.Config, handle http.HandlerFunc) (*httptest.Server, target.HTTPConfig) {
	server := httptest.NewUnstartedServer(handle)
	server.EnableHTTP2, server.TLS, server.Config.ErrorLog = http2, secure, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return server, target.HTTPConfig{URL: server.URL, TLS: &tls.Config{RootCAs: roots}}
}

// onBothClients runs a test over http and over https, which have different clients.
func onBothClients(t *testing.T, name string, test func(t *testing.T, scheme string)) {
	for _, scheme := range []string{"http", "https"} {
		t.Run(name+"/"+scheme, func(t *testing.T) {
			t.Parallel()
			test(t, scheme)
		})
	}
}

func newHTTP(t *testing.T, config target.HTTPConfig, spec route.Spec) target.Target {
	to, err := target.NewHTTP(config, spec)
	require.NoError(t, err)
	return to
}

func post(to target.Target, timeout time.Duration, body []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return to.Deliver(ctx, &target.Delivery{Message: &reprise.Message{Body: body, IdempotencyKey: "key"}})
}

func postOne(to target.Target) error { return post(to, time.Minute, []byte("x")) }
