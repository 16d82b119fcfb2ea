package target

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"regexp"
	"sync/atomic"

	"github.com/reprise-mq/reprise/internal/route"
)

// standardPool is the connPool for https and for proxies: net/http's Transport, with HTTP/2 where it is offered.
type standardPool struct {
	address   *url.URL
	proxied   bool
	transport *http.Transport
}

func newStandardPool(address, proxy *url.URL, secure *tls.Config, spec route.Spec) *standardPool {
	// Transport goes on connecting after a request has given up, so each step needs a limit of its own.
	dialer := net.Dialer{Timeout: spec.Timeout}
	return &standardPool{address: address, proxied: proxy != nil, transport: &http.Transport{
		Proxy: http.ProxyURL(proxy),
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return readDecides{conn}, nil
		},
		TLSClientConfig:     secure.Clone(),
		TLSHandshakeTimeout: spec.Timeout,
		ForceAttemptHTTP2:   true,
		// All requests share one HTTP/2 connection, so one that has gone dead must be noticed.
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: spec.Timeout / 2, PingTimeout: spec.Timeout},
		DisableKeepAlives:      spec.UnsafeToRepeat,
		DisableCompression:     true,
		MaxIdleConnsPerHost:    1 << 20, // The route limits the attempts.
		IdleConnTimeout:        idleLife,
		MaxResponseHeaderBytes: maxAnswerHeaders,
	}}
}

// readDecides hides that a write has failed, and leaves it to the next read to fail. Otherwise Transport would
// report a broken pipe, and drop what the server said before it closed: an early answer, or a TLS alert.
type readDecides struct{ net.Conn }

func (c readDecides) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if err != nil && !timedOut(err) && !errors.Is(err, net.ErrClosed) {
		return len(p), nil
	}
	return n, err
}

// progress is how far a request has come. Transport reports it from several goroutines.
type progress struct {
	handshaking, writing, resent atomic.Bool
	connected                    atomic.Pointer[httptrace.GotConnInfo]
}

func (p *standardPool) post(ctx context.Context, head, body []byte) (answer, error) {
	var reached progress
	request, err := p.request(head, body, &reached)
	if err != nil {
		return answer{}, err
	}
	response, err := p.transport.RoundTrip(request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		TLSHandshakeStart: func() { reached.handshaking.Store(true) },
		GotConn:           func(conn httptrace.GotConnInfo) { reached.connected.Store(&conn) },
		WroteHeaderField:  func(string, []string) { reached.writing.Store(true) },
	})))
	if err != nil {
		return answer{}, p.explain(err, &reached)
	}
	defer func() { _ = response.Body.Close() }()
	return readAnswer(response.StatusCode, response.Header.Get, response.Body, response.ContentLength), nil
}

func (p *standardPool) request(head, body []byte, reached *progress) (*http.Request, error) {
	_, fields, _ := bytes.Cut(head, []byte("\r\n"))
	header, err := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(fields), len(fields))).ReadMIMEHeader()
	if err != nil {
		return nil, err
	}
	request := &http.Request{Method: http.MethodPost, URL: p.address, Host: header.Get("Host"), Header: http.Header(header)}
	if len(body) == 0 {
		// Transport resends a request with this header and no body on every kept connection in turn.
		// It looks for the canonical spelling only.
		header["idempotency-key"] = header["Idempotency-Key"]
		delete(header, "Idempotency-Key")
		return request, nil
	}
	request.Body, request.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	// Transport asks for the body before each resend, which is the only chance to refuse one.
	request.GetBody = func() (io.ReadCloser, error) {
		if last := reached.connected.Load(); last != nil && !last.Reused || reached.resent.Swap(true) {
			return nil, errClosed
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	return request, nil
}

// refusedUs matches the alerts by which a server turns down a client's certificate, or the lack of one.
// In TLS 1.3 they come after the client has finished its handshake and begun to write. crypto/tls does
// not export their type.
var refusedUs = regexp.MustCompile(`remote error: tls: (.*certificate|access denied|handshake failure)`)

// http2Closed matches net/http's errors for an HTTP/2 connection that has ended, which it does not export.
var http2Closed = regexp.MustCompile(`^http2: client conn (is closed|could not be established)`)

func (p *standardPool) explain(err error, reached *progress) error {
	connected := reached.connected.Load()
	if connected != nil && (errors.Is(err, net.ErrClosed) || http2Closed.MatchString(err.Error())) {
		// Transport's reader closed the connection ahead of its writer. A TLS connection repeats what the reader saw.
		if _, seen := connected.Conn.Read(make([]byte, 1)); seen != nil {
			err = seen
		}
	}
	// After a timeout, another goroutine may still have been about to write.
	maybeSent := reached.writing.Load() || connected != nil && timedOut(err)
	switch {
	case refusedUs.MatchString(err.Error()):
		return notSent("the server refused the TLS handshake, and may want a client certificate (http.tls): ", err)
	case maybeSent:
		return noAnswer(err)
	case reached.handshaking.Load() && timedOut(err):
		return notSent("", errors.New("timed out in the TLS handshake"))
	case reached.handshaking.Load():
		return notSent("the TLS handshake failed: ", err)
	case p.proxied:
		return notSent("no connection through the proxy: ", err)
	}
	return notSent("no connection: ", err)
}
