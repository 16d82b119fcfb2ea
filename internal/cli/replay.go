package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/wire"
)

func (a *app) routesReplay() *cobra.Command {
	var (
		request     wire.ReplayRequest
		yes, dryRun bool
		resumed     string
	)
	cmd := &cobra.Command{
		Use:   "replay ROUTE",
		Short: "Deliver a time range of a route's topic again, past the dedupe guard",
		Long: "Deliver a time range of a route's topic again, past the dedupe guard.\n\n" +
			"Each message gets a new idempotency key, so the target repeats its effects.",
		Example: `  reprise routes replay orders --since 2h --until 1h --dry-run
  reprise routes replay orders --since 2h --until 1h --reason "the index was rebuilt"`,
		Args: oneArg,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			if request.Since.IsZero() || request.Until.IsZero() {
				return errors.New("give both --since and --until")
			}
			replay := func() (wire.Replay, error) { return c.Replay(ctx, args[0], request) }
			preview, err := spin(a, "Counting", replay)
			if err != nil {
				return err
			}
			if dryRun || preview.Count == 0 {
				return a.result(preview, "The range has %s. Nothing was delivered.", counted(preview.Count, "message"))
			}
			question := fmt.Sprintf("Deliver %s again, under new idempotency keys?", counted(preview.Count, "message"))
			if err := a.confirm(ctx, yes, question); err != nil {
				return err
			}
			preview.ID = cmp.Or(resumed, preview.ID)
			request.Preview = &preview
			if _, err := spin(a, "Storing", replay); err != nil {
				a.note("Some may have been stored. To add only the rest, repeat the command with: --resume %s --since %s --until %s",
					preview.ID, request.Since.Format(time.RFC3339Nano), request.Until.Format(time.RFC3339Nano))
				return err
			}
			return a.result(preview, "Stored %s for delivery: `reprise retries list` shows those that wait.", counted(preview.Count, "message"))
		}),
	}
	cmd.Flags().Var(moment{&request.Since}, "since", "from this time on: an age such as 2h, a date, or RFC 3339")
	cmd.Flags().Var(moment{&request.Until}, "until", "up to this time")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only count the messages")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask first")
	cmd.Flags().StringVar(&resumed, "resume", "", "the `ID` of a replay that was cut short")
	reasonFlag(cmd, &request.Reason)
	return cmd
}
