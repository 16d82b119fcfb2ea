// Package faultproxy is a TCP proxy on loopback whose link can be broken, for tests and the chaos run.
package faultproxy

import (
	"bytes"
	"net"
	"sync"
)

// Mode is the state of the link.
type Mode int

// The modes.
const (
	// Open passes everything, first whatever was held back.
	Open Mode = iota
	// Stalled holds back both directions, and keeps connections open.
	Stalled
	// Deaf passes requests and holds back replies, so the server acts and the client never learns of it.
	Deaf
	// Cut closes every connection, and each new one. What was held back is lost.
	Cut
)

// Options are all optional.
type Options struct {
	// Rename has each text that is replaced wherever it appears in one read from the
	// server. That sends clients to another proxy when a server gives out addresses.
	Rename map[string]string
}

// Proxy is safe for concurrent use.
type Proxy struct {
	server   string
	options  Options
	listener net.Listener

	changed *sync.Cond
	mode    Mode
	conns   map[net.Conn]struct{}
}

// Start forwards a free loopback port to the server until Close.
func Start(server string, options Options) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{server: server, options: options, listener: listener, changed: sync.NewCond(new(sync.Mutex)), conns: map[net.Conn]struct{}{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// Addr is the host and port to give clients.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Set changes the link, also for the connections that are open.
func (p *Proxy) Set(mode Mode) {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	if p.mode = mode; mode == Cut {
		for conn := range p.conns {
			_ = conn.Close()
		}
		clear(p.conns)
	}
	p.changed.Broadcast()
}

// Close cuts the link and frees the port.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Set(Cut)
}

func (p *Proxy) serve(client net.Conn) {
	defer p.drop(client)
	if !p.admit(client) {
		return
	}
	server, err := net.Dial("tcp", p.server)
	if err != nil {
		return
	}
	defer p.drop(server)
	ended := make(chan struct{}, 2)
	go func() { p.pass(client, client, server, false); ended <- struct{}{} }()
	go func() { p.pass(client, server, client, true); ended <- struct{}{} }()
	<-ended
}

// pass copies one direction of a client's connection until either end fails.
func (p *Proxy) pass(client, from, to net.Conn, replies bool) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !p.await(client, replies) {
			return
		}
		data := buffer[:n]
		for old, renamed := range p.options.Rename {
			if replies {
				data = bytes.ReplaceAll(data, []byte(old), []byte(renamed))
			}
		}
		if _, failed := to.Write(data); err != nil || failed != nil {
			return
		}
	}
}

// await waits until a direction is open, and reports whether the client is still connected.
func (p *Proxy) await(client net.Conn, replies bool) bool {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	for p.mode == Stalled || p.mode == Deaf && replies {
		p.changed.Wait()
	}
	_, connected := p.conns[client]
	return connected
}

func (p *Proxy) admit(client net.Conn) bool {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	if p.mode != Cut {
		p.conns[client] = struct{}{}
	}
	return p.mode != Cut
}

func (p *Proxy) drop(conn net.Conn) {
	_ = conn.Close()
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	delete(p.conns, conn)
}
