package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/reprise-mq/reprise/internal/cli/client"
	"github.com/reprise-mq/reprise/test/kit/program"
)

const configuration = `# The demo writes this file at each start.
routes:
  orders:
    source: {consume: {topic: %s, group: %s}}
    target: {http: {url: "%s/orders"}}
    retry: {schedule: "1s 2s 3s", max_retries: %d}
    dedupe: {key: "json:order_id"}
`

func (d *demo) logPath() string { return filepath.Join(d.dataDir, "logs", "reprise.log") }

func (d *demo) startReprise(ctx context.Context) error {
	path := filepath.Join(d.dataDir, "reprise.yaml")
	d.out.Printf("Starting Reprise with %s.", path)
	if err := os.WriteFile(path, fmt.Appendf(nil, configuration, topic, group, d.functionURL, retries), 0o644); err != nil {
		return err
	}
	reprise := program.Runner{Dir: d.dataDir, Env: d.stack.Environ()}
	if result, err := reprise.Run(ctx, "migrate"); err != nil {
		return err
	} else if result.Code != 0 {
		return fmt.Errorf("reprise migrate: %s", result.Stderr)
	}
	free, err := listenNear("127.0.0.1:8080")
	if err != nil {
		return err
	}
	if err := free.Close(); err != nil {
		return err
	}
	if err := d.serve(reprise, free.Addr().String()); err != nil {
		return err
	}
	d.consoleURL = "http://" + free.Addr().String()
	if d.api, err = client.New(d.consoleURL, "", "demo"); err != nil {
		return err
	}
	return d.await(ctx, "Reprise to answer", func() (bool, error) {
		_, err := d.api.Overview(ctx)
		return err == nil, nil
	})
}

func (d *demo) serve(reprise program.Runner, address string) error {
	log, err := os.Create(d.logPath())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // The child has its own copy.
	cmd, err := reprise.Command(context.Background(), "serve", "--listen", address)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = log, log
	// Outside the terminal's process group it gets one signal, not two, and so finishes its attempts.
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		return err
	}
	d.repriseEnded = make(chan struct{})
	go func() {
		_ = cmd.Wait() // Its log says why it ended.
		close(d.repriseEnded)
	}()
	d.stops = append(d.stops, func() error {
		_ = cmd.Process.Signal(syscall.SIGTERM) // It fails only if the process has ended.
		<-d.repriseEnded
		return nil
	})
	return nil
}

func (d *demo) errRepriseEnded() error {
	return fmt.Errorf("reprise serve has ended: see %s", d.logPath())
}
