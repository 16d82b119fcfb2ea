// Package service turns a configuration into the routes and the parts of an engine: a bridge, a worker or both.
package service

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"

	"go.temporal.io/sdk/contrib/envconfig"

	"github.com/reprise-mq/reprise/internal/alerts"
	"github.com/reprise-mq/reprise/internal/api"
	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/redrive"
)

// Role is what a process does. Every role also starts workflows for committed messages.
type Role string

// The roles.
const (
	// Bridge reads the sources and serves the API and the console. It needs no Temporal to accept messages.
	Bridge Role = "bridge"
	// Worker runs workflows and attempts.
	Worker Role = "worker"
	// Serve does both.
	Serve Role = "serve"
)

func (r Role) bridges() bool { return r != Worker }
func (r Role) works() bool   { return r != Bridge }

// Options say what to run.
type Options struct {
	// Config is the configuration to start with.
	Config    *config.Config
	Reloading Reloading
	Role      Role
	// Listen is the HTTP address. Only a Worker can do without one.
	Listen  string
	Version string
	Worker  engine.WorkerOptions
	// Started, if set, is called with the HTTP server's URL once the routes are in place.
	Started func(url string)
}

// EngineOptions joins the configuration with DATABASE_URL and Temporal's standard variables.
func EngineOptions(cfg *config.Config) (engine.Options, error) {
	temporal, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return engine.Options{}, fmt.Errorf("read the TEMPORAL_ variables: %w", err)
	}
	return engine.Options{
		DatabaseURL: os.Getenv("DATABASE_URL"),
		Temporal:    temporal,
		TaskQueue:   cfg.TaskQueue,
	}, nil
}

func open(ctx context.Context, cfg *config.Config) (*engine.Engine, error) {
	options, err := EngineOptions(cfg)
	if err != nil {
		return nil, err
	}
	return engine.Open(ctx, options)
}

// Migrate brings the tables and Temporal's search attributes up to date. Only with
// moveNamespace does it accept another Temporal namespace than the database's.
// It returns the names of the attributes that the namespace still lacks.
func Migrate(ctx context.Context, moveNamespace bool) (missing []string, err error) {
	e, err := open(ctx, &config.Config{})
	if err != nil {
		return nil, err
	}
	defer e.Close()
	migrate := e.Migrate
	if moveNamespace {
		migrate = e.MoveNamespace
	}
	if err := migrate(ctx); err != nil {
		return nil, err
	}
	return e.Store.MissingAttributes(ctx)
}

// gcPercent lets the heap grow to four times its live size between collections. The live heap is small
// and a storm allocates fast, so at Go's default the collector would run many times a second.
const gcPercent = 300

// process holds what the parts of one Run share.
type process struct {
	Options
	engine *engine.Engine
	parts  engine.Parts
	// server is nil in a worker that does not listen.
	server *api.Server
	// inForce is the configuration that is running, and the clients and routes that were made from it.
	inForce  atomic.Pointer[config.Config]
	clusters atomic.Pointer[clusterSet]
	routes   map[string]version
	// reloaded tells runUpkeep that the configuration has changed.
	reloaded chan struct{}
}

// Run runs a role until ctx ends, a part fails or an idle worker exits. It then
// lets the work under way finish. Ending ctx is not an error.
func Run(ctx context.Context, options Options) error {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	e, err := open(ctx, options.Config)
	if err != nil {
		return err
	}
	p := &process{Options: options, engine: e, routes: map[string]version{}, reloaded: make(chan struct{}, 1)}
	p.clusters.Store(&clusterSet{})
	defer func() { p.clusters.Load().close(nil) }()
	defer e.Close()

	// The port comes first, so that a process that cannot have it changes no route's settings.
	var url string
	if p.Listen != "" || p.Role.bridges() {
		listener, err := p.listen()
		if err != nil {
			return err
		}
		defer func() { _ = listener.Close() }() // the server has usually closed it
		url = "http://" + listener.Addr().String()
		if p.Config.Certificate != nil {
			url = "https://" + listener.Addr().String()
		}
	}
	if err = e.AwaitDatabase(ctx); err == nil {
		_, err = p.configure(ctx, p.Config)
	}
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	p.parts.Tasks = append(p.parts.Tasks, newReloader(p).run)
	if p.Role.bridges() {
		p.parts.Sources = true
		p.parts.Tasks = append(p.parts.Tasks, p.runUpkeep, e.RunRemovalWatch)
	}
	if p.Role.works() {
		p.Worker.Jobs = true
		p.parts.Worker = &p.Worker
	}

	slog.Info("started", "role", p.Role, "url", url, "routes", len(p.Config.Routes), "task_queue", e.TaskQueue, "version", p.Version)
	if p.Started != nil {
		p.Started(url)
	}
	defer context.AfterFunc(ctx, func() {
		slog.Info("stopping once the work under way is done; a second signal exits at once")
	})()
	return e.Run(ctx, p.parts)
}

// runUpkeep runs the redrive jobs and the alerts, afresh for each configuration. Their state is in Postgres.
func (p *process) runUpkeep(ctx context.Context) error {
	for ctx.Err() == nil {
		cfg := p.inForce.Load()
		var rules []redrive.Rule
		for _, r := range cfg.Routes {
			rules = append(rules, r.AutoRedrive...)
		}
		current, outdate := context.WithCancel(ctx)
		var running sync.WaitGroup
		running.Go(func() { p.engine.Jobs.Run(current, rules) })
		running.Go(func() { alerts.Run(current, p.engine.Store, cfg.Alerts) })
		select {
		case <-ctx.Done():
		case <-p.reloaded:
		}
		outdate()
		running.Wait()
	}
	return nil
}
