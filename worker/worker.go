// Package worker hosts Go handlers in your own program.
//
// A [Worker] registers its routes in Reprise's database, reads their sources, and
// runs their retries on Temporal task queues of their own. Any number of replicas
// may run. Their messages appear in the console, the CLI and the API of a Reprise
// service that uses the same database and Temporal namespace. Old dedupe keys and history
// expire as that service's configuration says or, if there has never been one, by the defaults.
package worker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/rocketmq"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/tlsfiles"
)

// txConcurrency is lower than the usual default because each call holds a connection.
const txConcurrency = 10

// Config says where the servers are. Each field left empty comes from the environment.
type Config struct {
	// DatabaseURL is $DATABASE_URL.
	DatabaseURL string
	// Temporal comes from $TEMPORAL_ADDRESS and Temporal's other standard variables.
	Temporal *client.Options
	// TaskQueue is $REPRISE_TASK_QUEUE, or "reprise". A route's own queue is this, a slash and its name.
	TaskQueue string
	// NameServers is $ROCKETMQ_NAMESRV: host:port, or several joined by semicolons.
	// It is needed only by routes with a source, and by producers.
	NameServers string
	// AccessKey and SecretKey are $ROCKETMQ_ACCESS_KEY and $ROCKETMQ_SECRET_KEY, for a cluster with ACL.
	AccessKey, SecretKey string
	// SecurityToken is $ROCKETMQ_SECURITY_TOKEN, for temporary credentials.
	SecurityToken string
	// RocketMQTLS comes from $ROCKETMQ_TLS, $ROCKETMQ_TLS_CA, _CERT, _KEY and _SERVER_NAME. Without any, there is no TLS.
	RocketMQTLS *tls.Config

	// Deployment and BuildID join a Temporal Worker Deployment, and have no variables. Give both or neither.
	// A deployment has one current build, so each program needs a name of its own, apart from the service's.
	// Retries wait until a running build is made current, and move to each new one as they wake.
	Deployment, BuildID string

	// ExitWhenIdle is for a program that is started on demand. Run then reads no sources, and returns after this
	// long without work. If its context has a deadline, it begins no attempt that might not be recorded by then.
	ExitWhenIdle time.Duration
}

type holder = engine.Holder

// Worker runs routes in this process. Add them, before or after calling Run.
type Worker struct {
	holder
	options engine.WorkerOptions
	// connections is the size of all handler pools together.
	connections atomic.Int64
}

// Open reads the settings. It makes no connection yet.
func Open(ctx context.Context, config Config) (*Worker, error) {
	if (config.Deployment == "") != (config.BuildID == "") {
		return nil, errors.New("give both Deployment and BuildID to join a Worker Deployment, or neither")
	}
	cluster := rocketmq.Cluster{
		AccessKey:     cmp.Or(config.AccessKey, os.Getenv("ROCKETMQ_ACCESS_KEY")),
		SecretKey:     cmp.Or(config.SecretKey, os.Getenv("ROCKETMQ_SECRET_KEY")),
		SecurityToken: cmp.Or(config.SecurityToken, os.Getenv("ROCKETMQ_SECURITY_TOKEN")),
		TLS:           config.RocketMQTLS,
	}
	if cluster.TLS == nil {
		var err error
		if cluster.TLS, err = tlsfiles.ForRocketMQ(os.Getenv); err != nil {
			return nil, fmt.Errorf("read the ROCKETMQ_TLS variables: %w", err)
		}
	}
	if list := cmp.Or(config.NameServers, os.Getenv("ROCKETMQ_NAMESRV")); list != "" {
		var err error
		if cluster.NameServers, err = rocketmq.ParseNameServers(list); err != nil {
			return nil, err
		}
	}
	if config.Temporal == nil {
		options, err := envconfig.LoadDefaultClientOptions()
		if err != nil {
			return nil, fmt.Errorf("read the Temporal settings: %w", err)
		}
		config.Temporal = &options
	}
	e, err := engine.Open(ctx, engine.Options{
		DatabaseURL: cmp.Or(config.DatabaseURL, os.Getenv("DATABASE_URL")),
		Temporal:    *config.Temporal,
		TaskQueue:   cmp.Or(config.TaskQueue, os.Getenv("REPRISE_TASK_QUEUE")),
		Cluster:     cluster,
	})
	if err != nil {
		return nil, err
	}
	options := engine.WorkerOptions{Deployment: config.Deployment, BuildID: config.BuildID, ExitWhenIdle: config.ExitWhenIdle}
	return &Worker{holder: engine.Hold(e), options: options}, nil
}

