package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/program"
	"github.com/reprise-mq/reprise/test/kit/seen"
)

const (
	overrun      = 3
	serviceLease = 3 * time.Second
	// libraryLease is the default, which a Go program's routes have.
	libraryLease = 15 * time.Second
)

// run is one seed, with its own database, topics and task queue.
type run struct {
	options
	programs programs
	stack    *localstack.Stack
	dir      string
	say      func(format string, args ...any)

	db                      *pgxpool.Pool
	temporal                client.Client
	admin                   *rocketmq.Admin
	bridges, workers, hosts []*node
	java                    *node
	began, calmAt           time.Time
	requests                map[string]requests
	cleanups                []func()

	mu sync.Mutex
	// faults holds each verb's victims.
	faults map[string][]string
}

func (r *run) name() string              { return fmt.Sprint("chaos_", r.seed) }
func (r *run) topic(route string) string { return r.name() + "_" + route }

// nodes are Reprise's own processes.
func (r *run) nodes() []*node { return slices.Concat(r.bridges, r.workers, r.hosts) }
func (r *run) cluster() rocketmq.Cluster {
	return rocketmq.Cluster{NameServers: []string{r.stack.NameServer}}
}

// random gives each user of chance a stream of its own, so that none shifts another's.
func (r *run) random(stream int) *rand.Rand { return rand.New(rand.NewPCG(r.seed, uint64(stream))) }

// scenario sends the orders and inflicts faults. It returns once every order is sent and every fault is mended.
type scenario func(ctx context.Context, orders []order) error

// run returns the promises that were broken, and an error only if it could not be carried out.
func (r *run) run(ctx context.Context, play scenario) (violations []violation, err error) {
	defer func() {
		for _, cleanup := range slices.Backward(r.cleanups) {
			cleanup()
		}
	}()
	r.requests, r.faults = map[string]requests{}, map[string][]string{}
	if err := r.prepare(ctx); err != nil {
		return nil, fmt.Errorf("prepare seed %d: %w", r.seed, err)
	}
	running, stop := context.WithCancel(ctx)
	var supervisors errgroup.Group
	for _, n := range append(r.nodes(), r.java) {
		supervisors.Go(func() error { return n.supervise(running) })
	}
	defer func() {
		stop()
		if failed := supervisors.Wait(); !errors.Is(failed, context.Canceled) {
			err = errors.Join(err, failed)
		}
	}()
	if err := r.await(ctx, r.started); err != nil {
		return nil, err
	}

	orders := newOrders(r.random(0), r.messages)
	r.say("Seed %d: %d orders.", r.seed, len(orders))
	r.began = time.Now()
	if err := play(ctx, orders); err != nil {
		return nil, err
	}
	e, err := r.gather(ctx, orders, func() { stop(); _ = supervisors.Wait() })
	if err != nil {
		return nil, err
	}
	for _, verb := range slices.Sorted(maps.Keys(r.faults)) {
		r.say("  %s: %s", verb, strings.Join(r.faults[verb], " "))
	}
	r.say("  %d orders first reached a handler during the %s of faults", e.reachedBy(r.calmAt), r.calmAt.Sub(r.began).Round(time.Second))
	r.say("  %s", e.summary())
	r.say("  %s", e.javaSummary())
	violations = e.check()
	for _, v := range violations {
		r.say("  %s", v)
	}
	verdict := map[bool]string{true: "passed", false: "FAILED"}[len(violations) == 0]
	r.say("Seed %d %s in %s.", r.seed, verdict, time.Since(r.began).Round(time.Second))
	return violations, nil
}

// storm is the scenario of random faults and a busy operator. The faults go on
// while a slow machine is still sending, but not so long that it never ends.
func (r *run) storm(ctx context.Context, orders []order) error {
	sending, stopSending := context.WithTimeout(ctx, overrun*r.duration+r.patience)
	defer stopSending()
	breaking, stopBreaking := context.WithTimeout(ctx, overrun*r.duration)
	defer stopBreaking()
	var all errgroup.Group
	all.Go(func() error { defer stopBreaking(); return r.produce(sending, orders) })
	all.Go(func() error { <-breaking.Done(); r.calmAt = time.Now(); return nil })
	all.Go(func() error { r.operate(breaking, r.random(1)); return nil })
	for i, lane := range r.lanes(ctx) {
		all.Go(func() error { return r.inflict(breaking, r.random(2+i), lane) })
	}
	return all.Wait()
}

