package store

import (
	"context"
	"strings"

	"github.com/reprise-mq/reprise/internal/route"
)

// scope is the routes that a caller may see and change. Nil is all of them.
type scope route.Patterns

type scopeKey struct{}

// WithScope has the store's lists, counts, lookups and changes act, under the returned
// context, as if only these routes existed.
func WithScope(ctx context.Context, routes route.Patterns) context.Context {
	return context.WithValue(ctx, scopeKey{}, scope(routes))
}

// IsScoped reports whether WithScope has hidden any route.
func IsScoped(ctx context.Context) bool { return scopeOf(ctx) != nil }

func scopeOf(ctx context.Context) scope {
	s, _ := ctx.Value(scopeKey{}).(scope)
	return s
}

var asLikePattern = strings.NewReplacer("*", "%", "_", `\_`)

// admits is the condition that the route in a column is within the scope.
func (s scope) admits(p *params, routeColumn string) string {
	if s == nil {
		return `true`
	}
	return routeColumn + ` like any(` + p.add(column(s, asLikePattern.Replace)) + `::text[])`
}

// admitsJob is the condition on a row of reprise.jobs. A job shows its whole selection, so all of that must be within the scope.
func (s scope) admitsJob(p *params) string {
	if s == nil {
		return `true`
	}
	return `(select bool_and(` + s.admits(p, "name") + `) from unnest(routes) name)`
}

// admitsAudit is the condition on a row of reprise.audit, which has no route if it is of a job that spans several.
func (s scope) admitsAudit(p *params) string {
	if s == nil {
		return `true`
	}
	return `(route <> '' and ` + s.admits(p, "route") + ` or job in (select id from reprise.jobs where ` + s.admitsJob(p) + `))`
}

// onRoute is the condition that a column holds the named route, or any if the name is empty, within the scope.
func (s scope) onRoute(p *params, routeColumn, name string) string {
	c := conditions{s.admits(p, routeColumn)}
	c.where(p, routeColumn+` = ?`, name)
	return c.String()
}
