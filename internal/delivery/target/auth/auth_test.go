package auth_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/delivery/target"
	"github.com/reprise-mq/reprise/internal/delivery/target/auth"
	"github.com/reprise-mq/reprise/internal/route"
)

// renewalGap is a little over the least time between two renewals.
const renewalGap = 1100 * time.Millisecond

func serve(t *testing.T, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

func delivering(t *testing.T, config target.HTTPConfig) func() error {
	to, err := target.NewHTTP(config, route.Spec{})
	require.NoError(t, err)
	return func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		return to.Deliver(ctx, &target.Delivery{Message: &reprise.Message{ID: "m", Body: []byte(`{"order":1}`)}})
	}
}

// accepting is a function that takes one token, and quotes any other.
func accepting(t *testing.T, token *atomic.Value) string {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("Authorization"); got != fmt.Sprint("Bearer ", token.Load()) {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"message":"not valid: %s"}`, strings.ReplaceAll(got, "/", `\/`))
		}
	})
}

func TestAMessageThatATokenCrowdsOutOfTheHeadersIsStoredFirst(t *testing.T) {
	t.Parallel()
	var omitted atomic.Value
	address := serve(t, func(_ http.ResponseWriter, r *http.Request) { omitted.Store(r.Header.Get("Reprise-Omitted")) })
	path := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(path, []byte(strings.Repeat("t", 3000)), 0o600))
	to, err := target.NewHTTP(target.HTTPConfig{URL: address, Auth: auth.TokenFile(path)}, route.Spec{})
	require.NoError(t, err)
	for size, want := range map[int]string{2000: "", 5000: "properties=1"} {
		m := &reprise.Message{ID: "m", Properties: map[string]string{"note": strings.Repeat("n", size)}}
		require.Equal(t, want != "", target.NeedsRecord(to, m), size)
		require.NoError(t, to.Deliver(t.Context(), &target.Delivery{Message: m}))
		require.Equal(t, want, omitted.Load())
	}
}

func TestATokenFileIsReadAgain(t *testing.T) {
	t.Parallel()
	var valid atomic.Value
	valid.Store("first/token")
	path := filepath.Join(t.TempDir(), "token")
	deliver := delivering(t, target.HTTPConfig{URL: accepting(t, &valid), Auth: auth.TokenFile(path)})
	replace := func(content string) {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		time.Sleep(renewalGap)
	}
	require.ErrorIs(t, deliver(), target.ErrDown)
	require.EqualError(t, deliver(), "no credential: cannot read token_file: no such file or directory")
	replace("\uFEFFfirst/token\r\n")
	require.NoError(t, deliver())

	valid.Store("second/token")
	err := deliver()
	require.ErrorIs(t, err, target.ErrUnauthorized)
	require.ErrorContains(t, err, "not valid: Bearer [secret]")
	require.NotContains(t, err.Error(), "first")
	replace("second/token")
	require.NoError(t, deliver())

	replace("second/token\r\nX-Injected: yes")
	require.EqualError(t, deliver(), "no credential: token_file: the token is empty, or is not one word of ASCII")
}

func TestAnOAuth2TokenIsSharedAndRenewed(t *testing.T) {
	t.Parallel()
	var (
		valid            atomic.Value
		issued, lifetime atomic.Int64
		refusing         atomic.Bool
	)
	lifetime.Store(3600)
	tokenURL := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); refusing.Load() || id != "shop" || secret != "the-client-secret" {
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, `{"error":"invalid_client","error_description":"the-client-secret is wrong"}`)
			return
		}
		assert.Equal(t, "client_credentials orders", r.FormValue("grant_type")+" "+r.FormValue("scope"))
		valid.Store(fmt.Sprint("access-token-", issued.Add(1)))
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":%d}`, valid.Load(), lifetime.Load())
	})
	grant := &clientcredentials.Config{TokenURL: tokenURL, ClientID: "shop", ClientSecret: "the-client-secret", Scopes: []string{"orders"}}
	deliver := delivering(t, target.HTTPConfig{URL: accepting(t, &valid), Auth: auth.OAuth2(grant, nil)})
	deliverMany := func(tokensSoFar int64) {
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() { assert.NoError(t, deliver()) })
		}
		calls.Wait()
		require.Equal(t, tokensSoFar, issued.Load())
	}
	deliverMany(1)
	time.Sleep(renewalGap)
	deliverMany(1)
	valid.Store("revoked")
	deliverMany(2)

	valid.Store("revoked")
	lifetime.Store(1)
	time.Sleep(renewalGap)
	require.NoError(t, deliver())
	time.Sleep(renewalGap)
	require.NoError(t, deliver())
	require.EqualValues(t, 4, issued.Load(), "one that expires is renewed before the target refuses it")

	refusing.Store(true)
	time.Sleep(renewalGap)
	err := deliver()
	require.ErrorIs(t, err, target.ErrDown)
	require.EqualError(t, err, "no credential: the token server answered HTTP 401, invalid_client")
}

