package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/test/kit/faultproxy"
	"github.com/reprise-mq/reprise/test/kit/program"
)

// node is a process that is restarted whenever it ends, and that reaches each server through a proxy of its own.
type node struct {
	name   string
	path   string
	args   []string
	runner program.Runner
	links  map[localstack.Server]*faultproxy.Proxy

	process atomic.Pointer[os.Process]
	// down is held to put off the restart.
	down sync.Mutex
	// crashes counts the exits that were neither a kill nor a reported error.
	crashes atomic.Int64
}

// connect starts the node's proxies, and points its environment at them.
func (n *node) connect(servers localstack.Env) error {
	database, err := url.Parse(servers.DatabaseURL)
	if err != nil {
		return err
	}
	n.links = map[localstack.Server]*faultproxy.Proxy{}
	link := func(server localstack.Server, addr string, options faultproxy.Options) string {
		proxy, failed := faultproxy.Start(addr, options)
		if err = errors.Join(err, failed); failed != nil {
			return ""
		}
		n.links[server] = proxy
		return proxy.Addr()
	}
	database.Host = link(localstack.Postgres, database.Host, faultproxy.Options{})
	servers.DatabaseURL = database.String()
	servers.TemporalAddress = link(localstack.Temporal, servers.TemporalAddress, faultproxy.Options{})
	// Clients learn the brokers' addresses from the name server, in frames that state their length.
	renamed := map[string]string{}
	for server, addr := range brokersOf(servers) {
		renamed[addr] = link(server, addr, faultproxy.Options{})
		if err == nil && len(renamed[addr]) != len(addr) {
			return fmt.Errorf("cannot put %s in place of the broker's %s, which has another length", renamed[addr], addr)
		}
	}
	servers.NameServer = link(localstack.NameServer, servers.NameServer, faultproxy.Options{Rename: renamed})
	n.runner = n.runner.With(servers.Environ()...)
	return err
}

func brokersOf(servers localstack.Env) map[localstack.Server]string {
	brokers := map[localstack.Server]string{localstack.Broker: servers.Broker}
	if servers.SecondBroker != "" {
		brokers[localstack.SecondBroker] = servers.SecondBroker
	}
	return brokers
}

func (n *node) disconnect() {
	for _, link := range n.links {
		link.Close()
	}
}

func (n *node) logPath() string { return filepath.Join(n.runner.Dir, n.name+".log") }

// supervise keeps the process running until ctx ends, and then kills it.
func (n *node) supervise(ctx context.Context) error {
	log, err := os.Create(n.logPath())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	for ; ctx.Err() == nil; periodic.Sleep(ctx, 200*time.Millisecond) {
		cmd, err := n.runner.Command(ctx, n.args...)
		if err != nil {
			return err
		}
		cmd.Path, cmd.Stdout, cmd.Stderr = n.path, log, log
		n.down.Lock()
		if err = cmd.Start(); err == nil {
			n.process.Store(cmd.Process)
		}
		n.down.Unlock()
		if err != nil {
			return errors.Join(err, ctx.Err())
		}
		_ = cmd.Wait() // only the exit code matters
		if cmd.ProcessState.ExitCode() > 1 {
			n.crashes.Add(1)
		}
	}
	return nil
}

// signal does nothing to a process that has just ended.
func (n *node) signal(s syscall.Signal) {
	if process := n.process.Load(); process != nil {
		_ = process.Signal(s)
	}
}

var announcement = regexp.MustCompile(`"msg":"started".*"url":"([^"]+)"`)

// url is where a bridge last said that it listens, or empty.
func (n *node) url() string {
	log, _ := os.ReadFile(n.logPath()) // a missing log has no address in it either
	if found := announcement.FindAllSubmatch(log, -1); len(found) > 0 {
		return string(found[len(found)-1][1])
	}
	return ""
}
