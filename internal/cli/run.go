package cli

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/duration"
	"github.com/reprise-mq/reprise/internal/invocation"
	"github.com/reprise-mq/reprise/internal/service"
)

// logFlags say how a long-running command logs.
type logFlags struct{ format, level string }

func (f *logFlags) register(cmd *cobra.Command) {
	f.format, f.level = "text", "info"
	choiceFlag(cmd, &f.format, "log-format", "how to write logs", "text", "json")
	choiceFlag(cmd, &f.level, "log-level", "the least that is logged", "debug", "info", "warn", "error")
}

func (a *app) startLogging(f logFlags) {
	levels := map[string]slog.Level{"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError}
	options := &slog.HandlerOptions{Level: levels[f.level]}
	if f.format == "json" || a.json {
		slog.SetDefault(slog.New(slog.NewJSONHandler(a.errOut, options)))
	} else {
		slog.SetDefault(slog.New(slog.NewTextHandler(a.errOut, options)))
	}
}

// roleFlags are those of a command that runs the service.
type roleFlags struct {
	config  configFlag
	log     logFlags
	options service.Options
}

func (f *roleFlags) register(a *app, cmd *cobra.Command, role service.Role) {
	f.options = service.Options{Role: role, Version: a.version}
	f.config.register(cmd)
	f.log.register(cmd)
	if role == service.Worker {
		cmd.Flags().StringVar(&f.options.Listen, "listen", "", "serve /healthz, /readyz and /metrics at this `address` (default: no listener)")
	} else {
		cmd.Flags().StringVar(&f.options.Listen, "listen", defaultListen, "the `address` of the API and the console; beyond loopback it needs tokens")
	}
}

func (f *roleFlags) registerVersion(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.options.Worker.BuildID, "build-id", "", "join a Temporal Worker Deployment as this build")
	cmd.Flags().StringVar(&f.options.Worker.Deployment, "deployment", "", "with --build-id, the deployment's `name` (default reprise)")
}

// prepare completes the options with the configuration, and starts the log.
func (f *roleFlags) prepare(a *app) (err error) {
	if f.options.Worker.Deployment != "" && f.options.Worker.BuildID == "" {
		return errors.New("--deployment needs a --build-id, such as this release's version")
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	f.options.Reloading = service.Reloading{File: f.config.file(), Load: f.config.load, Asked: hangups}
	if f.options.Config, err = f.config.load(); err != nil {
		return err
	}
	a.startLogging(f.log)
	return nil
}

func (a *app) role(role service.Role, short, example string) *cobra.Command {
	var f roleFlags
	cmd := &cobra.Command{
		Use:   string(role),
		Short: short,
		Long: short + ".\n\nIt connects to DATABASE_URL, TEMPORAL_ADDRESS and ROCKETMQ_NAMESRV.\n" +
			"It reloads the configuration when the file changes, and on SIGHUP.\n" +
			"SIGTERM lets the work under way finish; a second signal exits at once.",
		Example: example,
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.prepare(a); err != nil {
				return err
			}
			return service.Run(cmd.Context(), f.options)
		},
	}
	f.register(a, cmd, role)
	if role != service.Bridge {
		f.registerVersion(cmd)
	}
	if role == service.Worker {
		cmd.Flags().Var(span{&f.options.Worker.ExitWhenIdle}, "exit-when-idle", "exit with 0 after this long without work, such as 30s")
	}
	return cmd
}

func (a *app) serve() *cobra.Command {
	return a.role(service.Serve, "Run a bridge and a worker in one process", `  reprise serve --config reprise.yaml
  reprise serve --config reprise.yaml --listen 127.0.0.1:9090 --log-format json`)
}

func (a *app) bridge() *cobra.Command {
	return a.role(service.Bridge, "Read the sources, and serve the API and the console", "  reprise bridge --config reprise.yaml --listen 0.0.0.0:8080")
}

func (a *app) worker() *cobra.Command {
	return a.role(service.Worker, "Run retries and redrives", `  reprise worker --config reprise.yaml
  reprise worker --config reprise.yaml --exit-when-idle 30s
  reprise worker --config reprise.yaml --listen 0.0.0.0:8080 --build-id 1.4.0`)
}

func (a *app) lambda() *cobra.Command {
	var f roleFlags
	cmd := &cobra.Command{
		Use:   "lambda",
		Short: "Run a worker as an AWS Lambda function",
		Long: "Run a worker as an AWS Lambda function.\n\n" +
			"Each invocation works until it is idle, or until only the time is left that the attempts under way could need:\n" +
			"the longest route's timeout plus 10 seconds. A bridge must be running elsewhere.",
		Example: "  reprise lambda --config reprise.yaml --build-id 1.4.0",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.prepare(a); err != nil {
				return err
			}
			return invocation.Serve(cmd.Context(), func(ctx context.Context) error { return service.Run(ctx, f.options) })
		},
	}
	f.options = service.Options{Role: service.Worker, Version: a.version}
	f.options.Worker.ExitWhenIdle = invocation.DefaultIdle
	f.config.register(cmd)
	f.log.register(cmd)
	f.registerVersion(cmd)
	cmd.Flags().Var(span{&f.options.Worker.ExitWhenIdle}, "exit-when-idle", "end an invocation after this long without work")
	return cmd
}

func (a *app) migrate() *cobra.Command {
	var log logFlags
	var moveNamespace bool
	cmd := &cobra.Command{
		Use:     "migrate",
		Short:   "Create or upgrade the tables and Temporal's search attributes",
		Example: "  DATABASE_URL=postgres://localhost/orders TEMPORAL_ADDRESS=localhost:7233 reprise migrate",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.startLogging(log)
			missing, err := service.Migrate(cmd.Context(), moveNamespace)
			if err != nil {
				return err
			}
			result := struct {
				UpToDate bool     `json:"up_to_date"`
				Missing  []string `json:"missing_search_attributes,omitempty"`
			}{true, missing}
			if len(missing) > 0 {
				return a.result(result, "The tables are up to date. Workflows will do without the search attributes %s.",
					strings.Join(missing, ", "))
			}
			return a.result(result, "The tables and search attributes are up to date.")
		},
	}
	log.register(cmd)
	cmd.Flags().BoolVar(&moveNamespace, "move-namespace", false, "move this database's workflows to TEMPORAL_NAMESPACE; stop every process first")
	cmd.Flags().StringP("config", "c", "", "has no effect, so that one set of flags can serve every role")
	return cmd
}

// span is a flag that holds a duration above 0.
type span struct{ value *time.Duration }

func (s span) Type() string { return "duration" }

func (s span) String() string {
	if *s.value == 0 {
		return ""
	}
	return duration.Format(*s.value)
}

func (s span) Set(text string) (err error) {
	if *s.value, err = duration.Parse(text); err == nil && *s.value == 0 {
		return errors.New("give a duration above 0, such as 30s")
	}
	return err
}
