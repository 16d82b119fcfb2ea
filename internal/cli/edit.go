package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
)

// bodyFlags give a message's body as text or as a file.
type bodyFlags struct {
	cmd        *cobra.Command
	text, file string
}

func (b *bodyFlags) register(cmd *cobra.Command) {
	b.cmd = cmd
	cmd.Flags().StringVar(&b.text, "body", "", "the body, as text")
	cmd.Flags().StringVar(&b.file, "body-file", "", "read the body from this `file`, or from standard input if it is -")
	cmd.MarkFlagsMutuallyExclusive("body", "body-file")
}

// read returns nil if neither flag was given.
func (b *bodyFlags) read(stdin io.Reader) ([]byte, error) {
	if b.cmd.Flags().Changed("body") {
		return []byte(b.text), nil
	}
	if !b.cmd.Flags().Changed("body-file") {
		return nil, nil
	}
	source := stdin
	if b.file != "-" {
		file, err := os.Open(b.file)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		source = file
	}
	body, err := io.ReadAll(io.LimitReader(source, wire.MaxBodyBytes+1))
	if len(body) > wire.MaxBodyBytes {
		return nil, fmt.Errorf("the body is larger than RocketMQ's limit of %d MiB", wire.MaxBodyBytes>>20)
	}
	return body, err
}

type editFlags struct {
	bodyFlags
	request wire.EditRequest
	route   string
	set     []string
	wait    bool
}

func (a *app) dlqEdit() *cobra.Command {
	var f editFlags
	cmd := &cobra.Command{
		Use:   "edit ID",
		Short: "Change a dead letter's body or properties, keeping the original",
		Long:  "Change a dead letter's body or properties, keeping the original.\nWith no flag that says what to change, the body opens in $VISUAL or $EDITOR.",
		Example: `  reprise dlq edit 7300001042
  reprise dlq edit 7300001042 --body-file fixed.json --reason "wrong currency" --redrive --wait
  reprise dlq edit 7300001042 --set-property region=east --remove-property debug`,
		Args:              oneArg,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withClient(func(ctx context.Context, c *client.Client, args []string) error {
			return a.edit(ctx, c, args[0], &f)
		}),
	}
	f.register(cmd)
	a.routeFlag(cmd, &f.route)
	reasonFlag(cmd, &f.request.Reason)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.set, "set-property", nil, "set a property, as `NAME=VALUE`; can be repeated")
	flags.StringArrayVar(&f.request.RemoveProperties, "remove-property", nil, "remove the property with this `name`; can be repeated")
	flags.Var(whole{&f.request.Generation}, "generation", "refuse if the message has changed since show gave this generation")
	flags.BoolVar(&f.request.Redrive, "redrive", false, "redrive the edited message")
	flags.BoolVar(&f.request.NewRound, "new-round", false, "if the redrive fails, give it the whole schedule again")
	flags.BoolVar(&f.wait, "wait", false, "wait for the redrive's outcome, and exit with 1 if it failed")
	flags.BoolP("yes", "y", false, "has no effect, since an edit asks nothing")
	return cmd
}

func (a *app) edit(ctx context.Context, c *client.Client, id string, f *editFlags) error {
	request := f.request
	if (f.wait || request.NewRound) && !request.Redrive {
		return errors.New("--wait and --new-round go with --redrive")
	}
	var err error
	if request.SetProperties, err = parseProperties("--set-property", f.set); err != nil {
		return err
	}
	body, err := f.read(a.in)
	if err != nil {
		return err
	}
	m, err := c.Message(ctx, id, f.route)
	if err != nil {
		return err
	}
	if body == nil && len(f.set) == 0 && len(request.RemoveProperties) == 0 {
		if body, err = a.editBody(ctx, c, m); err != nil {
			return err
		}
	}
	request.Generation = cmp.Or(request.Generation, m.Generation)
	if request.BodyBase64 = body; body != nil && len(body) == 0 {
		request.Body = new("")
	}
	if m, err = c.Edit(ctx, m.ID, request); err != nil {
		return err
	}
	if f.wait {
		if m, err = a.awaitRedrive(ctx, c, m); err != nil {
			return err
		}
	}
	if err := a.result(m, "Edited message %d, which is now %s. The original is kept.", m.ID, m.State); err != nil {
		return err
	}
	if f.wait && m.State != view.StateResolved && m.State != view.StateHandedBack {
		return fmt.Errorf("the redrive failed: %s", m.Error)
	}
	return nil
}

func (a *app) awaitRedrive(ctx context.Context, c *client.Client, m view.Message) (view.Message, error) {
	return spin(a, "Redriving", func() (view.Message, error) {
		return poll(ctx, func() (view.Message, error) { return c.Message(ctx, decimal(m.ID), "") },
			func(m view.Message) bool { return m.State != view.StateRedriving })
	})
}

// editBody lets the person change the body in their editor.
func (a *app) editBody(ctx context.Context, c *client.Client, m view.Message) ([]byte, error) {
	if !a.canAsk() {
		return nil, errors.New("say what to change: give --body, --body-file, --set-property or --remove-property")
	}
	if m.State != view.StateParked {
		return nil, fmt.Errorf("message %d is %s, and only a parked message can be edited", m.ID, m.State)
	}
	original, err := c.Body(ctx, m.ID, 0)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "reprise-edit-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "message-"+decimal(m.ID))
	if err := os.WriteFile(path, original, 0o600); err != nil {
		return nil, err
	}
	// By custom $EDITOR is a piece of shell, such as "code --wait".
	editor := exec.Command("sh", "-c", cmp.Or(os.Getenv("VISUAL"), os.Getenv("EDITOR"), "vi")+` "$1"`, "sh", path)
	editor.Stdin, editor.Stdout, editor.Stderr = a.in, a.errOut, a.errOut
	if err := editor.Run(); err != nil {
		return nil, fmt.Errorf("the editor failed, so nothing was changed: %w", err)
	}
	edited, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if !bytes.HasSuffix(original, []byte("\n")) {
		edited = bytes.TrimSuffix(edited, []byte("\n")) // editors add one
	}
	if bytes.Equal(edited, original) {
		return nil, errDeclined
	}
	return edited, nil
}
