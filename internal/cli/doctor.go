package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/doctor"
	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/service"
)

func (a *app) doctor() *cobra.Command {
	var file configFlag
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the configuration, Postgres, Temporal and RocketMQ, and say how to fix what is wrong",
		Long: `Check the configuration, Postgres, Temporal and RocketMQ, and say how to fix what is wrong.

Run it with the service's environment. It delivers nothing and changes nothing.
It exits with 1 if a check failed; a warning is no failure.`,
		Example: `  reprise doctor --config reprise.yaml
  reprise doctor --json`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var options doctor.Options
			if options.Config, options.ConfigError = file.loadIfPresent(); options.ConfigError != nil {
				// The servers can still be checked. What is wrong with the environment would be in ConfigError too.
				fallback, _ := config.FromEnvironment()
				options.Config = cmp.Or(fallback, &config.Config{})
			}
			options.Engine, options.EngineError = service.EngineOptions(options.Config)
			findings, err := spin(a, "Checking", func() ([]doctor.Finding, error) {
				findings := doctor.Run(cmd.Context(), options)
				return findings, cmd.Context().Err()
			})
			if err != nil {
				return err
			}
			return a.printFindings(findings)
		},
	}
	file.register(cmd)
	return cmd
}

func (a *app) printFindings(findings []doctor.Finding) error {
	indent, failed := strings.Repeat(" ", 31), 0
	for _, f := range findings {
		if f.Status == doctor.Failed {
			failed++
		}
		if a.json {
			if err := a.printJSON(f); err != nil {
				return err
			}
			continue
		}
		text := f.Detail
		if f.Route != "" {
			text = "route " + f.Route + ": " + text
		}
		if f.Fix != "" {
			text += "\nfix: " + f.Fix
		}
		if _, err := fmt.Fprintf(a.out, "%-9s%-22s%s\n", f.Status, f.Check, inertLines(text, indent)); err != nil {
			return err
		}
	}
	if failed > 0 {
		return fmt.Errorf("%s failed", counted(failed, "check"))
	}
	return nil
}
