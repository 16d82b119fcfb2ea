package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/periodic"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	// fileInterval is the time between looks at the file. A change counts once two looks
	// in a row agree, so that a file is not taken while it is being written.
	fileInterval = time.Second
	// presenceInterval is how often a process says which configuration it runs.
	presenceInterval = engine.GoneAfter / 4
	presenceTimeout  = 2 * time.Second
)

// Reloading says where new configurations come from.
type Reloading struct {
	// File is watched for changes, and Load reads it.
	File string
	Load func() (*config.Config, error)
	// Asked has the file loaded even if it has not changed, as after a certificate has.
	Asked <-chan os.Signal
}

// reloader keeps a process on the latest configuration that can work, and tells the other processes which that is.
type reloader struct {
	*process
	id      uuid.UUID
	replica atomic.Pointer[view.Replica]
	refused prometheus.Gauge
}

func newReloader(p *process) *reloader {
	r := &reloader{process: p, id: uuid.New(), refused: promauto.With(p.engine.Metrics.Registry).NewGauge(prometheus.GaugeOpts{
		Name: "reprise_config_refused", Help: "Whether this process has refused the latest configuration, and runs an older one."})}
	host, _ := os.Hostname() // The process ID alone will do.
	r.replica.Store(&view.Replica{Name: fmt.Sprintf("%s/%d", host, os.Getpid()), Role: string(p.Role), Version: p.Version,
		TaskQueue: p.Config.TaskQueue, Config: p.Config.Digest, LoadedAt: time.Now()})
	return r
}

func (r *reloader) run(ctx context.Context) error {
	var (
		changed    = make(chan struct{}, 1)
		announcing sync.WaitGroup
	)
	announcing.Go(func() { r.announce(ctx, changed) })
	defer announcing.Wait()

	// A pipe gave its content once, and reading it again could wait for ever.
	if file, err := os.Stat(r.Reloading.File); err == nil && !file.Mode().IsRegular() {
		<-ctx.Done()
		return nil
	}
	tried, seen := r.Config.Digest, r.Config.Digest
	for tick := time.Tick(fileInterval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-r.Reloading.Asked:
			seen = config.FileDigest(r.Reloading.File)
		case <-tick:
			before := seen
			if seen = config.FileDigest(r.Reloading.File); seen != before || seen == tried {
				continue
			}
		}
		tried = seen
		cfg, err := r.Reloading.Load()
		if err == nil {
			err = r.reload(ctx, cfg)
		}
		if cfg != nil && store.Unavailable(err) {
			tried = ""
		}
		if ctx.Err() == nil {
			r.conclude(err)
			notify(changed)
		}
	}
}

func (r *reloader) reload(ctx context.Context, cfg *config.Config) (err error) {
	old := r.inForce.Load()
	switch {
	case cfg.TaskQueue != old.TaskQueue:
		return errors.New("changing task_queue takes a restart")
	case len(cfg.Routes) == 0 && len(old.Routes) > 0:
		return errors.New("it has no routes, like a file that was emptied by mistake: restart the process if that is meant")
	}
	applyToServer := func() {}
	if r.server != nil {
		if applyToServer, err = r.server.Prepare(serverSettings(cfg)); err != nil {
			return err
		}
	}
	done, err := r.configure(ctx, cfg)
	if err != nil {
		return err
	}
	applyToServer()
	notify(r.reloaded)
	if cfg.Digest != old.Digest || len(done) > 0 {
		r.audit(ctx, cfg, old, done)
	}
	return nil
}

// audit writes a row for the reload, and one for each route that it touched, which that route's team can read.
func (r *reloader) audit(ctx context.Context, cfg, old *config.Config, done map[string]string) {
	by := store.Change{Actor: "reprise " + r.replica.Load().Name}
	detail := fmt.Sprintf("from %s to %s", old.Digest, cfg.Digest)
	if !reflect.DeepEqual(cfg.Tokens, old.Tokens) || !reflect.DeepEqual(cfg.OIDC, old.OIDC) {
		detail += ", with a change to who may call"
	}
	slog.Info("reloaded the configuration", "config", cfg.Digest, "routes", done)
	err := r.engine.Store.RecordAction(ctx, by, "reload", "", detail)
	for _, name := range slices.Sorted(maps.Keys(done)) {
		err = errors.Join(err, r.engine.Store.RecordAction(ctx, by, "reload", name, "the route was "+done[name]))
	}
	if err != nil {
		slog.Warn("cannot record the reload", "error", err)
	}
}

// conclude shows how a reload went.
func (r *reloader) conclude(failure error) {
	replica := *r.replica.Load()
	if failure == nil {
		replica.Config, replica.LoadedAt, replica.Error = r.inForce.Load().Digest, time.Now(), ""
		r.refused.Set(0)
	} else {
		replica.Error = failure.Error()
		r.refused.Set(1)
		slog.Error("refused the new configuration, and kept the old one", "error", failure)
	}
	r.replica.Store(&replica)
}

// announce keeps the process in the list of replicas until ctx ends.
func (r *reloader) announce(ctx context.Context, changed <-chan struct{}) {
	periodic.Run(ctx, presenceInterval, changed, "say which configuration this process runs", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, presenceInterval)
		defer cancel()
		return r.engine.Store.ConfirmReplica(ctx, r.id, *r.replica.Load(), engine.GoneAfter)
	})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), presenceTimeout)
	defer cancel()
	_ = r.engine.Store.ForgetReplica(ctx, r.id) // The others will, once it has been silent for long enough.
}

// notify does not wait, since one notice that is pending stands for any number.
func notify(listener chan<- struct{}) {
	select {
	case listener <- struct{}{}:
	default:
	}
}
