package main

import (
	"context"
	"errors"
	"log"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/reprise-mq/reprise/examples/function/orders"
	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/internal/rocketmq"
)

const (
	topic  = "orders"
	group  = "order-svc"
	queues = 4
	// retries is short, as is the schedule, so that an order is parked within seconds.
	retries = 3
)

type demo struct {
	dataDir string
	out     *log.Logger
	story   *story

	stack       *localstack.Stack
	admin       *rocketmq.Admin
	sender      *rocketmq.Sender
	functionURL string
	consoleURL  string
	api         *client.Client
	// repriseEnded is closed when the reprise process has ended.
	repriseEnded chan struct{}
	// stops undo the steps of start that have succeeded.
	stops []func() error
}

func (d *demo) start(ctx context.Context) error {
	for _, step := range []func(context.Context) error{d.startStack, d.prepareBroker, d.startFunction, d.startReprise} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) stop() (err error) {
	for _, stop := range slices.Backward(d.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

func (d *demo) startStack(ctx context.Context) (err error) {
	d.out.Printf("Starting Postgres, Temporal and RocketMQ, with their data in %s.", d.dataDir)
	if d.stack, err = localstack.Start(ctx, localstack.Config{DataDir: d.dataDir, Log: d.out.Writer()}); err != nil {
		return err
	}
	d.stops = append(d.stops, d.stack.Close)
	return nil
}

func (d *demo) prepareBroker(ctx context.Context) (err error) {
	cluster := rocketmq.Cluster{NameServers: []string{d.stack.NameServer}}
	if d.admin, err = rocketmq.NewAdmin(cluster); err != nil {
		return err
	}
	if d.sender, err = rocketmq.NewSender(cluster); err != nil {
		return err
	}
	d.stops = append(d.stops, func() error {
		d.admin.Close()
		d.sender.Close()
		return nil
	})
	return d.admin.CreateTopic(ctx, topic, queues)
}

func (d *demo) startFunction(context.Context) error {
	listener, err := listenNear("127.0.0.1:9000")
	if err != nil {
		return err
	}
	function := &orders.Function{Observe: d.narrate, Surge: d.surge}
	server := &http.Server{Handler: function.Handler(), ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	d.functionURL = "http://" + listener.Addr().String()
	d.stops = append(d.stops, server.Close)
	return nil
}

// listenNear takes the usual address if it is free, and any loopback port otherwise.
func listenNear(usual string) (net.Listener, error) {
	if listener, err := net.Listen("tcp", usual); err == nil {
		return listener, nil
	}
	return net.Listen("tcp", "127.0.0.1:0")
}
