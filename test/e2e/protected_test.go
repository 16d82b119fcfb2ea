package e2e_test

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/e2e"
	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

func TestRefusedCredentialsHoldTheRouteUntilTheyAreRenewedAndStaySecret(t *testing.T) {
	t.Parallel()
	const secret, token = "the-client-secret", "the-access-token"
	server, expired, renewed := newIdentity(t), newIdentity(t), newIdentity(t)
	var granting atomic.Bool
	var refusedCertificates, delivered atomic.Int64
	serveTLS := func(config *tls.Config, handle http.HandlerFunc) string {
		s := httptest.NewUnstartedServer(handle)
		config.Certificates = []tls.Certificate{server.Certificate}
		s.TLS, s.Config.ErrorLog = config, log.New(io.Discard, "", 0)
		s.StartTLS()
		t.Cleanup(s.Close)
		return s.URL
	}
	tokenURL := serveTLS(&tls.Config{}, func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != secret || r.FormValue("audience") != "shop" || !granting.Load() {
			http.Error(w, "no client has the secret "+given+r.FormValue("client_secret"), http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"access_token":%q}`, token)
	})
	onlyRenewed := func(state tls.ConnectionState) error {
		if !state.PeerCertificates[0].Equal(renewed.Leaf) {
			refusedCertificates.Add(1)
			return os.ErrPermission
		}
		return nil
	}
	functionURL := serveTLS(&tls.Config{ClientAuth: tls.RequireAnyClientCert, VerifyConnection: onlyRenewed},
		func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if string(body) == order(0) || r.Header.Get("Authorization") != "Bearer "+token {
				http.Error(w, "cannot take "+r.Header.Get("Authorization"), http.StatusUnprocessableEntity)
				return
			}
			delivered.Add(1)
		})
	d := e2e.New(t, stacktest.Shared(t), fmt.Sprintf(`routes:
  orders:
    retry: {schedule: 100ms, max_retries: 1}
    target:
      http:
        url: %s
        tls: {ca: %s, cert: %s, key: %s}
        auth: {oauth2: {token_url: "%s", client_id: reprise, client_secret: "${SECRET}", params: {audience: shop}, tls: {ca: %[2]s}}}
`, functionURL, server.certPath, expired.certPath, expired.keyPath, tokenURL))
	d.Runner = d.Runner.With("SECRET=" + secret)
	db, serve := openDatabase(t, d), d.Start("serve")
	submitOrders(t, d, "orders", 5)
	db.await(1, "routes where breaker = 'open' and breaker_cause like '%token server%'")
	shown := d.MustRun("routes", "list", "--json") + d.MustRun("retries", "list", "--json")

	granting.Store(true)
	d.Eventually("the certificate is refused", func() bool { return refusedCertificates.Load() > 0 })
	require.NoError(t, os.Rename(renewed.certPath, expired.certPath))
	require.NoError(t, os.Rename(renewed.keyPath, expired.keyPath))
	db.await(0, "backlog")
	require.EqualValues(t, 4, delivered.Load(), "no retry was used up")

	export := filepath.Join(t.TempDir(), "export.jsonl")
	d.MustRun("dlq", "export", "--out", export)
	shown += string(succeeds(os.ReadFile(export))(t)) + serve.Log() +
		value[string](db, "select string_agg(a::text, ' ') from reprise.attempts a") +
		value[string](db, "select string_agg(r::text, ' ') from reprise.routes r")
	require.Contains(t, shown, "cannot take Bearer [secret]")
	require.NotContains(t, shown, secret)
	require.NotContains(t, shown, token)
}
