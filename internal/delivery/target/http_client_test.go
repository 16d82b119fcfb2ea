package target_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/route"
)

func requireNotSent(t *testing.T, err error, because string) {
	t.Helper()
	require.ErrorContains(t, err, because)
	require.ErrorIs(t, err, target.ErrUnreachable)
	require.NotErrorIs(t, err, target.ErrUncertain, err.Error())
	require.NotErrorIs(t, err, context.DeadlineExceeded, "the route would call it uncertain")
	require.NotContains(t, err.Error(), "hidden")
}

func TestAnswerThatBreaksOrStallsIsUncertainAndPostedOnce(t *testing.T) {
	t.Parallel()
	const ok, chunked = "HTTP/1.1 200 OK\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
	for name, said := range map[string]string{
		"nothing":              "",
		"half a status":        "HTTP/1.1 20",
		"a status alone":       ok,
		"half the headers":     ok + "Content-Length: 0\r\nDa",
		"an interim answer":    "HTTP/1.1 100 Continue\r\n\r\n",
		"no body":              ok + "Content-Length: 9\r\n\r\n",
		"half a body":          ok + "Content-Length: 9\r\n\r\nwork",
		"no chunk":             chunked,
		"half a chunk":         chunked + "9\r\nwork",
		"no last chunk":        chunked + "2\r\n{}\r\n",
		"half an unsized JSON": ok + "\r\n" + `{"data": [1, 2`,
	} {
		for ending, timeout := range map[string]time.Duration{"closes": time.Minute, "stalls": brief} {
			onBothClients(t, name+" and "+ending, func(t *testing.T, scheme string) {
				w := serveWire(t, scheme, func(p peer) {
					p.receive()
					if p.say(said); ending == "stalls" {
						p.stall()
					}
				})
				err := post(newHTTP(t, w.config, route.Spec{}), timeout, []byte("x"))
				require.ErrorIs(t, err, target.ErrUncertain)
				require.NotContains(t, err.Error(), "hidden")
				require.EqualValues(t, 1, w.conns.Load())
				if ending == "stalls" {
					require.ErrorIs(t, err, context.DeadlineExceeded)
				}
			})
		}
	}
}

func TestAnswerThatIsNotHTTPIsNoSuccess(t *testing.T) {
	t.Parallel()
	for name, said := range map[string]string{
		"another protocol":  "SSH-2.0-OpenSSH_9.2\r\n\r\n\r\n",
		"empty lines":       "\r\n\r\n",
		"status 000":        "HTTP/1.1 000 OK\r\nContent-Length: 0\r\n\r\n",
		"no status":         "HTTP/1.1 \r\nContent-Length: 0\r\n\r\n",
		"a bad length":      "HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n",
		"a bad chunk":       "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
		"endless headers":   "HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", 100<<10) + "\r\n\r\n",
		"a protocol switch": "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
	} {
		onBothClients(t, name, func(t *testing.T, scheme string) {
			w := serveWire(t, scheme, func(p peer) {
				p.receive()
				p.say(said)
			})
			require.Error(t, postOne(newHTTP(t, w.config, route.Spec{})))
			require.EqualValues(t, 1, w.posts.Load())
		})
	}
}

func TestEveryWayToFrameAnAnswerLeavesTheConnectionUsable(t *testing.T) {
	t.Parallel()
	for name, said := range map[string]string{
		"interim answers": "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + okAnswer,
		"no content":      "HTTP/1.1 204 No Content\r\n\r\n",
		"a length":        "HTTP/1.1 200 \r\nContent-Length: 2\r\n\r\nok",
		"chunks":          "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n0\r\n\r\n",
		"a trailer":       "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nX-Sum: 1\r\n\r\n",
	} {
		onBothClients(t, name, func(t *testing.T, scheme string) {
			w := serveWire(t, scheme, func(p peer) {
				for p.receive() {
					p.say(said)
				}
			})
			to := newHTTP(t, w.config, route.Spec{})
			for range 10 {
				require.NoError(t, postOne(to))
			}
			require.EqualValues(t, 10, w.posts.Load())
			require.Less(t, w.conns.Load(), int64(10))
		})
	}
}

func TestASecondAnswerToOneRequestIsNotTheNextOnesSuccess(t *testing.T) {
	w := serveWire(t, "http", func(p peer) {
		for p.receive() {
			p.say("HTTP/1.1 500 Oops\r\nContent-Length: 0\r\n\r\n" + okAnswer)
		}
	})
	to := newHTTP(t, w.config, route.Spec{})
	for range 2 {
		require.ErrorContains(t, postOne(to), "HTTP 500")
	}
}

