package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/store"
	"github.com/reprise-mq/reprise/internal/view"
)

// stored is what the other checks need from the database.
type stored struct {
	routes []storedRoute
	// missingAttributes are the search attributes that workflows are started without.
	missingAttributes []string
}

// storedRoute is a route that some process has registered.
type storedRoute struct {
	store.Route
	overdue time.Duration
	holds   view.Route
	// brokers has when each broker of its source last answered.
	brokers map[string]time.Time
}

func (r storedRoute) isHeld() bool { return r.Removed || r.Paused || r.Breaker == store.BreakerOpen }

func checkPostgres(ctx context.Context, url string) ([]Finding, stored) {
	const c = check("postgres")
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	s, err := store.Open(ctx, url)
	if err != nil {
		return []Finding{c.fail(err.Error(), "set DATABASE_URL in the form postgres://USER:PASSWORD@HOST:5432/DATABASE")}, stored{}
	}
	defer s.Close()
	server, err := s.DescribeServer(ctx)
	switch {
	case store.Refused(err):
		return []Finding{c.fail(err.Error(), "correct the user, password or database in DATABASE_URL, or create them")}, stored{}
	case err != nil:
		return []Finding{c.fail(err.Error(), "start Postgres, or correct the host, port and sslmode in DATABASE_URL")}, stored{}
	}
	findings := []Finding{c.ok("version %s", server.Version), checkDurability(server), checkSettings(server, s.Connections()), checkPrivileges(server)}
	if len(server.Forbidden) > 0 {
		return findings, stored{}
	}

	const schema = check("postgres.schema")
	var found stored
	if found.routes, err = readRoutes(ctx, s); err == nil {
		found.missingAttributes, err = s.MissingAttributes(ctx)
	}
	switch {
	case errors.Is(err, store.ErrSchema):
		// The error ends in its fix.
		cut := strings.LastIndex(err.Error(), ": ")
		return append(findings, schema.fail(err.Error()[:cut], err.Error()[cut+2:])), stored{}
	case err != nil:
		return append(findings, schema.fail(err.Error(), "look for long locks in pg_stat_activity, and at the server's log")), stored{}
	}
	findings = append(findings, schema.ok("up to date"))
	for _, r := range found.routes {
		if r.Removed {
			findings = append(findings, describeRemoved(r))
		} else if r.Paused || r.Breaker != store.BreakerClosed {
			findings = append(findings, describeHold(r))
		}
		for _, trouble := range r.holds.Troubles {
			// The sources are examined afresh.
			if trouble.Kind == view.TroubleStalled {
				f := check("route.stalled").warn(trouble.Detail, "mend that, and the route goes on by itself")
				f.Route = r.Name
				findings = append(findings, f)
			}
		}
	}
	return findings, found
}

func checkDurability(server store.Server) Finding {
	const c = check("postgres.durability")
	if len(server.SettingsOff) == 0 {
		return c.ok("fsync, synchronous_commit and full_page_writes are on")
	}
	return c.fail(fmt.Sprintf("%s off, so a crash can lose messages that were acknowledged", strings.Join(server.SettingsOff, " and ")),
		"set each to on: in postgresql.conf, and wherever the database, the role or DATABASE_URL overrides it")
}

func checkSettings(server store.Server, connectionsPerProcess int) Finding {
	const c = check("postgres.settings")
	switch {
	case server.Encoding != "UTF8":
		return c.warn("the database's encoding is "+server.Encoding+", so search and errors may mishandle text beyond ASCII", "use a database created with ENCODING 'UTF8'")
	case !server.Autovacuum:
		return c.warn("autovacuum is off, so the ledger will grow and slow down", "set autovacuum = on")
	case server.FreeConnections < connectionsPerProcess:
		return c.warn(fmt.Sprintf("%d connections are free, and one more process may take %d", server.FreeConnections, connectionsPerProcess), "raise max_connections")
	}
	return c.ok("UTF8, autovacuum on, %d connections free", server.FreeConnections)
}

func checkPrivileges(server store.Server) Finding {
	const c = check("postgres.privileges")
	switch {
	case server.ReadOnly:
		return c.fail("the connection is read-only", "point DATABASE_URL at the primary, and turn default_transaction_read_only off")
	case len(server.Forbidden) > 0:
		return c.fail(fmt.Sprintf("%s lacks rights on %s", server.User, strings.Join(server.Forbidden, ", ")),
			fmt.Sprintf("grant usage on schema reprise to %[1]s; grant select, insert, update, delete on all tables in schema reprise to %[1]s; "+
				"grant usage on all sequences in schema reprise to %[1]s", server.User))
	}
	return c.ok("%s may read and write", server.User)
}

func readRoutes(ctx context.Context, s *store.Store) ([]storedRoute, error) {
	if err := s.CheckSchema(ctx); err != nil {
		return nil, err
	}
	routes, err := s.Routes(ctx)
	if err != nil {
		return nil, err
	}
	statuses, err := s.RouteStatuses(ctx, "")
	if err != nil {
		return nil, err
	}
	holds := map[string]view.Route{}
	for _, status := range statuses {
		holds[status.Name] = status
	}
	overdue, err := s.Overdue(ctx)
	if err != nil {
		return nil, err
	}
	described := make([]storedRoute, len(routes))
	for i, r := range routes {
		brokers, err := s.KnownBrokers(ctx, r.Name)
		if err != nil {
			return nil, err
		}
		described[i] = storedRoute{r, overdue[r.Name].Longest, holds[r.Name], brokers}
	}
	return described, nil
}

func describeHold(r storedRoute) Finding {
	const c = check("route.hold")
	f := c.warn(fmt.Sprintf("its breaker is %s: %s", r.Breaker, r.BreakerCause), "bring the target back, and the breaker closes by itself")
	if r.Paused {
		f = c.warn("it is paused, so nothing is attempted", "reprise routes resume "+r.Name)
	}
	f.Route = r.Name
	return f
}

func describeRemoved(r storedRoute) Finding {
	const c = check("route.removed")
	f := c.warn("it is no longer in the configuration, and has no unfinished message", "reprise routes delete "+r.Name)
	if holds := r.holds; holds.Backlog+holds.Parked+holds.HandedBack > 0 {
		f = c.fail(fmt.Sprintf("it is no longer in the configuration, so nothing delivers its messages: "+
			"%d waiting, %d parked, %d handed back", holds.Backlog, holds.Parked, holds.HandedBack),
			fmt.Sprintf("put it back, or move them: reprise retries park --route %s; reprise dlq export --route %[1]s --out FILE.jsonl; "+
				"reprise dlq import FILE.jsonl --route NEW", r.Name))
	}
	f.Route = r.Name
	return f
}