func TestATokenServersURLAndRedirectsAreNotPassedOn(t *testing.T) {
	t.Parallel()
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	closed := httptest.NewServer(nil)
	closed.Close()
	for want, tokenURL := range map[string]string{
		"HTTP 307":           serve(t, http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect).ServeHTTP),
		"connection refused": closed.URL,
	} {
		_, err := auth.OAuth2(&clientcredentials.Config{TokenURL: tokenURL + "?key=hidden"}, nil)(t.Context())
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hidden")
	}
}

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)$`)

// signer checks a signature as AWS's documentation describes it, apart from its SDK, and returns the key's ID.
func signer(r *http.Request, secret string) (keyID string) {
	parts := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	body, _ := io.ReadAll(r.Body)
	r.Header.Set("Host", r.Host)
	canonical := fmt.Sprintf("POST\n%s\n%s\n", r.URL.EscapedPath(), r.URL.Query().Encode())
	for name := range strings.SplitSeq(parts[3], ";") {
		canonical += name + ":" + r.Header.Get(name) + "\n"
	}
	canonical += fmt.Sprintf("\n%s\n%x", parts[3], sha256.Sum256(body))
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), parts[2], sha256.Sum256([]byte(canonical)))
	key := []byte("AWS4" + secret)
	for _, step := range append(strings.Split(parts[2], "/"), text) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(step))
		key = mac.Sum(nil)
	}
	if fmt.Sprintf("%x", key) != parts[4] || !strings.HasSuffix(parts[2], "/eu-west-1/lambda/aws4_request") ||
		!strings.Contains(parts[3], "x-amz-log-type;x-amz-security-token") {
		return ""
	}
	return parts[1]
}

func TestAWSSignaturesVerifyAndExpiredKeysAreReplaced(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	// So that nothing but this file is asked for keys.
	profile := filepath.Join(t.TempDir(), "config")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", profile)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	configure := func(settings string) {
		require.NoError(t, os.WriteFile(profile, []byte("[default]\n"+settings), 0o600))
		time.Sleep(renewalGap)
	}
	keys := func(id string) string {
		return "aws_access_key_id = " + id + "\naws_secret_access_key = the-secret-key\naws_session_token = session+of/" + id
	}

	var valid atomic.Value
	valid.Store("FIRST")
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if signer(r, "the-secret-key") != valid.Load() {
			w.Header().Set("X-Amzn-Errortype", "ExpiredTokenException")
			http.Error(w, "x-amz-security-token:"+r.Header.Get("X-Amz-Security-Token"), http.StatusForbidden)
		}
	}) + "/orders?b=2&a=1"
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	headers := map[string]string{"x-amz-log-type": "None"}
	deliver := delivering(t, target.HTTPConfig{URL: address, Headers: headers, Auth: auth.AWS(parsed, "eu-west-1", "lambda", headers)})

	configure(keys("FIRST"))
	require.NoError(t, deliver())
	valid.Store("SECOND")
	err = deliver()
	require.ErrorIs(t, err, target.ErrUnauthorized)
	require.EqualError(t, err, "HTTP 403: x-amz-security-token:[secret]")
	configure(keys("SECOND"))
	require.NoError(t, deliver())

	valid.Store("THIRD")
	configure("credential_process = echo the-secret-key")
	require.EqualError(t, deliver(), "no credential: AWS's credential_process failed, or printed no keys")
}

func TestConfiguredSecretsAreCutFromAnAnswer(t *testing.T) {
	t.Parallel()
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		http.Error(w, strings.Join([]string{r.Header.Get("X-Api-Key"), password, r.URL.RawQuery, r.Header.Get("X-Shop")}, " "), http.StatusBadRequest)
	})
	deliver := delivering(t, target.HTTPConfig{
		URL:     strings.Replace(address, "//", "//shop:a-long-password@", 1) + "?token=in-the-query",
		Headers: map[string]string{"x-api-key": "in-a-header", "X-Shop": "north-harbour"},
	})
	require.EqualError(t, deliver(), "HTTP 400: [secret] [secret] token=[secret] north-harbour")
}
