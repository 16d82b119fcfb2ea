package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/transfer"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

// standardStream in place of a file's name is standard input or output.
const standardStream = "-"

type exported struct {
	Exported int64  `json:"exported"`
	File     string `json:"file"`
	Format   string `json:"format"`
}

func (a *app) dlqExport() *cobra.Command {
	var (
		f           filterFlags
		out, format string
	)
	cmd := &cobra.Command{
		Use:   "export [ID...] --out FILE",
		Short: "Save dead letters: JSON Lines to import again, CSV or xlsx to read",
		Example: `  reprise dlq export --route orders --out orders.jsonl
  reprise dlq export --since 1d --out today.xlsx
  reprise dlq export --out - | gzip > dlq.jsonl.gz`,
		RunE: a.filtered(&f, func(ctx context.Context, c *client.Client, filter view.Filter) error {
			if out == "" {
				return errors.New("name the file with --out, or give --out - for standard output")
			}
			if strings.EqualFold(filepath.Ext(out), ".xls") {
				return errors.New("the old .xls format is not written: end the name in .xlsx")
			}
			return a.export(ctx, c, filter, exported{File: out, Format: cmp.Or(format, formatOf(out))})
		}),
	}
	f.registerDLQ(a, cmd)
	f.registerState(cmd)
	cmd.Flags().StringVarP(&out, "out", "o", "", "the `file` to write, or - for standard output")
	choiceFlag(cmd, &format, "format", "by default what the file's name ends in, else jsonl", wire.FormatJSONL, wire.FormatCSV, wire.FormatXLSX)
	return cmd
}

func formatOf(name string) string {
	if format := strings.ToLower(strings.TrimPrefix(filepath.Ext(name), ".")); format == wire.FormatCSV || format == wire.FormatXLSX {
		return format
	}
	return wire.FormatJSONL
}

func (a *app) export(ctx context.Context, c *client.Client, filter view.Filter, e exported) error {
	download := func(w io.Writer) error {
		body, selected, err := c.Export(ctx, filter, e.Format)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }() // It was only read.
		bar := a.progress(-1, "Exporting "+counted(selected, "dead letter"), progressbar.OptionShowBytes(true), progressbar.OptionShowCount())
		defer func() { _ = bar.Finish() }() // only the drawing can fail
		if e.Exported, err = transfer.Verify(io.TeeReader(body, io.MultiWriter(w, bar)), e.Format, selected); err != nil {
			return fmt.Errorf("the export did not finish (%w): run it again", err)
		}
		return nil
	}
	if e.File == standardStream {
		if isTerminal(a.out) {
			return errors.New("an export holds raw bodies, which are not for a terminal: name a file with --out, or pipe it")
		}
		return download(a.out)
	}
	if err := replaceFile(e.File, download); err != nil {
		return err
	}
	if e.Format != wire.FormatJSONL {
		a.note("This file is for reading and cannot be imported. Its last column names any cell that was cut to 32,767 characters.")
	}
	return a.result(e, "Exported %s to %s.", counted(e.Exported, "dead letter"), e.File)
}

// replaceFile leaves the file as it was unless write succeeds. The new one is private to its owner.
func replaceFile(name string, write func(io.Writer) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		// A pipe or a device must be written to, not replaced.
		stream, err := os.OpenFile(name, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(stream), stream.Close())
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	partial, err := os.CreateTemp(filepath.Dir(name), "."+filepath.Base(name)+".*.partial")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", name, errors.Unwrap(err))
	}
	defer func() { _ = os.Remove(partial.Name()) }() // After the rename it is gone.
	if err := errors.Join(write(partial), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), name)
}