func TestOnlyAKeptConnectionEarnsAResend(t *testing.T) {
	t.Parallel()
	onBothClients(t, "closed as the request comes", func(t *testing.T, scheme string) {
		w := serveWire(t, scheme, func(p peer) {
			p.receive()
			p.say(okAnswer)
			p.receive()
		})
		to := newHTTP(t, w.config, route.Spec{})
		for range 3 {
			require.NoError(t, postOne(to))
		}
	})
	onBothClients(t, "timed out while idle", func(t *testing.T, scheme string) {
		answered, closed := make(chan struct{}), make(chan struct{}, 2)
		w := serveWire(t, scheme, func(p peer) {
			p.receive()
			p.say(okAnswer)
			<-answered
			if p.wire.conns.Load() == 1 {
				p.say("HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
				// net/http closes a connection as soon as it sees this.
				if scheme == "https" {
					p.receive()
				}
			}
			closed <- struct{}{}
		})
		to := newHTTP(t, w.config, route.Spec{})
		require.NoError(t, postOne(to))
		close(answered)
		<-closed
		require.NoError(t, postOne(to))
	})
	for name, body := range map[string][]byte{"a message that kills every connection": []byte("x"), "an empty one": nil} {
		onBothClients(t, name, func(t *testing.T, scheme string) {
			const kept = 5
			allHere := make(chan struct{})
			w := serveWire(t, scheme, func(p peer) {
				if p.receive(); p.wire.posts.Load() > kept {
					return
				}
				<-allHere
				p.say(okAnswer)
				p.receive()
			})
			to := newHTTP(t, w.config, route.Spec{})
			results := make(chan error)
			for range kept {
				go func() { results <- postOne(to) }()
			}
			require.Eventually(t, func() bool { return w.posts.Load() == kept }, time.Minute, time.Millisecond)
			close(allHere)
			for range kept {
				require.NoError(t, <-results)
			}

			require.ErrorIs(t, post(to, time.Minute, body), target.ErrUncertain)
			require.LessOrEqual(t, w.posts.Load(), int64(kept+2))
		})
	}
	onBothClients(t, "unsafe to repeat", func(t *testing.T, scheme string) {
		w := serveWire(t, scheme, func(p peer) {
			p.receive()
			p.say(okAnswer)
			p.receive()
		})
		to := newHTTP(t, w.config, route.Spec{UnsafeToRepeat: true})
		for range 3 {
			require.NoError(t, postOne(to))
		}
		require.EqualValues(t, 3, w.posts.Load())
	})
}

func TestServerThatDoesNotReadALargeRequest(t *testing.T) {
	t.Parallel()
	large := make([]byte, 16<<20)
	onBothClients(t, "is heard if it answers", func(t *testing.T, scheme string) {
		w := serveWire(t, scheme, func(p peer) {
			_, _ = http.ReadRequest(p.reader)
			p.say("HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
		})
		require.ErrorContains(t, post(newHTTP(t, w.config, route.Spec{}), time.Minute, large), "HTTP 413")
	})
	onBothClients(t, "times out if it does not", func(t *testing.T, scheme string) {
		w := serveWire(t, scheme, func(p peer) {
			_, _ = http.ReadRequest(p.reader)
			p.stall()
		})
		require.ErrorIs(t, post(newHTTP(t, w.config, route.Spec{}), brief, large), context.DeadlineExceeded)
	})
}

func TestIdleConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	onBothClients(t, "idle", func(t *testing.T, scheme string) {
		closed := make(chan bool, 1)
		w := serveWire(t, scheme, func(p peer) {
			p.receive()
			p.say(okAnswer)
			closed <- !p.receive()
		})
		to := newHTTP(t, w.config, route.Spec{})
		require.NoError(t, postOne(to))
		require.True(t, <-closed)
		require.NoError(t, postOne(to))
	})
}

func TestFailedHandshakeNamesTLSAndIsNotUncertain(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]func(peer){
		"silence":    peer.stall,
		"a close":    func(peer) {},
		"plain HTTP": func(p peer) { p.say("HTTP/1.1 400 Bad Request\r\n\r\n"); p.stall() },
	} {
		w := serveWire(t, "http", script)
		w.config.URL = strings.Replace(w.config.URL, "http", "https", 1)
		t.Run(name, func(t *testing.T) {
			requireNotSent(t, post(newHTTP(t, w.config, route.Spec{}), brief, nil), "TLS handshake")
		})
	}

	server, config := serveTLS(t, true, nil, nil)
	requireNotSent(t, postOne(newHTTP(t, target.HTTPConfig{URL: server.URL}, route.Spec{})), "TLS handshake failed")
	config.TLS.ServerName = "another.invalid"
	requireNotSent(t, postOne(newHTTP(t, config, route.Spec{})), "certificate is valid for")
	server.Close()
	requireNotSent(t, postOne(newHTTP(t, config, route.Spec{})), "connection refused")
}

