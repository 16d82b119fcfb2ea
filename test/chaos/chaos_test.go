package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/test/kit/faultproxy"
)

// TestMain lets the test binary stand in for the program when a run starts it as a host.
func TestMain(m *testing.M) {
	if isHost() {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestShortRunBreaksNoPromise(t *testing.T) {
	short := options{seed: 1, seeds: 1, messages: 2000, duration: 20 * time.Second, patience: 5 * time.Minute, verbose: true}
	require.NoError(t, runSeeds(t.Context(), short, t.Output()))
}

// One run serves for all the guards. The Go host lacks only the done mark and order, and the service lacks the
// rest, so that a doubled effect cannot come from the missing dedupe check.
func TestCheckerReportsThePromiseOfEachRemovedGuard(t *testing.T) {
	hostGuards := []string{"done-mark", "order"}
	serviceGuards := slices.DeleteFunc(slices.Sorted(maps.Keys(guards)), func(name string) bool { return slices.Contains(hostGuards, name) })
	t.Chdir("../..")
	service, err := buildWithout(t.Context(), t.TempDir(), reprisePackage, serviceGuards...)
	require.NoError(t, err)
	host, err := buildWithout(t.Context(), t.TempDir(), hostPackage, hostGuards...)
	require.NoError(t, err)
	stack, err := localstack.Start(t.Context(), localstack.Config{DataDir: t.TempDir(), Flags: []string{"--no-ui"}})
	require.NoError(t, err)
	defer func() { require.NoError(t, stack.Close()) }()

	r := &run{
		options:  options{seed: 1, messages: 400, duration: 2 * time.Second, patience: 3 * time.Minute},
		programs: programs{service, host}, stack: stack, dir: filepath.Join(t.TempDir(), "run"), say: t.Logf,
	}
	violations, err := r.run(t.Context(), func(ctx context.Context, orders []order) error {
		defer func() { r.calmAt = time.Now() }()
		const last = 40
		if err := r.killHostsBeforeTheirDoneMarks(ctx, orders[:len(orders)-last]); err != nil {
			return err
		}
		return r.killBridgesThatCannotCommit(ctx, orders[len(orders)-last:])
	})
	require.NoError(t, err)

	broken := map[string][]string{}
	for _, v := range violations {
		for _, route := range routes {
			if slices.ContainsFunc(v.cases, func(c string) bool { return strings.Contains(c, " on "+route+":") }) {
				broken[route] = append(broken[route], v.promise)
			}
		}
	}
	for _, name := range serviceGuards {
		assert.Contains(t, append(broken[httpRoute], broken[javaRoute]...), guards[name].promise, "without %s", name)
	}
	assert.Equal(t, []string{effectOnce}, broken[txRoute], "without the done mark, and with every other guard")
	assert.Contains(t, broken[orderedRoute], inOrder)
}

// killHostsBeforeTheirDoneMarks lets no key be marked done until handlers' effects have committed, and then kills the
// handlers. With the done mark in the handler's transaction, no effect could commit first.
func (r *run) killHostsBeforeTheirDoneMarks(ctx context.Context, orders []order) error {
	_, err := r.db.Exec(ctx, `
		create table commit_gate ();
		create function pass_gate() returns trigger language plpgsql as 'begin perform from commit_gate; return null; end';
		create trigger gate after update on reprise.dedupe for each row when (new.done_at is not null)
			execute function pass_gate()`)
	if err != nil {
		return err
	}
	gate, err := r.db.Begin(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = gate.Rollback(ctx) }() // This opens the gate.
	if _, err := gate.Exec(ctx, `lock table commit_gate`); err != nil {
		return err
	}
	if err := r.produce(ctx, orders); err != nil {
		return err
	}
	defer killAll(r.hosts)
	return r.await(ctx, func(ctx context.Context) error {
		var committed bool
		err := r.db.QueryRow(ctx, `select count(*) >= 20 from effects`).Scan(&committed)
		if err == nil && !committed {
			return errors.New("few effects have committed: does the patch still remove the done mark?")
		}
		return err
	})
}

// killBridgesThatCannotCommit sends orders while the bridges are cut off from Postgres. Whatever they
// acknowledge in that time is lost.
func (r *run) killBridgesThatCannotCommit(ctx context.Context, orders []order) error {
	// The earlier orders must run their course, for the other guards to be missed.
	if err := r.await(ctx, r.settled(time.Hour)); err != nil {
		return err
	}
	for _, bridge := range r.bridges {
		bridge.links[localstack.Postgres].Set(faultproxy.Cut)
		defer bridge.links[localstack.Postgres].Set(faultproxy.Open)
	}
	if err := r.produce(ctx, orders); err != nil {
		return err
	}
	defer killAll(r.bridges)
	return r.await(ctx, func(ctx context.Context) error {
		lag, err := r.admin.Lag(ctx, r.topic(httpRoute), r.topic(httpRoute))
		if err == nil && lag > 0 {
			return fmt.Errorf("%d orders are not acknowledged without a commit: does the patch still remove that guard?", lag)
		}
		return err
	})
}

func killAll(nodes []*node) {
	for _, n := range nodes {
		n.signal(syscall.SIGKILL)
	}
}
