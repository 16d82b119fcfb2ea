package target

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http/httpguts"

	"github.com/reprise-mq/reprise/internal/route"
)

// plainPool is the connPool for http without a proxy. It writes and reads on the caller's goroutine, because in
// a storm net/http's Transport, which hands each request to two others, took 40% of a worker's CPU.
// For the same reason it parses headers with fasthttp.
type plainPool struct {
	address string
	keep    bool

	mu   sync.Mutex
	idle []*plainConn
}

type plainConn struct {
	net.Conn
	// start receives the first bytes of an answer, and unread is the part of them that Read has yet to return.
	start  [512]byte
	unread []byte
	// reader is borrowed while an answer is read. Thousands of connections that wait must not hold a large buffer each.
	reader *bufio.Reader
	header fasthttp.ResponseHeader
	// expiry closes the connection when it has been idle for too long.
	expiry *time.Timer
}

var answerReaders = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, maxAnswerHeaders) }}

func newPlainPool(address *url.URL, spec route.Spec) *plainPool {
	hostPort := net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "80"))
	hostPort, _ = httpguts.PunycodeHostPort(hostPort) // newHeadWriter has checked the host.
	return &plainPool{address: hostPort, keep: !spec.UnsafeToRepeat}
}

func (p *plainPool) post(ctx context.Context, head, body []byte) (answer, error) {
	if kept := p.take(); kept != nil {
		if a, stale, err := p.exchange(ctx, kept, head, body); !stale {
			return a, err
		}
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", p.address)
	if err != nil {
		return answer{}, notSent("", err)
	}
	a, _, err := p.exchange(ctx, &plainConn{Conn: socket}, head, body)
	return a, err
}

// exchange makes one request, and then keeps or closes conn. stale reports that the server did as it does with
// a connection that has been idle for too long: it closed it, with no answer or with 408.
func (p *plainPool) exchange(ctx context.Context, conn *plainConn, head, body []byte) (a answer, stale bool, err error) {
	reusable := false
	defer func() { p.release(conn, reusable) }()
	deadline, _ := ctx.Deadline()
	_ = conn.SetDeadline(deadline) // It fails only on a closed connection, as the read will.

	// A server may answer and close without reading the whole request, so it is the read that decides.
	unwritten := conn.writeRequest(head, body)
	if err := conn.awaitAnswer(); err != nil {
		return answer{}, !timedOut(err), noAnswer(err)
	}
	defer conn.returnReader()
	if err := conn.readHeaders(); err != nil {
		if !deadline.IsZero() && !time.Now().Before(deadline) {
			err = context.DeadlineExceeded
		}
		return answer{}, false, noAnswer(err)
	}
	a, closing := conn.readBody(), conn.header.ConnectionClose()
	// Bytes beyond this answer would be taken for the next one.
	reusable = unwritten == nil && a.cut == nil && conn.reader.Buffered() == 0 && !closing && a.status >= 200
	return a, a.status == http.StatusRequestTimeout && closing, nil
}

func (c *plainConn) writeRequest(head, body []byte) (err error) {
	if len(body) <= cap(head)-len(head) {
		_, err = c.Write(append(head, body...))
	} else {
		_, err = (&net.Buffers{head, body}).WriteTo(c.Conn)
	}
	return err
}

// awaitAnswer waits for an answer to begin, and then borrows a reader for it.
func (c *plainConn) awaitAnswer() error {
	n, err := io.ReadAtLeast(c.Conn, c.start[:], 1)
	if err != nil {
		return err
	}
	c.unread, c.reader = c.start[:n], answerReaders.Get().(*bufio.Reader)
	c.reader.Reset(c)
	return nil
}

func (c *plainConn) returnReader() {
	c.reader.Reset(nil)
	answerReaders.Put(c.reader)
	c.reader = nil
}

func (c *plainConn) Read(to []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(to)
	}
	n := copy(to, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// readHeaders passes over interim answers, such as 100 Continue. It replaces fasthttp's errors, which quote headers.
func (c *plainConn) readHeaders() error {
	for {
		// fasthttp takes the status 000 for none, and reports its default of 200.
		start, _ := c.reader.Peek(len("HTTP/1.1 200\r\n\r\n"))
		said200 := bytes.Contains(start, []byte(" 200"))
		err := c.header.Read(c.reader)
		_, tooLong := errors.AsType[*fasthttp.ErrSmallBuffer](err)
		switch status := c.header.StatusCode(); {
		case tooLong:
			return fmt.Errorf("the answer's headers are over %d KiB", maxAnswerHeaders>>10)
		case closedByPeer(err):
			return err
		case err != nil, status == http.StatusOK && !said200:
			return errors.New("the answer is not valid HTTP, or ends within its headers")
		case status/100 != 1 || status == http.StatusSwitchingProtocols:
			return nil
		}
	}
}

func (c *plainConn) readBody() answer {
	const chunked = -1 // fasthttp's other negative length is for a body that ends with the connection.
	status, length := c.header.StatusCode(), int64(c.header.ContentLength())
	header := func(name string) string { return string(c.header.Peek(name)) }
	switch {
	case status == http.StatusNoContent, status == http.StatusNotModified:
		return readAnswer(status, header, nil, 0)
	case length != chunked:
		return readAnswer(status, header, c.reader, length)
	}
	a := readAnswer(status, header, httputil.NewChunkedReader(c.reader), length)
	if a.cut == nil && c.header.ReadTrailer(c.reader) != nil {
		// The last chunk has come, so the body is whole.
		c.header.SetConnectionClose()
	}
	return a
}

// take returns the connection that was used last, or nil if all have expired.
func (p *plainPool) take() *plainConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		conn := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		if conn.expiry.Stop() {
			return conn
		}
	}
	return nil
}

func (p *plainPool) release(conn *plainConn, reusable bool) {
	switch {
	case !reusable || !p.keep:
		_ = conn.Close()
		return
	case conn.expiry == nil:
		conn.expiry = time.AfterFunc(idleLife, func() { _ = conn.Close() })
	default:
		conn.expiry.Reset(idleLife)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, conn)
}
