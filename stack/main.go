// Command reprise-stack runs Postgres, Temporal, the Temporal UI and RocketMQ on
// loopback, for development, tests and benchmarks. It runs on Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

// version is set at build time.
var version = "dev"

const usage = `reprise-stack runs Postgres, Temporal, the Temporal UI and RocketMQ on loopback.

Usage:
  reprise-stack --data-dir DIR [flags]        run until Ctrl-C; addresses go to DIR/stack.env
  reprise-stack ACTION SERVER --data-dir DIR  act on one server of a running stack
  reprise-stack classpath [--rocketmq 4.9]    print the classpath of RocketMQ's jars
  reprise-stack on-demand --data-dir DIR --build-id ID -- COMMAND...
                                              have Temporal run COMMAND whenever it needs a worker
  reprise-stack version

  ACTION is stop, kill, freeze, thaw or resume.
  SERVER is postgres, standby, pooler, temporal, ui, broker, broker2, slave, proxy, namesrv or namesrv2.

Flags:
`

func main() {
	err := run(os.Args[1:])
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "reprise-stack:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) == 0 || strings.HasPrefix(args[0], "-") {
		return runStack(args)
	}
	command, rest := args[0], args[1:]
	switch {
	case command == "version":
		fmt.Println(version)
		return nil
	case command == "help":
		return runStack([]string{"--help"})
	case command == "classpath":
		return printClasspath(rest)
	case command == "on-demand":
		return startWorkersOnDemand(rest)
	case command == temporalCommand:
		return runEmbedded(serveTemporal)
	case command == uiCommand:
		return runEmbedded(serveUI)
	case actions[command] != nil:
		return sendAction(command, rest)
	}
	return fmt.Errorf("unknown command %q; see reprise-stack --help", command)
}

func runStack(args []string) error {
	opts, err := parseOptions(args)
	if err != nil {
		return err
	}
	signals := []os.Signal{syscall.SIGTERM, syscall.SIGHUP}
	if opts.attached {
		// The parent shares the terminal, and needs the servers while it shuts down.
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	} else {
		signals = append(signals, os.Interrupt)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	// With the handler gone, a second signal ends this process, and so its children, at once.
	context.AfterFunc(ctx, stop)
	if opts.attached {
		go func() {
			_, _ = io.Copy(io.Discard, os.Stdin) // an error ends the input too
			stop()
		}()
	}

	err = serve(ctx, opts)
	if err != nil && ctx.Err() != nil {
		slog.Info("interrupted before all servers were ready")
		return nil
	}
	return err
}

func printClasspath(args []string) error {
	flags := flag.NewFlagSet("classpath", flag.ContinueOnError)
	line := rocketMQFlag(flags)
	if err := parseFlags(flags, args); err != nil {
		return err
	}
	jars, err := fetchJars(context.Background(), *line)
	if err != nil {
		return err
	}
	fmt.Println(jars.classpath())
	return nil
}