// Migrate creates or updates Reprise's tables and search attributes, as `reprise migrate` does.
func (w *Worker) Migrate(ctx context.Context) error { return engine.Of(w).Migrate(ctx) }

// Handle adds a route that delivers to handle. It waits for Postgres if need be.
func (w *Worker) Handle(ctx context.Context, r Route, handle reprise.Handler) error {
	e := engine.Of(w)
	from, err := r.source(e)
	if err != nil {
		return err
	}
	_, err = e.AddRoute(ctx, engine.Setup{Spec: w.spec(r, "Go handler"), Source: from, Target: target.Handler(handle)})
	return err
}

// HandleTx is Handle for a handler that writes to Reprise's database in a transaction, exactly once.
//
// The route gets its own pool of Concurrency connections, by default 10, opened as
// they are needed. It is refused if that would take this Worker's pools past half
// of the server's max_connections.
func (w *Worker) HandleTx(ctx context.Context, r Route, handle reprise.TxHandler) error {
	e := engine.Of(w)
	from, err := r.source(e)
	if err != nil {
		return err
	}
	r.Concurrency = cmp.Or(r.Concurrency, txConcurrency)
	spec := w.spec(r, "Go handler with a transaction")
	pool, release, err := w.openPool(ctx, spec)
	if err != nil {
		return fmt.Errorf("route %s: %w", spec.Name, err)
	}
	_, err = e.AddRoute(ctx, engine.Setup{Spec: spec, Source: from, Target: target.TxHandler(pool, handle), Release: release})
	if err != nil {
		release()
	}
	return err
}

func (w *Worker) onDemand() bool { return w.options.ExitWhenIdle > 0 }

func (w *Worker) spec(r Route, target string) route.Spec {
	spec := r.spec(target)
	spec.OnDemand = w.onDemand()
	return spec
}

// openPool gives a route one connection for each handler that it may run at once.
func (w *Worker) openPool(ctx context.Context, spec route.Spec) (pool *pgxpool.Pool, release func(), err error) {
	e, size := engine.Of(w), int64(spec.Concurrency)
	if err := spec.Validate(); err != nil {
		return nil, nil, err
	}
	if err := e.AwaitDatabase(ctx); err != nil {
		return nil, nil, err
	}
	allowed, err := e.Store.MaxConnections(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("read max_connections: %w", err)
	}
	if pool, err = e.Store.HandlerPool(ctx, spec.Concurrency); err != nil {
		return nil, nil, err
	}
	release = func() {
		w.connections.Add(-size)
		// Closing waits for every connection, and a handler that was given up on may never return its own.
		go pool.Close()
	}
	if needed := w.connections.Add(size); needed > int64(allowed/2) {
		release()
		return nil, nil, fmt.Errorf("this program's transactional handlers could hold %d connections, over half of the %d "+
			"that Postgres allows: lower their Concurrency, or raise max_connections", needed, allowed)
	}
	return pool, release, nil
}

// Run works until ctx ends, and then returns nil once the calls under way have
// finished and are recorded. It waits out outages of Postgres, Temporal and RocketMQ,
// and returns an error only for a setting that a server refuses. Call it once.
func (w *Worker) Run(ctx context.Context) error {
	return engine.Of(w).Run(ctx, engine.Parts{Sources: !w.onDemand(), Worker: &w.options})
}

// Close releases the connections. If Run was called, it must have returned.
func (w *Worker) Close() { engine.Of(w).Close() }
