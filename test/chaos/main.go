// Chaos sends orders through a real broker while it kills, freezes and cuts off
// Reprise's processes and its servers. It then compares what the producer, the
// handlers and the operator recorded with what the database says.
//
// A seed fixes the orders and the sequence of faults, but not their timing against the work.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/test/kit/program"
)

type options struct {
	seed            uint64
	seeds, messages int
	// duration is how long orders and faults go on, and patience how long recovery may then take.
	duration, patience time.Duration
	without            string
	verbose            bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var err error
	if isHost() {
		err = host(ctx)
	} else {
		err = runSeeds(ctx, parseFlags(), os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func parseFlags() (o options) {
	flag.Uint64Var(&o.seed, "seed", 1, "the first seed")
	flag.IntVar(&o.seeds, "seeds", 1, "how many seeds to run, one after another on the same servers")
	flag.IntVar(&o.messages, "messages", 20_000, "orders per seed")
	flag.DurationVar(&o.duration, "duration", 40*time.Second, "how long orders and faults go on; on a slow machine, up to three times that")
	flag.DurationVar(&o.patience, "patience", 5*time.Minute, "how long recovery may take")
	flag.StringVar(&o.without, "without", "", "build Reprise without a guard, to see the checker fail: "+strings.Join(slices.Sorted(maps.Keys(guards)), ", "))
	flag.BoolVar(&o.verbose, "v", false, "print each fault")
	flag.Parse()
	return o
}

// programs are the paths of what a run starts.
type programs struct{ reprise, host string }

func findPrograms(ctx context.Context, dir, without string) (p programs, err error) {
	if without != "" {
		if p.reprise, err = buildWithout(ctx, dir, reprisePackage, without); err == nil {
			p.host, err = buildWithout(ctx, dir, hostPackage, without)
		}
		return p, err
	}
	if p.reprise, err = program.Binary(); err == nil {
		p.host, err = os.Executable()
	}
	return p, err
}

func runSeeds(ctx context.Context, o options, out io.Writer) error {
	if o.seeds < 1 || o.messages < 1 || o.duration <= 0 {
		return errors.New("-seeds, -messages and -duration must be above 0")
	}
	dir, err := os.MkdirTemp("", "reprise-chaos-")
	if err != nil {
		return err
	}
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(out, format+"\n", args...) }
	programs, err := findPrograms(ctx, dir, o.without)
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	say("Starting Postgres, Temporal and RocketMQ.")
	stack, err := localstack.Start(ctx, localstack.Config{DataDir: filepath.Join(dir, "stack"), Flags: []string{"--no-ui", "--second-master"}})
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	var failed []uint64
	for seed := o.seed; seed < o.seed+uint64(o.seeds) && err == nil; seed++ {
		r := &run{options: o, programs: programs, stack: stack, dir: filepath.Join(dir, fmt.Sprint("seed-", seed)), say: say}
		r.seed = seed
		var violations []violation
		if violations, err = r.run(ctx, r.storm); err != nil || len(violations) > 0 {
			failed = append(failed, seed)
		}
	}
	if err = errors.Join(err, stack.Close()); len(failed) > 0 {
		return errors.Join(fmt.Errorf("seeds %v failed; logs and data are in %s", failed, dir), err)
	}
	say("Passed: %d of %[1]d.", o.seeds)
	return errors.Join(err, os.RemoveAll(dir))
}
