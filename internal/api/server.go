// Package api serves Reprise's HTTP API, whose types are in package wire.
package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"golang.org/x/sync/semaphore"

	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

const (
	readyTimeout  = 3 * time.Second
	shutdownGrace = 10 * time.Second
)

// Options configure a Server. Only Engine is required.
type Options struct {
	Engine *engine.Engine
	Settings
	Sources Sources
	Version string
	// Console gets every GET that is not the API's. It is served without a token, so it must hold no data.
	Console http.Handler
	Metrics http.Handler
	// Ready, if set, adds to /readyz's check that Postgres answers.
	Ready func(context.Context) error
	// HealthOnly serves /healthz, /readyz and /metrics and nothing else, so it may listen anywhere without tokens.
	HealthOnly bool
}

// Server is the API as an http.Handler.
type Server struct {
	options  Options
	store    *store.Store
	mux      *http.ServeMux
	huma     huma.API
	settings atomic.Pointer[checkedSettings]
	// inFlight bounds the bytes of the request bodies that are held in memory.
	inFlight *semaphore.Weighted
	scans    *semaphore.Weighted
}

// New checks the options and registers every operation.
func New(options Options) (*Server, error) {
	s := &Server{options: options, store: options.Engine.Store, mux: http.NewServeMux(),
		inFlight: semaphore.NewWeighted(maxBytesInFlight), scans: semaphore.NewWeighted(maxScans)}
	apply, err := s.Prepare(options.Settings)
	if err != nil {
		return nil, err
	}
	apply()
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeOK(w) })
	s.mux.HandleFunc("GET /readyz", s.ready)
	if options.Metrics != nil {
		s.mux.HandleFunc("GET /metrics", s.serveMetrics)
	}
	if options.HealthOnly {
		return s, nil
	}
	s.mux.HandleFunc("/", s.fallback)
	s.huma = humago.New(s.mux, openAPIConfig(options.Version))
	s.registerIdentity()
	s.registerIntake()
	s.registerErrorReports()
	s.registerRoutes()
	s.registerFind()
	s.registerOrder()
	s.registerMessages()
	s.registerRepair()
	s.registerTransfer()
	s.registerJobs()
	s.registerAlerts()
	s.registerDuplicates()
	s.registerTraces()
	s.registerReplay()
	s.registerSignIn()
	return s, nil
}

func openAPIConfig(version string) huma.Config {
	config := huma.DefaultConfig("Reprise", version)
	// The default page loads its scripts from another site, and the default hook adds fields to responses.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	// A misspelt filter must not match everything.
	config.RejectUnknownQueryParameters = true
	format := huma.DefaultJSONFormat
	format.Unmarshal = func(data []byte, v any) error {
		if !utf8.Valid(data) {
			return errNotUTF8
		}
		return json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), v)
	}
	config.Formats = map[string]huma.Format{"application/json": format, "json": format}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{securityScheme: {Type: "http", Scheme: "bearer"}}
	config.Components.Schemas.RegisterTypeAlias(reflect.TypeFor[view.IDs](), reflect.TypeFor[[]idSchema]())
	return config
}

// idSchema describes an element of view.IDs.
type idSchema string

func (idSchema) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeString}, {Type: huma.TypeInteger}}}
}

// Listen opens address, unless that would let other machines in without a token.
func (s *Server) Listen(address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen address %q: %w; write it as HOST:PORT, such as 127.0.0.1:8080", address, err)
	}
	if !resolved.IP.IsLoopback() && !s.current().asksWho() && !s.options.HealthOnly {
		return nil, fmt.Errorf("refusing to listen on %s without tokens, since anyone who can reach it could read and discard messages: "+
			"configure tokens, or listen on 127.0.0.1:%d", address, resolved.Port)
	}
	if s.current().Certificate == nil {
		return net.Listen("tcp", resolved.String())
	}
	latest := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.current().Certificate, nil }
	return tls.Listen("tcp", resolved.String(), &tls.Config{GetCertificate: latest})
}

// Serve answers requests until ctx ends, and then gives those under way time to finish.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn),
	}
	ended := make(chan error, 1)
	go func() { ended <- server.Serve(listener) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := server.Shutdown(grace); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return server.Close()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setBrowserPolicy(w.Header())
	if err := s.checkOrigin(r); err != nil {
		writeError(w, r, err)
		return
	}
	s.mux.ServeHTTP(w, r)
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	err := s.store.Ping(ctx)
	if err == nil && s.options.Ready != nil {
		err = s.options.Ready(ctx)
	}
	if err != nil {
		// The error names hosts and users, and this endpoint takes no token.
		slog.WarnContext(ctx, "not ready", "error", err)
		writeError(w, r, problem(http.StatusServiceUnavailable, "not ready: the service's log says why"))
		return
	}
	writeOK(w)
}

func writeOK(w http.ResponseWriter) {
	_, _ = w.Write([]byte("ok\n")) // The caller has gone.
}

func (s *Server) fallback(w http.ResponseWriter, r *http.Request) {
	if s.options.Console != nil && !isAPI(r) && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		s.options.Console.ServeHTTP(w, r)
		return
	}
	writeError(w, r, problem(http.StatusNotFound, "there is no %s %s: /openapi.json lists the endpoints", r.Method, r.URL.Path))
}

func isAPI(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, prefix+"/") }

// workflowURL is a workflow's page in the Temporal UI, or empty if either is unknown.
func (s *Server) workflowURL(workflowID string) string {
	base := s.current().TemporalUI
	if workflowID == "" || base == "" {
		return ""
	}
	return strings.TrimRight(base, "/") + "/namespaces/" + url.PathEscape(s.options.Engine.Namespace) +
		"/workflows/" + url.PathEscape(workflowID)
}
