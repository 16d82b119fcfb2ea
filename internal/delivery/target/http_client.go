package target

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/reprise-mq/reprise/internal/route"
)

const (
	// idleLife is below the 5 seconds after which Node.js and others close an idle connection.
	idleLife = 2 * time.Second
	// poolLife is how long connections that are never idle can keep a route on an address that DNS no longer gives.
	poolLife = 30 * time.Second
)

var errClosed = errors.New("the connection was closed without an answer")

// connPool posts to one URL over connections that it keeps until they have been idle for idleLife.
//
// It follows no redirects, and sends a request once. The exception is a kept connection that ends before any
// answer: the server may have closed it while it was idle, so the request is sent once more. That looks just like
// a crash in mid-delivery, so a route that is unsafe to repeat keeps no connections.
type connPool interface {
	// post takes a request's line and headers as HTTP/1.1 writes them, and may use head's spare capacity.
	// Its errors come from notSent and noAnswer.
	post(ctx context.Context, head, body []byte) (answer, error)
}

// httpClient replaces its pool at intervals. The old pool's connections finish their requests, and close when idle.
type httpClient struct {
	newPool func() connPool

	mu      sync.Mutex
	pool    connPool
	renewAt time.Time
}

func newHTTPClient(address *url.URL, secure *tls.Config, spec route.Spec) (*httpClient, error) {
	// These are net/http's rules for HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
	proxy, err := httpproxy.FromEnvironment().ProxyFunc()(address)
	if err != nil {
		return nil, errors.New("HTTP_PROXY or HTTPS_PROXY is not the URL of a proxy")
	}
	if address.Scheme == "http" && proxy == nil {
		return &httpClient{newPool: func() connPool { return newPlainPool(address, spec) }}, nil
	}
	return &httpClient{newPool: func() connPool { return newStandardPool(address, proxy, secure, spec) }}, nil
}

func (c *httpClient) post(ctx context.Context, head, body []byte) (answer, error) {
	return c.poolAt(time.Now()).post(ctx, head, body)
}

func (c *httpClient) poolAt(now time.Time) connPool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now.After(c.renewAt) {
		c.pool, c.renewAt = c.newPool(), now.Add(poolLife)
	}
	return c.pool
}

// notSent is the error for a request that cannot have taken effect. It hides what err wraps, because the
// route takes any context.DeadlineExceeded for an uncertain outcome.
func notSent(step string, err error) error {
	return Mark(errors.New(step+err.Error()), ErrDown)
}

// noAnswer is the error for a request that may have been received.
func noAnswer(err error) error {
	switch {
	case timedOut(err):
		err = context.DeadlineExceeded
	case closedByPeer(err):
		err = errClosed
	}
	return Mark(err, ErrUnreachable, ErrUncertain)
}

func timedOut(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return ok && network.Timeout()
}

func closedByPeer(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET)
}
