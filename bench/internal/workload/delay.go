package workload

import (
	"bytes"
	"net"
	"time"
)

// delayed returns the address of a relay to server, which holds back the bytes of each direction for oneWay.
func (t *trial) delayed(server string, oneWay time.Duration) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	t.check(err)
	t.cleanups = append(t.cleanups, listener.Close)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := net.Dial("tcp", server)
			if err != nil {
				t.abort(err)
				return
			}
			go relay(client, upstream, oneWay)
			go relay(upstream, client, oneWay)
		}
	}()
	return listener.Addr().String()
}

// relay goes on reading while earlier bytes wait, so that the delay does not limit how many pass in a second.
func relay(from, to net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	waiting := make(chan chunk, 256)
	defer close(waiting)
	go func() {
		for c := range waiting {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // The other direction notices that the connection has gone.
		}
		_ = to.Close()
	}()
	buffer := make([]byte, 256<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		waiting <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
	}
}
