// Package doctor checks that what Reprise depends on is in order, and says how to
// fix what is not. It only reads: it delivers nothing and creates nothing.
package doctor

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/engine"
)

const (
	// checkTimeout is how long a silent server holds up one check.
	checkTimeout = 10 * time.Second
	routesAtOnce = 16
)

// Status is a check's verdict.
type Status string

// The verdicts. A warning may be fine, as when nothing has started yet.
const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
)

// Finding is the result of one check.
type Finding struct {
	// Check is a fixed name, such as postgres.schema.
	Check  string `json:"check"`
	Route  string `json:"route,omitempty"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Fix is set unless the status is OK.
	Fix string `json:"fix,omitempty"`
}

// check is the name of a Finding that is still to be made.
type check string

func (c check) ok(format string, args ...any) Finding {
	return Finding{Check: string(c), Status: OK, Detail: fmt.Sprintf(format, args...)}
}

func (c check) warn(detail, fix string) Finding {
	return Finding{Check: string(c), Status: Warning, Detail: detail, Fix: fix}
}

func (c check) fail(detail, fix string) Finding {
	return Finding{Check: string(c), Status: Failed, Detail: detail, Fix: fix}
}

// Options are what the service would run with, or why they could not be read.
type Options struct {
	// Config is never nil. After ConfigError it is what the environment alone gives.
	Config      *config.Config
	ConfigError error
	Engine      engine.Options
	EngineError error
}

// Run makes every check that the failures before it leave possible.
func Run(ctx context.Context, options Options) []Finding {
	var (
		servers, broker, targets []Finding
		running                  sync.WaitGroup
	)
	running.Go(func() {
		findings, found := checkPostgres(ctx, options.Engine.DatabaseURL)
		running.Go(func() { broker = checkRocketMQ(ctx, options.Config, found.routes) })
		servers = append(findings, checkTemporal(ctx, options, found)...)
	})
	running.Go(func() { targets = eachRoute(ctx, options.Config.Routes, checkHTTPTarget) })
	running.Wait()
	return slices.Concat([]Finding{checkConfig(options)}, servers, broker, targets)
}

func checkConfig(options Options) Finding {
	const c = check("config")
	switch {
	case options.ConfigError != nil:
		return c.fail(options.ConfigError.Error(), "correct the configuration; until then its routes are not checked")
	case len(options.Config.Routes) == 0:
		return c.warn("no routes are configured", "name the configuration with --config or REPRISE_CONFIG")
	}
	return c.ok("valid; routes: %d", len(options.Config.Routes))
}

// eachRoute keeps the routes' order, and names the route in each finding.
func eachRoute(ctx context.Context, routes []config.Route, do func(context.Context, config.Route) []Finding) []Finding {
	found := make([][]Finding, len(routes))
	var running errgroup.Group
	running.SetLimit(routesAtOnce)
	for i, r := range routes {
		running.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, checkTimeout)
			defer cancel()
			found[i] = do(ctx, r)
			for n := range found[i] {
				found[i][n].Route = r.Spec.Name
			}
			return nil
		})
	}
	_ = running.Wait() // None returns an error.
	return slices.Concat(found...)
}

// checkHTTPTarget only connects, since any request could be taken for a delivery.
func checkHTTPTarget(ctx context.Context, r config.Route) []Finding {
	const c = check("target.http")
	if r.HTTP == nil {
		return nil
	}
	target, _ := url.Parse(r.HTTP.URL) // The configuration has checked it.
	address := target.Host
	if target.Port() == "" {
		address = net.JoinHostPort(target.Hostname(), target.Scheme)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return []Finding{c.warn(err.Error(), "start the target or correct its url, unless only the workers' network reaches it")}
	}
	_ = conn.Close() // Nothing was sent.
	return []Finding{c.ok("%s takes connections", target.Host)}
}
