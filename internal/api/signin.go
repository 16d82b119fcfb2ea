package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"

	"github.com/reprise-mq/reprise/internal/cause"
	"github.com/reprise-mq/reprise/internal/signin"
	"github.com/reprise-mq/reprise/internal/wire"
)

const maxSignInBytes = 16 << 10

// registerSignIn adds what the console calls before it has a token.
func (s *Server) registerSignIn() {
	s.mux.HandleFunc("GET /auth", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, map[string]bool{"oidc": s.current().provider != nil})
	})
	s.mux.Handle("POST /auth/begin", signInStep(s, func(r *http.Request, provider *signin.Provider) (signin.Attempt, error) {
		return provider.Begin(r.Context())
	}))
	s.mux.Handle("POST /auth/finish", signInStep(s, func(r *http.Request, provider *signin.Provider) (map[string]string, error) {
		var returned struct{ Code, Verifier string }
		if err := json.NewDecoder(io.LimitReader(r.Body, maxSignInBytes)).Decode(&returned); err != nil {
			return nil, err
		}
		token, err := provider.Finish(r.Context(), returned.Code, returned.Verifier)
		return map[string]string{"token": token}, err
	}))
}

func signInStep[T any](s *Server, step func(*http.Request, *signin.Provider) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		provider := s.current().provider
		if provider == nil {
			writeError(w, r, problem(http.StatusNotFound, "the configuration has no oidc section"))
			return
		}
		answer, err := step(r, provider)
		if err != nil {
			writeError(w, r, explainSignIn(r.Context(), err))
			return
		}
		writeJSON(w, http.StatusOK, answer)
	}
}

func explainSignIn(ctx context.Context, err error) *wire.Problem {
	if errors.Is(err, signin.ErrUnavailable) {
		// The error names hosts, and the caller is not known.
		slog.WarnContext(ctx, "cannot sign anyone in", "error", err)
		return problem(http.StatusServiceUnavailable, "%v: the service's log says why", signin.ErrUnavailable)
	}
	return problem(http.StatusUnauthorized, "the sign-in is not valid, so sign in again: %v", err)
}

// callerFor is a person as far as one operation goes. Only the grants that have its role count, so that
// a role on some routes never spreads to the routes of another grant.
func callerFor(person signin.Person, role wire.Role) (caller, error) {
	c := caller{name: cause.Shorten(person.Name, maxActorLength)}
	grantsOf := func(role wire.Role) []signin.Grant {
		return slices.DeleteFunc(slices.Clone(person.Grants), func(g signin.Grant) bool { return !(caller{roles: rolesOf(g.Role)}).has(role) })
	}
	grants := grantsOf(role)
	// One answer either shows content or does not, so whoever may read somewhere sees only the routes that they may read.
	if readable := grantsOf(wire.RoleRead); len(readable) > 0 && (role == wire.RoleMonitor || role == anyRole) {
		grants = readable
	}
	if len(grants) == 0 {
		return c, problem(http.StatusForbidden, "%s is in no group that has the %s role", c.name, cmp.Or(role, wire.RoleMonitor))
	}
	for _, grant := range grants {
		c.roles, c.routes = append(c.roles, rolesOf(grant.Role)...), append(c.routes, grant.Routes...)
	}
	if slices.ContainsFunc(grants, func(g signin.Grant) bool { return g.Routes == nil }) {
		c.routes = nil
	}
	c.roles = slices.Compact(slices.Sorted(slices.Values(c.roles)))
	return c, nil
}
