package api_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/internal/api"
	"github.com/reprise-mq/reprise/internal/wire"
	"github.com/reprise-mq/reprise/test/kit/enginetest"
)

func behindProxy(t *testing.T, c client) client {
	service, err := url.Parse(c.url)
	require.NoError(t, err)
	proxy := httptest.NewServer(httputil.NewSingleHostReverseProxy(service))
	t.Cleanup(proxy.Close)
	c.url = proxy.URL
	return c
}

func TestForwardedRequestsNeedAToken(t *testing.T) {
	t.Parallel()
	engine := enginetest.New(t).Engine
	direct := serve(t, api.Options{Engine: engine})
	require.Equal(t, http.StatusOK, direct.get("/v1/whoami").status)

	proxied := behindProxy(t, direct)
	proxied.get("/v1/whoami").refused(http.StatusForbidden, "needs a token")
	proxied.post("/v1/routes/orders/messages", `{"messages": []}`).refused(http.StatusForbidden, "needs a token")
	require.Equal(t, http.StatusOK, proxied.get("/healthz").status)
	for _, name := range []string{"Forwarded", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via"} {
		direct.with(name, "127.0.0.1").get("/v1/whoami").refused(http.StatusForbidden, "needs a token")
	}

	// What nginx sends for a bare proxy_pass.
	host := strings.TrimPrefix(direct.url, "http://")
	conn, err := net.Dial("tcp", host)
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	_, err = fmt.Fprintf(conn, "GET /v1/whoami HTTP/1.0\r\nHost: %s\r\nConnection: close\r\n\r\n", host)
	require.NoError(t, err)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusForbidden, response.StatusCode)

	reader := api.Token{Name: "reader", Secret: "0123456789abcdef", Roles: []wire.Role{wire.RoleRead}}
	guarded := behindProxy(t, serve(t, api.Options{Engine: engine, Settings: api.Settings{Tokens: []api.Token{reader}}}))
	require.Equal(t, http.StatusOK, guarded.with("Authorization", "Bearer "+reader.Secret).get("/v1/whoami").status)
}
