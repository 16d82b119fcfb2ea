package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/wire"
)

const (
	maxActorLength = 200
	// anyRole admits every caller whom the service knows.
	anyRole wire.Role = ""
)

// operatorRoles are what an operator is shown to have.
var operatorRoles = []wire.Role{wire.RoleRead, wire.RoleIngest, wire.RoleOperate}

// rolesOf spells out what the role operate includes.
func rolesOf(given ...wire.Role) []wire.Role {
	if slices.Contains(given, wire.RoleOperate) {
		return operatorRoles
	}
	return given
}

// Token admits its bearer. Name is the actor in the audit trail.
type Token struct {
	Name   string
	Secret string
	Roles  []wire.Role
	// Routes, unless nil, are the only routes that exist for the bearer.
	Routes route.Patterns
}

// key is a Token ready for use. Digests have one length, so comparing them takes constant time.
type key struct {
	digest [sha256.Size]byte
	caller caller
}

type caller struct {
	name   string
	roles  []wire.Role
	routes route.Patterns
}

func (c caller) has(role wire.Role) bool {
	return role == anyRole || slices.Contains(c.roles, role) || role == wire.RoleMonitor && c.has(wire.RoleRead)
}

type callerKey struct{}

func newKeys(tokens []Token) ([]key, error) {
	isUnknown := func(r wire.Role) bool { return r != wire.RoleMonitor && !slices.Contains(operatorRoles, r) }
	var keys []key
	for _, token := range tokens {
		// A secret read from a file often ends in a newline, which a header cannot.
		secret := strings.TrimSpace(token.Secret)
		k := key{sha256.Sum256([]byte(secret)), caller{token.Name, rolesOf(token.Roles...), token.Routes}}
		switch {
		case token.Name == "":
			return nil, errors.New("a token has no name: the audit trail needs one")
		case len(secret) < wire.MinSecretLength:
			return nil, fmt.Errorf("token %q: its secret needs at least %d characters; `openssl rand -hex 32` makes one", token.Name, wire.MinSecretLength)
		case len(token.Roles) == 0 || slices.ContainsFunc(token.Roles, isUnknown):
			return nil, fmt.Errorf("token %q: its role must be monitor, read, ingest or operate", token.Name)
		case slices.ContainsFunc(keys, func(other key) bool { return other.digest == k.digest }):
			return nil, fmt.Errorf("token %q has the same secret as another: give each its own", token.Name)
		}
		keys = append(keys, k)
	}
	return keys, nil
}

func (s *Server) authorize(r *http.Request, role wire.Role) (caller, error) {
	settings := s.current()
	if !settings.asksWho() {
		if sign := proxySign(r); sign != "" {
			return caller{}, problem(http.StatusForbidden, "a request that a proxy has forwarded needs a token, "+
				"and this one has %s: configure tokens, or call the service directly", sign)
		}
		name, err := url.PathUnescape(r.Header.Get(wire.ActorHeader))
		if err != nil {
			return caller{}, problem(http.StatusBadRequest, "the %s header must be percent-encoded", wire.ActorHeader)
		}
		return caller{name: cause.Shorten(cmp.Or(name, "anonymous"), maxActorLength), roles: operatorRoles}, nil
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return caller{}, problem(http.StatusUnauthorized, `this service needs a token: send the header "Authorization: Bearer SECRET"`)
	}
	var found caller
	digest := sha256.Sum256([]byte(strings.TrimSpace(secret)))
	for _, k := range settings.keys {
		if subtle.ConstantTimeCompare(k.digest[:], digest[:]) == 1 {
			found = k.caller
		}
	}
	switch {
	case found.name == "" && settings.provider != nil && strings.Count(secret, ".") == 2:
		person, err := settings.provider.Identify(r.Context(), strings.TrimSpace(secret))
		if err != nil {
			return caller{}, explainSignIn(r.Context(), err)
		}
		return callerFor(person, role)
	case found.name == "":
		return caller{}, problem(http.StatusUnauthorized, "the token is not one of this service's")
	case !found.has(role):
		return caller{}, problem(http.StatusForbidden, "this needs the %s role, which the token %q does not have", role, found.name)
	}
	return found, nil
}

// serveMetrics needs no token, unless the installation is shared by teams: the series name every route.
func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	if s.current().hasTeams() {
		scraper, err := s.authorize(r, wire.RoleMonitor)
		if err == nil && scraper.routes != nil {
			err = problem(http.StatusForbidden, "the metrics are of all routes, and the token %q is limited to some", scraper.name)
		}
		if err != nil {
			writeError(w, r, err)
			return
		}
	}
	s.options.Metrics.ServeHTTP(w, r)
}

// proxyHeaders start the names of the headers that proxies and tunnels add, in canonical form.
var proxyHeaders = []string{"Forwarded", "X-Forwarded", "X-Original-", "Via", "X-Real-Ip", "X-Client-Ip",
	"True-Client-Ip", "Cf-Connecting-Ip", "X-Envoy-", "Tailscale-"}

// proxySign returns what shows that a request came through a proxy, if anything does. A proxy on this
// machine connects from loopback on behalf of callers from anywhere.
func proxySign(r *http.Request) string {
	for name := range r.Header {
		if slices.ContainsFunc(proxyHeaders, func(start string) bool { return strings.HasPrefix(name, start) }) {
			return "the header " + name
		}
	}
	// A bare proxy_pass in nginx adds no header, but speaks a version that clients have long given up.
	if !r.ProtoAtLeast(1, 1) {
		return "the version " + r.Proto
	}
	return ""
}

func callerOf(ctx context.Context) caller { return ctx.Value(callerKey{}).(caller) }

// change is the caller of an operation, with their reason, for the audit trail.
func change(ctx context.Context, reason string) store.Change {
	return store.Change{Actor: callerOf(ctx).name, Reason: strings.TrimSpace(reason)}
}

// reasonOf reads an operation's optional body.
func reasonOf(why *wire.Why) string {
	if why == nil {
		return ""
	}
	return why.Reason
}

func (s *Server) registerIdentity() {
	register(s, anyRole, huma.Operation{OperationID: "whoami", Method: http.MethodGet, Path: "/whoami", Summary: "Show the caller's name and roles"},
		func(ctx context.Context, _ *struct{}) (*reply[wire.Identity], error) {
			c := callerOf(ctx)
			return respond(wire.Identity{Actor: c.name, Roles: c.roles, Routes: c.routes,
				Tokens: s.current().asksWho(), Version: s.options.Version}, nil)
		})
}

var crossOrigin http.CrossOriginProtection

// checkOrigin keeps other web sites from using the service through a visitor's browser.
func (s *Server) checkOrigin(r *http.Request) error {
	if s.options.HealthOnly {
		return nil
	}
	// A site can point its own name at 127.0.0.1, and is then the same origin as itself.
	if !s.current().asksWho() && !isLoopbackName((&url.URL{Host: r.Host}).Hostname()) {
		return problem(http.StatusForbidden, "without tokens this service answers only to localhost and 127.0.0.1, not to %q: use one of those, or configure tokens", r.Host)
	}
	// Another site could not read the answer to a GET, but could time it or start a long search.
	site := r.Header.Get("Sec-Fetch-Site")
	if crossOrigin.Check(r) != nil || isAPI(r) && (site == "cross-site" || site == "same-site") {
		return problem(http.StatusForbidden, "requests from other web sites are refused")
	}
	return nil
}

func isLoopbackName(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

func setBrowserPolicy(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
}