func TestServerThatWantsAClientCertificateIsUnreachableWithoutOne(t *testing.T) {
	t.Parallel()
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		for _, http2 := range []bool{false, true} {
			secure := &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: version}
			server, config := serveTLS(t, http2, secure, func(http.ResponseWriter, *http.Request) {})
			to := newHTTP(t, config, route.Spec{})
			// The refusal races with the request, so the test gives both many chances to win.
			for i := range 40 {
				requireNotSent(t, post(to, time.Minute, make([]byte, 1+i%2<<20)), "TLS handshake")
			}
			config.TLS = config.TLS.Clone()
			config.TLS.Certificates = server.TLS.Certificates
			require.NoError(t, postOne(newHTTP(t, config, route.Spec{})))
		}
	}
}

func TestHTTP2IsSpokenWhereItIsOffered(t *testing.T) {
	t.Parallel()
	var posts atomic.Int64
	_, config := serveTLS(t, true, nil, func(w http.ResponseWriter, r *http.Request) {
		posts.Add(1)
		assert.Equal(t, "HTTP/2.0 orders.example key", r.Proto+" "+r.Host+" "+r.Header.Get("Idempotency-Key"))
		switch body, _ := io.ReadAll(r.Body); string(body) {
		case "resets":
			panic(http.ErrAbortHandler)
		case "resets in the body":
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		case "stalls in the body":
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		case "stalls":
			<-r.Context().Done()
		}
	})
	config.Headers = map[string]string{"host": "orders.example"}
	for _, unsafe := range []bool{false, true} {
		to := newHTTP(t, config, route.Spec{UnsafeToRepeat: unsafe})
		for body, timeout := range map[string]time.Duration{
			"resets": time.Minute, "resets in the body": time.Minute, "stalls": brief, "stalls in the body": brief,
		} {
			posts.Store(0)
			require.NoError(t, post(to, time.Minute, nil))
			require.ErrorIs(t, post(to, timeout, []byte(body)), target.ErrUncertain, body)
			require.LessOrEqual(t, posts.Load(), int64(2), body)
		}
	}
}

func TestProxiesAreUsedAsNetHTTPUsesThem(t *testing.T) {
	function, secure := serveTLS(t, true, nil, func(http.ResponseWriter, *http.Request) {})
	asked := make(chan string, 3)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Method + " " + r.RequestURI + " " + r.Header.Get("Proxy-Authorization")
		if r.Method != http.MethodConnect {
			return
		}
		if r.Host != "example.com:443" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		inner, err := net.Dial("tcp", function.Listener.Addr().String())
		if !assert.NoError(t, err) {
			return
		}
		outer, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(outer, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(inner, outer); _ = inner.Close() }()
		_, _ = io.Copy(outer, inner)
		_ = outer.Close()
	}))
	defer proxy.Close()
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		t.Setenv(name, "http://u:hidden@"+proxy.Listener.Addr().String())
	}
	t.Setenv("NO_PROXY", "")
	t.Setenv("no_proxy", "")
	const credentials = " Basic dTpoaWRkZW4="

	require.NoError(t, postOne(newHTTP(t, target.HTTPConfig{URL: "http://orders.invalid/a?b=1"}, route.Spec{})))
	require.Equal(t, "POST http://orders.invalid/a?b=1"+credentials, <-asked)

	// The test server's certificate has this name. Only the proxy is dialled.
	secure.URL = "https://example.com/"
	require.NoError(t, postOne(newHTTP(t, secure, route.Spec{})))
	require.Equal(t, "CONNECT example.com:443"+credentials, <-asked)

	secure.URL = "https://forbidden.invalid/"
	requireNotSent(t, postOne(newHTTP(t, secure, route.Spec{})), "through the proxy: Forbidden")
}
