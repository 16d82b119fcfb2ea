package api_test

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/api"
	"github.com/reprise-mq/reprise/internal/engine"
	"github.com/reprise-mq/reprise/internal/view"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

func token(role wire.Role) api.Token {
	return api.Token{Name: string(role) + "-token", Secret: string(role) + "-0123456789abcdef", Roles: []wire.Role{role}}
}

func TestEveryEndpointNeedsATokenWithItsRole(t *testing.T) {
	t.Parallel()
	d := newDLQ(t, token(wire.RoleRead), token(wire.RoleIngest), token(wire.RoleOperate))
	bearer := func(role wire.Role) client { return d.with("Authorization", "Bearer "+token(role).Secret) }
	document := as[struct {
		Paths map[string]map[string]struct{}
	}](d.get("/openapi.json"))
	require.Contains(t, document.Paths, deadLetters)

	for pattern, methods := range document.Paths {
		path := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(pattern, "1")
		for method := range methods {
			method = strings.ToUpper(method)
			d.send(method, path, nil).refused(http.StatusUnauthorized, "needs a token")
			d.with("Authorization", "Bearer 0123456789abcdef").send(method, path, nil).refused(http.StatusUnauthorized, "not one of")
			var admitted []wire.Role
			switch {
			case pattern == "/v1/whoami":
				continue
			case method == http.MethodGet:
				admitted = []wire.Role{wire.RoleRead}
			case pattern == "/v1/routes/{route}/messages", pattern == "/v1/errors":
				admitted = []wire.Role{wire.RoleIngest}
			}
			for _, role := range []wire.Role{wire.RoleRead, wire.RoleIngest} {
				status := bearer(role).send(method, path, nil).status
				require.Equal(t, !slices.Contains(admitted, role), status == http.StatusForbidden, "%s %s as %s", method, path, role)
			}
		}
	}

	d.add(seed{id: "A"})
	operator := bearer(wire.RoleOperate).with(wire.ActorHeader, "someone-else").with("Host", "reprise.example")
	as[view.BulkResult](operator.post(deadLetters+"/discard", `{"all": true, "reason": "test"}`))
	require.Equal(t, []string{"operate-token discard test"}, trail(operator.message("A").Audit))
	require.Equal(t, wire.Identity{Actor: "ingest-token", Roles: []wire.Role{wire.RoleIngest}, Tokens: true}, as[wire.Identity](bearer(wire.RoleIngest).get("/v1/whoami")))
	require.Equal(t, http.StatusOK, d.get("/readyz").status)
}

func TestAnotherWebSiteCannotUseALocalService(t *testing.T) {
	t.Parallel()
	d := newDLQ(t)
	d.add(seed{id: "A"})
	const discard, everything = deadLetters + "/discard", `{"all": true, "reason": "test"}`
	d.with("Sec-Fetch-Site", "cross-site").post(discard, everything).refused(http.StatusForbidden, "other web sites")
	d.with("Origin", "http://127.0.0.1:1").post(discard, everything).refused(http.StatusForbidden, "other web sites")
	d.with("Sec-Fetch-Site", "same-site").get(deadLetters).refused(http.StatusForbidden, "other web sites")
	d.with("Host", "rebound.example").with("Sec-Fetch-Site", "same-origin").get(deadLetters).refused(http.StatusForbidden, "rebound.example")

	page := d.with("Host", "localhost:8080").with("Sec-Fetch-Site", "same-origin").get(deadLetters)
	require.Len(t, as[view.DeadLetters](page).Items, 1)
	require.Contains(t, page.header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
	require.Equal(t, "nosniff", page.header.Get("X-Content-Type-Options"))

	curl := d.with("Content-Type", "application/x-www-form-urlencoded").with(wire.ActorHeader, "%E5%80%BC%E7%8F%AD")
	require.EqualValues(t, 1, as[view.BulkResult](curl.post(discard, everything)).Changed)
	require.Equal(t, "值班", d.message("A").Audit[0].Actor)
}

func TestListeningBeyondLoopbackNeedsTokens(t *testing.T) {
	t.Parallel()
	server, err := api.New(api.Options{Engine: enginetest.New(t).Engine})
	require.NoError(t, err)
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, err := server.Listen(address)
		require.ErrorContains(t, err, "without tokens")
	}
	listener, err := server.Listen("localhost:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
}

func TestUnsoundTokensAreRefused(t *testing.T) {
	t.Parallel()
	read := token(wire.RoleRead)
	for because, tokens := range map[string][]api.Token{
		"no name":      {{Secret: read.Secret, Roles: read.Roles}},
		"at least 16":  {{Name: "unset", Roles: read.Roles}},
		"role must be": {token("admin")},
		"same secret":  {read, read},
	} {
		_, err := api.New(api.Options{Engine: &engine.Engine{}, Settings: api.Settings{Tokens: tokens}})
		require.ErrorContains(t, err, because)
	}
}

func TestHealthOnlyServesNoData(t *testing.T) {
	t.Parallel()
	c := serve(t, api.Options{Engine: enginetest.New(t).Engine, HealthOnly: true}).with("Host", "worker.example")
	require.Equal(t, http.StatusOK, c.get("/healthz").status)
	require.Equal(t, http.StatusNotFound, c.get(deadLetters).status)
}
