package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/service"
)

type devFlags struct {
	roleFlags
	dataDir  string
	noBroker bool
}

func (a *app) dev() *cobra.Command {
	var f devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Start local Postgres, Temporal and RocketMQ, migrate, and serve",
		Long: `Start local Postgres, Temporal and RocketMQ, migrate, and serve.

The local servers replace any that the environment or the configuration names. Their data
is kept between runs. Without a configuration, only routes that Go programs host appear.`,
		Example: `  reprise dev --config reprise.yaml
  reprise dev --no-broker --data-dir /tmp/reprise`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runDev(cmd.Context(), &f) },
	}
	f.register(a, cmd, service.Serve)
	cmd.Flags().StringVar(&f.dataDir, "data-dir", ".local/dev", "the `directory` for the servers' data and logs")
	cmd.Flags().BoolVar(&f.noBroker, "no-broker", false, "start no RocketMQ, and so need no Java; routes use the configured one")
	return cmd
}

func (a *app) runDev(ctx context.Context, f *devFlags) (err error) {
	// A trial with the usual addresses finds mistakes in the file before the servers' slow start.
	usual := localstack.Env{TemporalUIURL: "http://127.0.0.1:8233", NameServer: "127.0.0.1:9876"}
	settings := localstack.Config{DataDir: f.dataDir, Log: a.errOut}
	if f.noBroker {
		usual.NameServer, settings.Flags = "", []string{"--no-broker"}
	}
	if _, err := f.configFor(usual); err != nil {
		return err
	}
	stack, err := localstack.Start(ctx, settings)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close()) }()

	if f.options.Config, err = f.configFor(stack.Env); err != nil {
		return err
	}
	// SIGHUP is left to end it, since that is how a terminal that closes stops the servers.
	f.options.Reloading = service.Reloading{File: f.config.file(), Load: func() (*config.Config, error) { return f.loadFor(stack.Env) }}
	a.startLogging(f.log)
	if _, err := service.Migrate(ctx, false); err != nil {
		return err
	}
	f.options.Started = func(url string) {
		var s sheet
		s.field("Console", url)
		s.field("Temporal UI", stack.TemporalUIURL)
		s.field("Other terminals", "export $(cat "+shellWord(stack.DataDir+"/stack.env")+") REPRISE_URL="+url)
		if len(f.options.Config.Routes) == 0 {
			s.field("Routes", "none: write them in "+f.config.file()+", as docs/configuration.md shows")
		}
		_, _ = io.WriteString(a.errOut, "\nReprise is running. Ctrl-C stops it and its servers.\n"+s.String()+"\n") // as for a note
	}
	return service.Run(ctx, f.options)
}

// configFor points the environment at the given servers and loads the configuration.
// Nothing meant for other servers stays: a trial must not consume a real cluster's messages.
func (f *devFlags) configFor(servers localstack.Env) (*config.Config, error) {
	var err error
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "TEMPORAL_") {
			err = cmp.Or(err, os.Unsetenv(name))
		}
	}
	for _, pair := range append(servers.Environ(), "TEMPORAL_CONFIG_FILE="+os.DevNull) {
		name, value, _ := strings.Cut(pair, "=")
		err = cmp.Or(err, os.Setenv(name, value))
	}
	if err != nil {
		return nil, err
	}
	return f.loadFor(servers)
}

// loadFor loads the configuration with the local broker in place of every cluster.
func (f *devFlags) loadFor(servers localstack.Env) (*config.Config, error) {
	cfg, err := f.config.loadIfPresent()
	if err != nil {
		return nil, err
	}
	cfg.TemporalUI = servers.TemporalUIURL
	if servers.NameServer == "" {
		return cfg, nil
	}
	nameServers, err := rocketmq.ParseNameServers(servers.NameServer)
	for name := range cfg.Clusters {
		cfg.Clusters[name] = config.Cluster{Cluster: rocketmq.Cluster{NameServers: nameServers}}
	}
	return cfg, err
}

// shellWord quotes text for a command that the person may paste.
func shellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
