package main

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/test/kit/faultproxy"
)

// fault breaks its victim, calls hold, and mends it.
type fault struct {
	verb, victim string
	longest      time.Duration
	inflict      func(hold func()) error
}

// lanes lists the faults that take turns. Those of different lanes overlap.
func (r *run) lanes(ctx context.Context) [][]fault {
	// Temporal cannot become ready while Postgres is down, so the two share a lane.
	lanes := [][]fault{
		slices.Concat(r.serverFaults(ctx, localstack.Postgres), r.serverFaults(ctx, localstack.Temporal)),
		slices.Concat(r.serverFaults(ctx, localstack.Broker), r.serverFaults(ctx, localstack.SecondBroker)),
		// The Java consumer has no proxies to cut.
		nodeFaults([]*node{r.java}, 4*time.Second)[:2],
	}
	// The longest freezes outlast a lease, so that stale attempts come back to life.
	return append(lanes, nodeFaults(r.bridges, 2*serviceLease), nodeFaults(r.workers, 2*serviceLease), nodeFaults(r.hosts, libraryLease*4/3))
}

func (r *run) serverFaults(ctx context.Context, server localstack.Server) []fault {
	with := func(act func(context.Context, localstack.Server) error) func(func()) error {
		return func(hold func()) error {
			err := act(ctx, server)
			hold()
			return errors.Join(err, r.stack.Resume(ctx, server))
		}
	}
	var links []*faultproxy.Proxy
	for _, n := range r.nodes() {
		links = append(links, n.links[server])
	}
	return []fault{
		{"kill", string(server), 2 * time.Second, with(r.stack.Kill)},
		{"freeze", string(server), 4 * time.Second, with(r.stack.Freeze)},
		{"cut off", string(server), 3 * time.Second, cut(links)},
	}
}

func nodeFaults(nodes []*node, longestFreeze time.Duration) (faults []fault) {
	for _, n := range nodes {
		faults = append(faults,
			fault{"kill", n.name, 2 * time.Second, func(hold func()) error {
				n.down.Lock()
				defer n.down.Unlock()
				n.signal(syscall.SIGKILL)
				hold()
				return nil
			}},
			fault{"freeze", n.name, longestFreeze, func(hold func()) error {
				n.signal(syscall.SIGSTOP)
				hold()
				n.signal(syscall.SIGCONT)
				return nil
			}},
			fault{"cut off", n.name, 3 * time.Second, cut(slices.Collect(maps.Values(n.links)))})
	}
	return faults
}

// cut loses the replies first, which leaves commits and starts in doubt, and then the connections.
func cut(links []*faultproxy.Proxy) func(func()) error {
	set := func(mode faultproxy.Mode) {
		for _, link := range links {
			link.Set(mode)
		}
	}
	return func(hold func()) error {
		set(faultproxy.Deaf)
		time.Sleep(500 * time.Millisecond)
		set(faultproxy.Cut)
		hold()
		set(faultproxy.Open)
		return nil
	}
}

// inflict goes through a lane's faults, in a new order each time, until ctx ends. It leaves nothing broken.
func (r *run) inflict(ctx context.Context, random *rand.Rand, lane []fault) error {
	upTo := func(longest time.Duration) time.Duration {
		return longest/3 + time.Duration(random.Int64N(int64(longest*2/3)))
	}
	// A lane with few victims rests longer, or they would get no work done.
	rest := 20 * time.Second / time.Duration(len(lane))
	for {
		for _, i := range random.Perm(len(lane)) {
			if periodic.Sleep(ctx, upTo(rest)); ctx.Err() != nil {
				return nil
			}
			f := lane[i]
			length := upTo(f.longest)
			r.noteFault(f, length)
			if err := f.inflict(func() { periodic.Sleep(ctx, length) }); err != nil {
				return err
			}
		}
	}
}

func (r *run) noteFault(f fault, length time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[f.verb] = append(r.faults[f.verb], f.victim)
	if r.verbose {
		r.say("  %5.1fs %s %s for %.1fs", time.Since(r.began).Seconds(), f.verb, f.victim, length.Seconds())
	}
}
