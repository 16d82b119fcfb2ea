package target

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpproxy"

	"github.com/reprise-mq/reprise/internal/route"
)

const (
	maxAnswerHeaders = 32 << 10
	maxAnswerBody    = 256 << 10
)

// errNoConnection means that nothing was sent.
var errNoConnection = errors.New("no connection")

// newHTTPClient returns a client that follows no redirects. It is fasthttp's
// because in a storm net/http's took 40% of a worker's CPU.
func newHTTPClient(address *url.URL, spec route.Spec) (*fasthttp.HostClient, error) {
	secure := address.Scheme == "https"
	dial, err := dialerFor(address, spec.Timeout)
	if err != nil {
		return nil, errors.New("HTTP_PROXY or HTTPS_PROXY is not the URL of an http or socks5 proxy")
	}
	return &fasthttp.HostClient{
		Addr: fasthttp.AddMissingPort(address.Host, secure), IsTLS: secure, Name: "reprise",
		Dial: func(addr string) (net.Conn, error) {
			conn, err := dial(addr)
			if err != nil {
				return nil, Mark(errors.New(err.Error()), errNoConnection)
			}
			return conn, nil
		},
		// The route limits the attempts; the slack is for connections that are being closed.
		MaxConns: 2*spec.Concurrency + 8,
		// Below the 5 seconds after which Node.js and others close an idle connection.
		MaxIdleConnDuration:    2 * time.Second,
		ReadBufferSize:         maxAnswerHeaders,
		MaxResponseBodySize:    maxAnswerBody,
		DisablePathNormalizing: true,
		SecureErrorLogMessage:  true,
	}, nil
}

// send makes the request. A server may close a kept connection at any time, so
// on a route that is safe to repeat, one that breaks before any answer is replaced, once.
func (t *httpTarget) send(ctx context.Context, request *fasthttp.Request, response *fasthttp.Response) error {
	for replaced := t.unsafe; ; replaced = true {
		if deadline, ok := ctx.Deadline(); ok {
			request.SetTimeout(max(time.Until(deadline), 1))
		}
		err := t.client.Do(request, response)
		// Once a status has come it is the answer, and trouble with the body only shortens
		// the error text. Only the length shows that it has: the status defaults to 200.
		if err == nil || response.Header.ContentLength() != 0 {
			return nil
		}
		broken, isNetwork := errors.AsType[*net.OpError](err)
		if replaced || !errors.Is(err, fasthttp.ErrConnectionClosed) && (!isNetwork || broken.Op != "write") {
			return err
		}
		t.client.CloseIdleConnections()
	}
}

func dialerFor(address *url.URL, timeout time.Duration) (fasthttp.DialFunc, error) {
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: address})
	if err != nil {
		return nil, err
	}
	if proxy != nil {
		return (&fasthttpproxy.Dialer{Timeout: timeout, ConnectTimeout: timeout, DialDualStack: true}).GetDialFuncForTLS(true, address.Scheme == "https")
	}
	return func(addr string) (net.Conn, error) { return net.DialTimeout("tcp", addr, timeout) }, nil
}
