package config_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
)

func TestHTTPSettingsReachTheFunction(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"code": 404}`)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	defer server.Close()
	key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "both.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	require.NoError(t, os.WriteFile(file, both, 0o600))
	deliver := func(setting string) error {
		r := mustParseRoute(t, fmt.Sprintf(`target: {http: {url: %q, tls: {ca: %[2]q, cert: %[2]q, key: %[2]q}, %s}}`,
			server.URL, file, setting))
		to, err := r.HTTP.Target(r.Spec)
		require.NoError(t, err)
		return to.Deliver(context.Background(), &target.Delivery{Message: &reprise.Message{}})
	}

	require.ErrorContains(t, deliver("max_header_bytes: 65536"), "code is 404")
	require.NoError(t, deliver("success: status"))
	require.NoError(t, deliver("success: {json: code, equals: 404}"))
	require.ErrorContains(t, deliver("success: {json: code, equals: 0}"), "code is 404, not 0")
}

func TestHTTPSettingsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	for setting, because := range map[string]string{
		"success: always":                              "success must be status",
		"success: {json: code}":                        "success must be status",
		"success: {equals: 0}":                         "success must be status",
		"max_header_bytes: 0":                          "above 0",
		"tls: {ca: hidden.pem}":                        "tls.ca must name a readable file",
		"tls: {ca: target_test.go}":                    "holds no PEM certificate",
		"tls: {key: hidden}":                           "tls.cert and tls.key",
		"auth: {}":                                     "give one of oauth2",
		"auth: {token_file: hidden, aws: {region: r}}": "give one of oauth2",
		"auth: {aws: {service: lambda}}":               "give the function's region",
		"auth: {oauth2: {token_url: hidden, client_id: a, client_secret: hidden}}": "token_url must start with",
		"auth: {oauth2: {token_url: 'https://id.example', client_secret: hidden}}": "both client_id and client_secret",
		"auth: {token_file: f}, headers: {authorization: hidden}":                  "auth sets the Authorization header",
		"tls: {}": "no effect on an http:// url",
	} {
		_, err := parse(oneRoute(`target: {http: {url: "http://127.0.0.1:9000/", `+setting+`}}`), nil)
		require.ErrorContains(t, err, because)
		require.NotContains(t, err.Error(), "hidden")
	}
}
