package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/reprise-mq/reprise/internal/delivery/target"
)

// unstatedLifetime is taken for a token whose server does not say when it expires.
const unstatedLifetime = time.Hour

// OAuth2 sends a bearer token from the client credentials grant. secure is for the token server, and may be nil.
func OAuth2(grant *clientcredentials.Config, secure *tls.Config) target.Issuer {
	client := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secure, DisableKeepAlives: true},
		// A redirect would send the client's secret elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context) (target.Credential, error) {
		token, err := grant.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
		if err != nil {
			return target.Credential{}, explainGrant(err)
		}
		lifetime := unstatedLifetime
		if !token.Expiry.IsZero() {
			lifetime = time.Until(token.Expiry)
		}
		// Early enough that no request which is under way carries an expired token.
		return bearer(token.AccessToken, time.Now().Add(lifetime-min(lifetime/5, time.Minute)))
	}
}

// errorCode matches the codes of RFC 6749, section 5.2, and the like.
var errorCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access|temporarily|server)_[a-z_]{1,20}$`)

// explainGrant quotes neither the server's answer nor its URL, since either may hold the client's secret.
func explainGrant(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		text := fmt.Sprintf("the token server answered HTTP %d", refusal.Response.StatusCode)
		if errorCode.MatchString(refusal.ErrorCode) {
			text += ", " + refusal.ErrorCode
		}
		return errors.New(text)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the token server: %w", failure.Err)
	}
	return errors.New("the token server's answer holds no access token")
}
