package service

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/reprise-mq/reprise/internal/api"
	"github.com/reprise-mq/reprise/internal/api/console"
	"github.com/reprise-mq/reprise/internal/config"
	"github.com/reprise-mq/reprise/internal/metrics"
	"github.com/reprise-mq/reprise/internal/wire"
)

// listen opens the port and adds the task that serves it.
func (p *process) listen() (net.Listener, error) {
	if p.Listen == "" {
		return nil, errors.New("the listen address is empty: give one such as 127.0.0.1:8080")
	}
	registry := p.engine.Metrics.Registry
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if p.Role.bridges() {
		queue := metrics.TaskQueue{Temporal: p.engine.Temporal, Namespace: p.engine.Namespace, Name: p.engine.TaskQueue}
		registry.MustRegister(metrics.NewGauges(p.engine.Store, queue))
	}
	options := api.Options{
		Engine:     p.engine,
		Sources:    p,
		Console:    console.Handler(),
		Settings:   serverSettings(p.Config),
		Version:    p.Version,
		Metrics:    promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		HealthOnly: !p.Role.bridges(),
	}
	server, err := api.New(options)
	if err != nil {
		return nil, err
	}
	listener, err := server.Listen(p.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%w: stop what runs there, or choose another port with --listen", err)
	}
	if err != nil {
		return nil, err
	}
	p.server = server
	p.parts.Tasks = append(p.parts.Tasks, func(ctx context.Context) error { return server.Serve(ctx, listener) })
	return listener, nil
}

func serverSettings(cfg *config.Config) api.Settings {
	settings := api.Settings{TemporalUI: cfg.TemporalUI, Alerts: cfg.Alerts, Certificate: cfg.Certificate, OIDC: cfg.OIDC}
	for _, token := range cfg.Tokens {
		settings.Tokens = append(settings.Tokens,
			api.Token{Name: token.Name, Secret: token.Secret, Roles: []wire.Role{wire.Role(token.Role)}, Routes: token.Routes})
	}
	return settings
}
