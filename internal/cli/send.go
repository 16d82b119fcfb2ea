package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/intake/send"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/wire"
)

type sendFlags struct {
	config     configFlag
	body       bodyFlags
	message    rocketmq.Message
	properties []string
	timeout    time.Duration
}

// sent is the result of send under --json.
type sent struct {
	MessageID string `json:"message_id"`
	Topic     string `json:"topic"`
	// Deferred is why the message is in the ledger and not yet with the broker.
	Deferred string `json:"deferred,omitempty"`
}

func (a *app) send() *cobra.Command {
	f := sendFlags{timeout: send.DefaultTimeout}
	cmd := &cobra.Command{
		Use:   "send",
		Short: "Publish a message, also while the broker is down",
		Long: `Publish a message, also while the broker is down.

The broker is the one in ROCKETMQ_NAMESRV or the configuration. If four quick tries fail, the service at
REPRISE_URL keeps the message on its route "` + send.ServiceRoute + `" and publishes it later, under the same ID.`,
		Example: `  reprise send --topic orders --body hello
  reprise send --topic orders --tag paid --key order-1042 --property payment_id=p-77 --body-file order.json`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.runSend(cmd.Context(), &f) },
	}
	f.config.register(cmd)
	f.body.register(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.message.Topic, "topic", "", "the topic; required")
	flags.StringVar(&f.message.Tag, "tag", "", "the tag")
	flags.StringArrayVar(&f.message.Keys, "key", nil, "a `key` to find the message by; can be repeated")
	flags.StringArrayVar(&f.properties, "property", nil, "a property, as `NAME=VALUE`; can be repeated")
	flags.Var(span{&f.timeout}, "timeout", "how long each try may take")
	return cmd
}

func (a *app) runSend(ctx context.Context, f *sendFlags) (err error) {
	m := f.message
	if m.Properties, err = parseProperties("--property", f.properties); err != nil {
		return err
	}
	if m.Body, err = f.body.read(a.in); err != nil {
		return err
	}
	if m.Topic == "" || len(m.Body) == 0 {
		return errors.New("give a --topic, and a --body or --body-file that is not empty")
	}
	cfg, err := f.config.loadIfPresent()
	if err != nil {
		return err
	}
	cluster := cfg.Clusters[""].Cluster
	if len(cluster.NameServers) == 0 {
		return errors.New("no name server is set: export ROCKETMQ_NAMESRV, such as 127.0.0.1:9876")
	}
	sender, err := rocketmq.NewSender(cluster)
	if err != nil {
		return err
	}
	defer sender.Close()
	receipt, err := (&send.Producer{Sender: sender, Timeout: f.timeout, Keep: a.keepForLater}).Send(ctx, m)
	if err != nil {
		return err
	}
	result := sent{MessageID: receipt.ID, Topic: m.Topic}
	if receipt.Deferred == nil {
		return a.result(result, "Sent %s to %s.", result.MessageID, m.Topic)
	}
	result.Deferred = receipt.Deferred.Error()
	return a.result(result, "Reprise has kept %s and will send it to %s, because: %s", result.MessageID, m.Topic, result.Deferred)
}

func (a *app) keepForLater(ctx context.Context, m reprise.Message, errorText string) error {
	c, err := a.client()
	if err != nil {
		return err
	}
	_, err = c.Submit(ctx, send.ServiceRoute, wire.IntakeMessage{
		ID: m.ID, Topic: m.Topic, Tag: m.Tag, Keys: m.Keys, Properties: m.Properties, BodyBase64: m.Body, Error: errorText,
	})
	return err
}
