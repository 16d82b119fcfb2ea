package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/procfs"

	"github.com/reprise-mq/reprise/bench/internal/corpus"
	"github.com/reprise-mq/reprise/bench/internal/peer"
	"github.com/reprise-mq/reprise/bench/internal/report"
	"github.com/reprise-mq/reprise/bench/internal/usage"
	"github.com/reprise-mq/reprise/internal/localstack"
	"github.com/reprise-mq/reprise/test/e2e"
)

// Settings apply to a whole run.
type Settings struct {
	// StackDir is the data directory of a running stack. If it is empty, the Lab starts its own.
	StackDir string
	Scale    float64
	Seed     uint64
	// Tuning is JSON that is laid over each peer's best peer.Tuning.
	Tuning  string
	Timeout time.Duration
}

// Lab is the servers that a run's cases share.
type Lab struct {
	Settings
	dir     string
	stack   *localstack.Stack
	env     localstack.Env
	servers usage.Processes
	run     report.Run
	// topics are filled once, and read by a new group in each trial.
	topics map[topicContent]string
}

type topicContent struct {
	corpus.Corpus
	keyed bool
}

// Open starts or finds the servers that the selected cases need.
func Open(ctx context.Context, settings Settings, selected []Case) (*Lab, error) {
	l := &Lab{Settings: settings, topics: map[topicContent]string{}}
	_, err := l.tuning(peer.Job{})
	if err != nil {
		return nil, err
	}
	if l.dir, err = os.MkdirTemp("", "reprise-bench-"); err != nil {
		return nil, err
	}
	if err := l.connect(ctx, selected); err != nil {
		return nil, errors.Join(err, l.Close(false))
	}
	return l, nil
}

func (l *Lab) connect(ctx context.Context, selected []Case) (err error) {
	broker := slices.ContainsFunc(selected, func(c Case) bool { return c.broker })
	if l.StackDir == "" {
		l.StackDir = filepath.Join(l.dir, "stack")
		flags := []string{"--no-ui", "--no-broker"}
		if broker {
			flags = []string{"--no-ui", "--delay-levels", strings.TrimSpace(strings.Repeat(peer.Step.String()+" ", 18))}
		}
		for _, c := range selected {
			if flag, needed := stackFlags[c.Name]; needed {
				flags = append(flags, flag)
			}
		}
		slog.Info("starting the servers")
		if l.stack, err = localstack.Start(ctx, localstack.Config{DataDir: l.StackDir, Flags: flags}); err != nil {
			return err
		}
	}
	if l.env, err = localstack.ReadEnv(l.StackDir); err != nil {
		return err
	}
	if broker && l.env.NameServer == "" {
		return fmt.Errorf("the stack in %s has no broker, and some of these cases need one", l.StackDir)
	}
	if l.servers, err = usage.Servers(l.StackDir); err != nil {
		return err
	}
	return l.describe(ctx)
}

// describe fills in l.run, and refuses a Postgres that does not sync its commits.
func (l *Lab) describe(ctx context.Context) error {
	db, err := pgx.Connect(ctx, l.env.DatabaseURL)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close(ctx) }()
	var postgres string
	var durable bool
	err = db.QueryRow(ctx, `select split_part(current_setting('server_version'), ' ', 1),
		current_setting('fsync') = 'on' and current_setting('synchronous_commit') = 'on'`).Scan(&postgres, &durable)
	if err != nil {
		return err
	}
	if !durable {
		return errors.New("turn fsync and synchronous_commit on in Postgres: figures without them mean nothing")
	}
	version, err := e2e.Runner{Dir: l.dir}.Run(ctx, "--version")
	if err != nil {
		return err
	}
	fs, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	cpus, err := fs.CPUInfo()
	if err != nil {
		return err
	}
	memory, err := fs.Meminfo()
	if err != nil {
		return err
	}
	l.run = report.Run{
		Started: time.Now().UTC(), Seed: l.Seed, Scale: l.Scale,
		Version:  strings.TrimSpace(strings.TrimPrefix(version.Stdout, "reprise version")),
		Machine:  fmt.Sprintf("%d cores of %s, %d GiB of memory", runtime.NumCPU(), cpus[0].ModelName, *memory.MemTotalBytes>>30),
		Software: fmt.Sprintf("%s/%s, %s, Postgres %s", runtime.GOOS, runtime.GOARCH, runtime.Version(), postgres),
	}
	return nil
}

func (l *Lab) tuning(job peer.Job) (peer.Tuning, error) {
	tuning := peer.Best(job)
	decoder := json.NewDecoder(strings.NewReader(l.Tuning))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&tuning); err != nil {
		return tuning, fmt.Errorf("--tune: %w", err)
	}
	return tuning, nil
}

// Close stops the Lab's own servers and removes its files, but for the logs if those are to be kept.
func (l *Lab) Close(keepLogs bool) (err error) {
	if l.stack != nil {
		err = l.stack.Close()
		if keepLogs {
			err = errors.Join(err, os.Rename(filepath.Join(l.StackDir, "logs"), filepath.Join(l.dir, "servers")))
		}
		err = errors.Join(err, os.RemoveAll(l.StackDir))
	}
	if keepLogs {
		slog.Info("kept the logs", "in", l.dir)
		return err
	}
	return errors.Join(err, os.RemoveAll(l.dir))
}
