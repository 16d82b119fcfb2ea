// Package remoting carries requests to RocketMQ name servers and brokers, many at a time over one
// connection per address. It knows frames and ACL signatures, and nothing of what a request means.
package remoting

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	dialTimeout = 3 * time.Second
	// silenceLimit is how long calls may time out, with nothing heard, before the connection is replaced.
	silenceLimit = 3 * time.Second

	statusNotSupported = 3
)

var errSilent = errors.New("the server stopped answering")

// Options are all optional.
type Options struct {
	// AccessKey and SecretKey sign requests. SecurityToken goes with temporary ones.
	AccessKey, SecretKey, SecurityToken string
	// TLS is nil for plain TCP.
	TLS *tls.Config
	// Serve hears each request that a server sends, and must not block. It returns the body of
	// the answer, or nil for a request that it does not answer.
	Serve func(Command) []byte
}

// Client is safe for concurrent use. It dials on demand, so a host name is resolved anew after each failure.
type Client struct {
	options Options

	mu     sync.Mutex
	conns  map[string]*conn
	closed bool
}

// NewClient makes no connection yet.
func NewClient(options Options) *Client {
	if options.Serve == nil {
		options.Serve = func(Command) []byte { return nil }
	}
	return &Client{options: options, conns: map[string]*conn{}}
}

// Call sends one request and waits for its response, whatever the status. After an error the server may or
// may not have acted on the request.
func (c *Client) Call(ctx context.Context, addr string, request Command) (Command, error) {
	if err := ctx.Err(); err != nil {
		return Command{}, err
	}
	conn, err := c.connTo(addr)
	if err != nil {
		return Command{}, err
	}
	if c.options.AccessKey != "" {
		request.Fields = c.options.sign(request)
	}
	return conn.call(ctx, request)
}

// Close fails the calls in progress and all later ones.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, conn := range c.conns {
		conn.fail(net.ErrClosed)
	}
}

func (c *Client) connTo(addr string) (*conn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, net.ErrClosed
	}
	if open := c.conns[addr]; open != nil && open.life.Err() == nil {
		return open, nil
	}
	fresh := &conn{outgoing: make(chan []byte), waiting: map[int32]chan Command{}, options: c.options}
	fresh.life, fresh.fail = context.WithCancelCause(context.Background())
	c.conns[addr] = fresh
	go func() { fresh.fail(fresh.run(addr)) }()
	return fresh, nil
}

type conn struct {
	life     context.Context
	fail     context.CancelCauseFunc
	outgoing chan []byte
	options  Options

	mu          sync.Mutex
	lastID      int32
	waiting     map[int32]chan Command
	lastHeard   time.Time
	silentSince time.Time
}

func (c *conn) call(ctx context.Context, request Command) (Command, error) {
	started := time.Now()
	reply := make(chan Command, 1)
	c.mu.Lock()
	c.lastID++
	id := c.lastID
	c.waiting[id] = reply
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, id)
	}()

	outgoing, data := c.outgoing, frame{Command: request, ID: id}.encode()
	for {
		select {
		case outgoing <- data:
			outgoing, data = nil, nil
		case response := <-reply:
			return response, nil
		case <-c.life.Done():
			return Command{}, context.Cause(c.life)
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				c.timedOut(started)
			}
			return Command{}, ctx.Err()
		}
	}
}

// timedOut drops a connection whose peer vanished without closing it. One impatient caller is not enough,
// since that would fail everyone else's calls.
func (c *conn) timedOut(started time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lastHeard.After(started) {
		return
	}
	if !c.silentSince.After(c.lastHeard) {
		c.silentSince = started
	}
	if time.Since(c.silentSince) >= silenceLimit {
		c.fail(errSilent)
	}
}

func (c *conn) run(addr string) error {
	socket, err := c.dial(addr)
	if err != nil {
		return err
	}
	context.AfterFunc(c.life, func() { _ = socket.Close() })
	go func() { c.fail(c.write(bufio.NewWriterSize(socket, 32<<10))) }()
	return c.read(bufio.NewReaderSize(socket, 32<<10))
}

// dial fails with a *net.OpError of the operation "dial", also in a handshake, since no request has left by then.
func (c *conn) dial(addr string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if c.options.TLS == nil {
		return dialer.DialContext(c.life, "tcp", addr)
	}
	socket, err := (&tls.Dialer{NetDialer: dialer, Config: c.options.TLS}).DialContext(c.life, "tcp", addr)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "TLS", Err: err}
	}
	return socket, nil
}

// write flushes only when no caller is waiting, so that concurrent requests share a system call.
func (c *conn) write(w *bufio.Writer) error {
	for {
		var data []byte
		select {
		case data = <-c.outgoing:
		default:
			if err := w.Flush(); err != nil {
				return err
			}
			select {
			case data = <-c.outgoing:
			case <-c.life.Done():
				return nil
			}
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
	}
}

func (c *conn) read(r *bufio.Reader) error {
	for {
		f, err := readFrame(r)
		if err != nil {
			return err
		}
		c.mu.Lock()
		c.lastHeard = time.Now()
		reply := c.waiting[f.ID]
		c.mu.Unlock()

		switch {
		case f.Flag&flagResponse != 0:
			select {
			case reply <- f.Command:
			default: // the caller gave up
			}
		case f.Flag&flagOneWay == 0:
			go c.answer(f)
		default:
			c.options.Serve(f.Command)
		}
	}
}

// answer replies to a server's own request, even if only to refuse it: its sender would otherwise wait for a timeout.
func (c *conn) answer(request frame) {
	reply := Command{Body: c.options.Serve(request.Command)}
	if reply.Body == nil {
		reply = Command{Code: statusNotSupported, Remark: "Reprise does not answer this request"}
	}
	select {
	case c.outgoing <- frame{Command: reply, ID: request.ID, Flag: flagResponse}.encode():
	case <-c.life.Done():
	}
}
