package auth

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"

	"github.com/reprise-mq/reprise/internal/delivery/target"
)

const (
	// keyInterval is how soon keys that do not expire are looked up again, in case their file has changed.
	keyInterval = 5 * time.Minute
	// keyMargin is how long before they expire that temporary keys are renewed.
	keyMargin = time.Minute
)

// AWS signs each request to address with Signature Version 4. The keys come from
// where AWS's own tools find them. headers are the others that every request has.
func AWS(address *url.URL, region, service string, headers map[string]string) target.Issuer {
	// AWS wants every header of its own signed. The rest are left out, since a proxy may change them.
	signed, host := http.Header{}, address.Host
	for name, value := range headers {
		if strings.HasPrefix(strings.ToLower(name), "x-amz-") {
			signed.Set(name, value)
		} else if strings.EqualFold(name, "host") {
			host = value
		}
	}
	signer := v4.NewSigner()
	return func(ctx context.Context) (target.Credential, error) {
		// Loaded anew, because the SDK reads its files only then.
		settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(region))
		if err != nil {
			return target.Credential{}, fmt.Errorf("read AWS's settings: %w", err)
		}
		keys, err := settings.Credentials.Retrieve(ctx)
		if _, fromProcess := errors.AsType[*processcreds.ProviderError](err); fromProcess {
			// This error quotes what the program printed.
			return target.Credential{}, errors.New("AWS's credential_process failed, or printed no keys")
		}
		if err != nil {
			return target.Credential{}, fmt.Errorf("find AWS keys: %w", err)
		}
		credential := target.Credential{Secrets: []string{keys.SessionToken, keys.SecretAccessKey}, RenewAt: time.Now().Add(keyInterval)}
		if keys.CanExpire {
			credential.RenewAt = keys.Expires.Add(-keyMargin)
		}
		credential.Headers = func(body []byte) (http.Header, error) {
			request := &http.Request{Method: http.MethodPost, URL: new(*address), Host: host, Header: signed.Clone()}
			digest := fmt.Sprintf("%x", sha256.Sum256(body))
			request.Header.Set("X-Amz-Content-Sha256", digest)
			err := signer.SignHTTP(context.Background(), keys, request, digest, service, region, time.Now())
			return request.Header, err
		}
		return credential, nil
	}
}
