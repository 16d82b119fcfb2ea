package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/test/kit/javatest"
	"github.com/reprise-mq/reprise/test/kit/program"
)

// javaConsumer is javaRoute's consumer, which knows nothing of Reprise and dead-letters each failure.
// Its log is its own record of what it was given.
func (r *run) javaConsumer(ctx context.Context, runner program.Runner) (*node, error) {
	stack, err := localstack.Binary()
	if err != nil {
		return nil, err
	}
	jars, err := exec.CommandContext(ctx, stack, "classpath").Output()
	if err != nil {
		return nil, fmt.Errorf("find RocketMQ's Java client: %w", err)
	}
	config := javatest.ConsumerConfig{Group: r.topic(javaRoute), Topic: r.topic(javaRoute)}
	cmd, err := javatest.Client{Cluster: r.cluster()}.ConsumerCommand(ctx, strings.TrimSpace(string(jars)), r.dir, config)
	if err != nil {
		return nil, err
	}
	return &node{name: "java", path: cmd.Path, args: cmd.Args[1:], runner: runner}, nil
}

func (r *run) readJavaLog(stories map[string]*story) error {
	log, err := os.ReadFile(r.java.logPath())
	if err != nil {
		return err
	}
	err = javatest.ReadDeliveries(bytes.NewReader(log), func(m rocketmq.Message) {
		stories[m.ID].calls = append(stories[m.ID].calls, call{Order: m.ID, Attempt: m.Deliveries + 1})
	})
	if err != nil {
		return errors.Join(errors.New("read the Java consumer's log"), err)
	}
	return nil
}
