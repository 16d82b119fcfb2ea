package api

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/wire"
)

const (
	prefix         = "/v1"
	securityScheme = "token"

	maxBytesInFlight = wire.MaxRequestBytes + wire.MaxRequestBytes/2
	// maxOperationBytes fits an edit of the largest body in JSON's most wasteful escapes.
	maxOperationBytes = 32 << 20
	// smallRequest is a size up to which a body need not wait for room.
	smallRequest = 16 << 10
	// roomTimeout is how long a request waits for room, and readTimeout how long its body may then take.
	roomTimeout = 30 * time.Second
	readTimeout = 2 * time.Minute
	// maxScans leaves half of the store's connections for health checks, chores and quick requests.
	maxScans = 4
)

// reply is the output of an operation that returns JSON.
type reply[T any] struct{ Body T }

// respond makes an operation's results from a value and an error.
func respond[T any](body T, err error) (*reply[T], error) {
	return &reply[T]{body}, err
}

// register adds an operation that callers with role may use. op.Path leaves out /v1.
// The handler's errors go through explain.
func register[I, O any](s *Server, role wire.Role, op huma.Operation, handler func(context.Context, *I) (*O, error)) {
	s.describe(role, &op)
	op.MaxBodyBytes, op.BodyReadTimeout = maxOperationBytes, readTimeout
	op.Middlewares = huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		s.guard(role, ctx.Operation(), func(w http.ResponseWriter, r *http.Request) error {
			release, err := s.reserve(w, r, maxOperationBytes)
			if err != nil {
				return err
			}
			defer release()
			if isScan(r.URL.Query()) {
				if err := s.scans.Acquire(r.Context(), 1); err != nil {
					return err
				}
				defer s.scans.Release(1)
			}
			// curl -d calls everything a form.
			r.Header.Set("Content-Type", "application/json")
			next(humago.NewContext(ctx.Operation(), r, w))
			return nil
		})(w, r)
	}}
	huma.Register(s.huma, op, func(ctx context.Context, input *I) (*O, error) {
		output, err := handler(ctx, input)
		if err != nil {
			return nil, explain(ctx, err)
		}
		if role == wire.RoleMonitor && !callerOf(ctx).has(wire.RoleRead) {
			withholdContent(reflect.ValueOf(output))
		}
		return output, nil
	})
}

// registerRaw is register for a handler that reads the request itself, which op
// must describe. The handler may return an error only before it has written anything.
func (s *Server) registerRaw(role wire.Role, op huma.Operation, handler func(http.ResponseWriter, *http.Request) error) {
	s.describe(role, &op)
	s.huma.OpenAPI().AddOperation(&op)
	s.mux.Handle(op.Method+" "+op.Path, s.guard(role, &op, handler))
}

func (s *Server) describe(role wire.Role, op *huma.Operation) {
	op.Path = prefix + op.Path
	op.Security = []map[string][]string{{securityScheme: {}}}
	if role != anyRole {
		op.Security[0][securityScheme] = []string{string(role)}
	}
}

// guard runs handler for a caller who has role and has sent a sound query string. Every operation
// passes here, and so gets a context in which the store knows only the caller's routes.
func (s *Server) guard(role wire.Role, op *huma.Operation, handler func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		caller, err := s.authorize(r, role)
		if err == nil {
			err = checkQuery(r.URL.RawQuery, op)
		}
		if err == nil {
			err = checkReach(r, caller)
		}
		if err == nil {
			ctx := store.WithScope(context.WithValue(r.Context(), callerKey{}, caller), caller.routes)
			err = handler(w, r.WithContext(ctx))
		}
		if err != nil {
			writeError(w, r, err)
		}
	}
}

// checkReach refuses a path on a route that is not the caller's, and a search of content that they may not see.
func checkReach(r *http.Request, c caller) error {
	if name := r.PathValue("route"); name != "" && !c.routes.Match(name) {
		return problem(http.StatusNotFound, "there is no route %q among those of %q", name, c.name)
	}
	if isScan(r.URL.Query()) && !c.has(wire.RoleRead) {
		return problem(http.StatusForbidden, "searching bodies, properties and errors needs the read role, which %q does not have", c.name)
	}
	return nil
}

// isScan reports whether a query searches the messages' content, and so may read all of them.
func isScan(query url.Values) bool {
	return slices.ContainsFunc([]string{"body", "error", "property"}, query.Has)
}

// checkQuery refuses what would otherwise be dropped without a word, and so widen a filter.
func checkQuery(raw string, op *huma.Operation) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return problem(http.StatusBadRequest, "the query string cannot be read: %v; percent-encode its values", err)
	}
	for _, param := range op.Parameters {
		values := query[param.Name]
		if param.In == "query" && len(values) > 1 && (param.Schema.Type != huma.TypeArray || slices.Contains(values, "")) {
			return problem(http.StatusBadRequest, "the query has %q more than once: give it one value", param.Name)
		}
	}
	return nil
}

// reserve limits the request's body, and waits until there is room for it in memory.
func (s *Server) reserve(w http.ResponseWriter, r *http.Request, limit int64) (release func(), err error) {
	size := r.ContentLength
	if size > limit {
		return nil, &http.MaxBytesError{Limit: limit}
	}
	if size == 0 {
		return func() {}, nil
	}
	// net/http lifts the deadline when the body ends. A writer that has none has no slow peer either.
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(roomTimeout + readTimeout))
	if size < 0 {
		peeked := bufio.NewReaderSize(r.Body, smallRequest)
		r.Body, size = io.NopCloser(peeked), limit
		if start, err := peeked.Peek(smallRequest); errors.Is(err, io.EOF) {
			size = int64(len(start))
		}
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit)
	if size <= smallRequest {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(r.Context(), roomTimeout)
	defer cancel()
	if s.inFlight.Acquire(ctx, size) != nil {
		return nil, problem(http.StatusServiceUnavailable, "too many large requests are under way: send this one again")
	}
	return func() { s.inFlight.Release(size) }, nil
}