func (r *run) prepare(ctx context.Context) error {
	if err := os.Mkdir(r.dir, 0o700); err != nil {
		return err
	}
	servers, err := r.connect(ctx)
	if err != nil {
		return err
	}
	if err := r.createTopics(ctx); err != nil {
		return err
	}
	calls, err := openJournal(filepath.Join(r.dir, journalFile))
	if err != nil {
		return err
	}
	function := httptest.NewServer(calls)
	r.cleanups = append(r.cleanups, func() { _ = calls.Close() }, function.Close)
	config := fmt.Sprintf(`routes:
  %s:
    source: {consume: {topic: %s, group: %[2]s, from: first}}
    target: {http: {url: %q, timeout: %s}}
    retry: {schedule: %s}
    lease: %s
    cohort: {burst: 20, rate: 1}
  %[7]s:
    source: {dead_letters: {group: %[8]s}}
    target: {consumer_group: %[8]s}
    retry: {schedule: %[5]s}
    lease: %[6]s
    cohort: {burst: 20, rate: 1}
`, httpRoute, r.topic(httpRoute), function.URL, handlerTimeout, strings.Trim(fmt.Sprint(schedule), "[]"), serviceLease,
		javaRoute, r.topic(javaRoute))
	if err := os.WriteFile(filepath.Join(r.dir, "reprise.yaml"), []byte(config), 0o600); err != nil {
		return err
	}
	runner := program.Runner{Dir: r.dir, Env: servers.Environ()}.With("REPRISE_TASK_QUEUE=" + r.name())
	if result, err := runner.Run(ctx, "migrate"); err != nil || result.Code != 0 {
		return errors.Join(err, errors.New(result.Stderr))
	}
	if _, err := r.db.Exec(ctx, seen.Views); err != nil {
		return err
	}
	for _, replica := range []string{"1", "2"} {
		r.bridges = append(r.bridges, &node{name: "bridge" + replica, path: r.programs.reprise, runner: runner, args: []string{"bridge", "--listen", "127.0.0.1:0", "--log-format", "json"}})
		r.workers = append(r.workers, &node{name: "worker" + replica, path: r.programs.reprise, runner: runner, args: []string{"worker"}})
		r.hosts = append(r.hosts, &node{name: "host" + replica, path: r.programs.host, runner: runner.With(hostVariable + "=" + r.topic(""))})
	}
	for _, n := range r.nodes() {
		r.cleanups = append(r.cleanups, n.disconnect)
		if err := n.connect(servers); err != nil {
			return err
		}
	}
	r.java, err = r.javaConsumer(ctx, runner)
	return err
}

// createTopics puts orderedRoute's on one broker, because a key's queue changes with the number of queues.
func (r *run) createTopics(ctx context.Context) error {
	brokers, err := r.admin.Brokers(ctx)
	if err != nil {
		return err
	}
	for _, route := range routes {
		if route == orderedRoute {
			err = r.admin.SetPlacement(ctx, r.topic(route),
				rocketmq.Placement{Broker: brokers[0], Readable: true, Writable: true, ReadQueues: 4, WriteQueues: 4})
		} else {
			err = r.admin.CreateTopic(ctx, r.topic(route), 4)
		}
		if err = errors.Join(err, r.admin.CreateGroup(ctx, r.topic(route))); err != nil {
			return err
		}
	}
	return nil
}

// connect creates the run's database, and opens the checker's own connections, which pass through no proxy.
func (r *run) connect(ctx context.Context) (servers localstack.Env, err error) {
	servers = r.stack.Env
	conn, err := pgx.Connect(ctx, servers.DatabaseURL)
	if err != nil {
		return servers, err
	}
	_, err = conn.Exec(ctx, "create database "+r.name())
	if err = errors.Join(err, conn.Close(ctx)); err != nil {
		return servers, err
	}
	database, err := url.Parse(servers.DatabaseURL)
	if err != nil {
		return servers, err
	}
	database.Path = r.name()
	servers.DatabaseURL = database.String()
	if r.db, err = pgxpool.New(ctx, servers.DatabaseURL); err != nil {
		return servers, err
	}
	r.cleanups = append(r.cleanups, r.db.Close)
	if r.temporal, err = client.NewLazyClient(client.Options{HostPort: servers.TemporalAddress, Namespace: servers.TemporalNamespace, Logger: silent}); err != nil {
		return servers, err
	}
	r.cleanups = append(r.cleanups, r.temporal.Close)
	if r.admin, err = rocketmq.NewAdmin(r.cluster()); err != nil {
		return servers, err
	}
	r.cleanups = append(r.cleanups, r.admin.Close)
	_, err = r.db.Exec(ctx, effectsTable)
	return servers, err
}

func (r *run) started(context.Context) error {
	for _, bridge := range r.bridges {
		if bridge.url() == "" {
			return fmt.Errorf("%s has not started", bridge.name)
		}
	}
	return nil
}

// await repeats try until it succeeds or patience runs out, and returns its last error.
func (r *run) await(ctx context.Context, try func(context.Context) error) error {
	for deadline := time.Now().Add(r.patience); ; periodic.Sleep(ctx, 500*time.Millisecond) {
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		err := try(limited)
		cancel()
		if err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
