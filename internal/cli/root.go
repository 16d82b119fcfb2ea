// Package cli is the reprise command. Results go to standard output; progress,
// questions and errors go to standard error.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"os/user"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
)

const (
	defaultListen = "127.0.0.1:8080"

	exitFailed      = 1
	exitInterrupted = 130
)

// app is what the commands share: the streams and the global flags.
type app struct {
	version     string
	in          io.Reader
	out, errOut io.Writer

	json bool
	url  string
}

// Main runs one command and returns the process's exit code.
func Main(version string, args []string) int {
	a := &app{version: version, in: os.Stdin, out: os.Stdout, errOut: os.Stderr}
	root := a.root()
	root.SetArgs(args)
	ctx := interruptible()
	err := root.ExecuteContext(ctx)
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		a.note("Interrupted.")
		return exitInterrupted
	}
	a.note("reprise: %s", inertLines(err.Error(), "  "))
	return exitFailed
}

// interruptible returns a context that the first SIGINT or SIGTERM ends. The second ends the process.
func interruptible() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		<-signals
		os.Exit(exitInterrupted)
	}()
	return ctx
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "reprise",
		Short: "Retries you can see and dead letters you can get back, for Apache RocketMQ",
		Example: `  reprise dev --config reprise.yaml
  reprise dlq causes
  reprise dlq redrive --route orders --error timeout --wait`,
		Version:       a.version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(a.in)
	root.SetOut(a.out)
	root.SetErr(a.errOut)
	root.SetFlagErrorFunc(usageError)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print one JSON object per line")
	root.PersistentFlags().StringVar(&a.url, "url", "", "where the service runs (default $REPRISE_URL, else http://"+defaultListen+")")

	section := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	section("Run the service:", a.dev(), a.migrate(), a.serve(), a.bridge(), a.worker(), a.lambda(), a.doctor())
	section("Operate it:", a.dlq(), a.retries(), a.messages(), a.jobs(), a.routes(), a.duplicates(), a.alerts(), a.audit())
	root.AddCommand(a.send(), a.policy(), a.versionCommand())
	return root
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version",
		Example: "  reprise version",
		Args:    noArgs,
		RunE: func(*cobra.Command, []string) error {
			return a.result(map[string]string{"version": a.version, "go": runtime.Version()}, "reprise %s (%s)", a.version, runtime.Version())
		},
	}
}

func (a *app) client() (*client.Client, error) {
	actor := os.Getenv("USER")
	if account, err := user.Current(); err == nil {
		actor = account.Username
	}
	return client.New(cmp.Or(a.url, os.Getenv("REPRISE_URL"), "http://"+defaultListen), os.Getenv("REPRISE_TOKEN"), actor)
}

// withClient makes a RunE of a function that calls the service.
func (a *app) withClient(run func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.client()
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, args)
	}
}

// group is a command that only holds others. Left to itself, cobra would answer
// a misspelt subcommand with help and success.
func group(use, short, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        use,
		Short:                      short,
		Example:                    example,
		SuggestionsMinimumDistance: 2,
		FParseErrWhitelist:         cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.Join(cmd.Help(), fmt.Errorf("say which %s command to run", use))
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q: did you mean `%s %s`?", args[0], cmd.CommandPath(), near[0])
			}
			return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return usageError(cmd, fmt.Errorf("unexpected argument %q", args[0]))
	}
	return nil
}

// oneArg takes the argument's name from the command's Use.
func oneArg(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return usageError(cmd, fmt.Errorf("give one %s", strings.Fields(cmd.Use)[1]))
	}
	return nil
}
