package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

// FilterQuery is a filter in a query string, for an operation's input to embed.
// huma takes any field called Body for the request's body, so a second one makes
// that name ambiguous, which hides both, and BodyText stands in.
type FilterQuery struct {
	view.Filter
	SecondBody
	BodyText string `query:"body" maxLength:"4096" doc:"Text in the body, in any case."`
}

// SecondBody is explained at FilterQuery.
type SecondBody struct{ Body struct{} }

func (q FilterQuery) whole() view.Filter {
	q.Filter.Body = q.BodyText
	return q.Filter
}

// filter checks a filter for what its schema cannot express.
func (s *Server) filter(ctx context.Context, f view.Filter) (store.Filter, error) {
	switch {
	case f.IDs != nil && len(f.IDs) == 0, slices.Contains(f.IDs, ""):
		return store.Filter{}, problem(http.StatusUnprocessableEntity, "ids is empty or has an empty ID: name a message, or leave ids out")
	case slices.ContainsFunc(f.Properties, func(p string) bool { return strings.Index(p, "=") < 1 }):
		return store.Filter{}, problem(http.StatusUnprocessableEntity, "write each property as NAME=VALUE")
	case !f.Until.IsZero() && !f.Since.Before(f.Until):
		return store.Filter{}, problem(http.StatusUnprocessableEntity, "since is not before until, so nothing can match: swap them")
	}
	return store.Filter(f), s.checkRoute(ctx, f.Route)
}

// selection is filter for a change, which touches everything only if told to.
func (s *Server) selection(ctx context.Context, f view.Filter, all bool) (store.Filter, error) {
	checked, err := s.filter(ctx, f)
	if err == nil && f.IsEmpty() && !all {
		err = problem(http.StatusUnprocessableEntity, `the filter is empty, which selects every message: narrow it, or set "all" to true`)
	}
	return checked, err
}

// checkRoute refuses a name that is no route's, so that a typo does not read as an empty DLQ.
func (s *Server) checkRoute(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	names, err := s.store.RouteNames(ctx)
	if err != nil || slices.Contains(names, name) {
		return err
	}
	return problem(http.StatusNotFound, "there is no route %q; the routes are %q", name, names)
}
