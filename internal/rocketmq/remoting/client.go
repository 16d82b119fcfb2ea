// Package remoting carries requests to RocketMQ name servers and brokers, many at a time over one
// connection per address. It knows frames and ACL signatures, and nothing of what a request means.
package remoting

import (
	"bufio"
	"context"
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

// Client is safe for concurrent use. It dials on demand, so a host name is resolved anew after each failure.
type Client struct {
	accessKey, secretKey string
	notify               func(Command)

	mu     sync.Mutex
	conns  map[string]*conn
	closed bool
}

// NewClient signs requests when accessKey is set. Unless nil, notify hears each one-way request
// that a server sends; it must not block.
func NewClient(accessKey, secretKey string, notify func(Command)) *Client {
	return &Client{accessKey: accessKey, secretKey: secretKey, notify: notify, conns: map[string]*conn{}}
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
	if c.accessKey != "" {
		request.Fields = signed(request, c.accessKey, c.secretKey)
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
	fresh := &conn{outgoing: make(chan []byte), waiting: map[int32]chan Command{}, notify: c.notify}
	fresh.life, fresh.fail = context.WithCancelCause(context.Background())
	c.conns[addr] = fresh
	go func() { fresh.fail(fresh.run(addr)) }()
	return fresh, nil
}

type conn struct {
	life     context.Context
	fail     context.CancelCauseFunc
	outgoing chan []byte
	notify   func(Command)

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
	dialer := net.Dialer{Timeout: dialTimeout}
	socket, err := dialer.DialContext(c.life, "tcp", addr)
	if err != nil {
		return err
	}
	context.AfterFunc(c.life, func() { _ = socket.Close() })
	go func() { c.fail(c.write(bufio.NewWriterSize(socket, 32<<10))) }()
	return c.read(bufio.NewReaderSize(socket, 32<<10))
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
			go c.decline(f.ID)
		case c.notify != nil:
			c.notify(f.Command)
		}
	}
}

// decline answers a server's own request, such as the dashboard's, which would otherwise wait for a timeout.
func (c *conn) decline(id int32) {
	refusal := Command{Code: statusNotSupported, Remark: "Reprise does not answer this request"}
	select {
	case c.outgoing <- frame{Command: refusal, ID: id, Flag: flagResponse}.encode():
	case <-c.life.Done():
	}
}
