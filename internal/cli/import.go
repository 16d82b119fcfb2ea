package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/wire"
)

func (a *app) dlqImport() *cobra.Command {
	var (
		options wire.ImportOptions
		partial bool
	)
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Park the messages of an export, or of the RocketMQ dashboard's spreadsheet",
		Example: `  reprise dlq import orders.jsonl
  reprise dlq import dlqs.xlsx --route orders --time-zone Asia/Shanghai
  gunzip -c dlq.jsonl.gz | reprise dlq import -`,
		Args: oneArg,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			result, err := a.upload(ctx, c, args[0], options)
			if err != nil {
				return err
			}
			return a.reportImport(result, partial)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&options.Route, "route", "", "the route to park them on (default: the one that each row names, or that reads its consumer group)")
	complete(cmd, "route", a.completeRoutes)
	reasonFlag(cmd, &options.Reason)
	flags.BoolVar(&partial, "partial", false, "the file is meant to hold only some lines of an export")
	flags.StringVar(&options.TimeZone, "time-zone", "", "spreadsheet: the dashboard server's `zone`, such as Asia/Shanghai or +08:00; without it times are left out")
	flags.BoolVar(&options.TrustProperties, "trust-properties", false, "spreadsheet: where properties are ambiguous, keep what is in brackets or quotes as one value")
	return cmd
}

func (a *app) upload(ctx context.Context, c *client.Client, name string, options wire.ImportOptions) (wire.ImportResult, error) {
	source, size := a.in, int64(-1)
	if name != standardStream {
		file, err := os.Open(name)
		if err != nil {
			return wire.ImportResult{}, err
		}
		defer func() { _ = file.Close() }() // It was only read.
		switch info, err := file.Stat(); {
		case err != nil:
			return wire.ImportResult{}, err
		case info.IsDir():
			return wire.ImportResult{}, fmt.Errorf("%s is a directory: name a file", name)
		case info.Size() > 0:
			// The spare byte keeps the bar up while the service stores the last rows.
			size = info.Size() + 1
		}
		source = file
	}
	bar := a.progress(size, "Importing", progressbar.OptionShowBytes(true))
	defer func() { _ = bar.Finish() }() // only the drawing can fail
	return c.Import(ctx, io.TeeReader(source, bar), options)
}

func (a *app) reportImport(result wire.ImportResult, partial bool) error {
	if !a.json {
		for _, bad := range result.BadRows {
			a.note("row %d: %s", bad.Row, inert(bad.Error))
		}
		if more := result.Bad - int64(len(result.BadRows)); more > 0 {
			a.note("Not listed: %s.", counted(more, "more refused row"))
		}
		for _, note := range result.Notes {
			a.note("%s", inert(note))
		}
	}
	err := a.result(result, "Added %s; %d already present, %d refused.", counted(result.Added, "dead letter"), result.Present, result.Bad)
	if result.Bad > 0 {
		err = errors.Join(err, fmt.Errorf("%s not imported; importing a corrected file adds only what is missing", counted(result.Bad, "row")))
	}
	if result.Incomplete && !partial {
		err = errors.Join(err, errors.New("the file is not a whole export: it is cut short, or lines were taken out; if that was meant, add --partial"))
	}
	return err
}
