package e2e_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise/test/kit/stacktest"
)

// identity is a self-signed certificate for 127.0.0.1, also saved as files.
type identity struct {
	tls.Certificate
	certPath, keyPath string
}

func newIdentity(t *testing.T) identity {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(t, err)
	save := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "identity.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return path
	}
	id := identity{certPath: save("CERTIFICATE", cert), keyPath: save("PRIVATE KEY", key)}
	id.Certificate, err = tls.LoadX509KeyPair(id.certPath, id.keyPath)
	require.NoError(t, err)
	return id
}

// secureTemporal ends TLS in front of the real server, and returns its address.
// If apiKey is set, it refuses each call that lacks it. It also refuses those that denied, unless nil, is true of.
func secureTemporal(t *testing.T, config *tls.Config, apiKey string, denied func(method string) bool) string {
	var plain http.Protocols
	plain.SetUnencryptedHTTP2(true)
	quiet := log.New(io.Discard, "", 0)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: stacktest.Shared(t).TemporalAddress})
	proxy.Transport, proxy.ErrorLog = &http.Transport{Protocols: &plain}, quiet
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if apiKey != "" && r.Header.Get("Authorization") != "Bearer "+apiKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if denied != nil && denied(r.URL.Path) {
			const permissionDenied = "7"
			w.Header().Set("Content-Type", "application/grpc")
			w.Header().Set("Grpc-Status", permissionDenied)
			w.Header().Set("Grpc-Message", "Request unauthorized.")
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	front.TLS, front.EnableHTTP2, front.Config.ErrorLog = config, true, quiet
	front.StartTLS()
	t.Cleanup(front.Close)
	return front.Listener.Addr().String()
}

func TestTemporalsStandardVariablesSecureTheConnection(t *testing.T) {
	t.Parallel()
	server, caller := newIdentity(t), newIdentity(t)
	callers := x509.NewCertPool()
	callers.AddCert(caller.Leaf)
	trust := "TEMPORAL_TLS_SERVER_CA_CERT_PATH=" + server.certPath
	for name, c := range map[string]struct {
		clientAuth   tls.ClientAuthType
		apiKey       string
		wrong, right []string
	}{
		"TLS":        {wrong: []string{"TEMPORAL_TLS=true"}, right: []string{trust}},
		"mutual TLS": {tls.RequireAndVerifyClientCert, "", []string{trust}, []string{"TEMPORAL_TLS_CLIENT_CERT_PATH=" + caller.certPath, "TEMPORAL_TLS_CLIENT_KEY_PATH=" + caller.keyPath}},
		"API key":    {apiKey: "the-right-key", wrong: []string{trust, "TEMPORAL_API_KEY=a-wrong-key"}, right: []string{"TEMPORAL_API_KEY=the-right-key"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address := secureTemporal(t, &tls.Config{Certificates: []tls.Certificate{server.Certificate}, ClientAuth: c.clientAuth, ClientCAs: callers}, c.apiKey, nil)
			f := newFunction(t, succeed)
			d, route := deploy(t, f, "retry: {schedule: 100ms}")
			d.Runner = d.Runner.With("TEMPORAL_ADDRESS=" + address).With(c.wrong...)
			refusal := d.Run("migrate")
			requireRefusal(t, refusal, "Temporal")
			require.NotContains(t, refusal.Stderr, "a-wrong-key")

			d.Runner = d.Runner.With(c.right...)
			d.MustRun("migrate")
			serve := d.Start("serve")
			submitOrders(t, d, route, 1)
			d.Eventually("the retry is delivered", func() bool { return f.successes(order(0)) == 1 })
			require.NotContains(t, serve.Log(), "the-right-key")
		})
	}
}
