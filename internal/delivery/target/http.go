package target

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/reprise-mq/reprise"
	"github.com/reprise-mq/reprise/internal/route"
)

// HTTPConfig is an HTTP target's own settings.
type HTTPConfig struct {
	URL string
	// Headers go with every request, and replace Reprise's own of the same name.
	Headers map[string]string
	// Secret, if set, signs requests as Standard Webhooks: "whsec_" and base64.
	Secret string
	// Success says which 2xx answers are successes.
	Success Success
	// MaxHeaderBytes is how much the server takes for a request's line and headers. The default is 8 KiB.
	MaxHeaderBytes int
	// TLS is for an https URL. Without it the system's authorities are trusted, and no certificate is shown.
	TLS *tls.Config
	// Auth, if set, gets the credential that each request carries.
	Auth Issuer
}

type httpTarget struct {
	heads   *headWriter
	client  *httpClient
	success Success
	// credentials is nil without Auth.
	credentials *credentials
}

// NewHTTP returns a target that POSTs each body. Its errors never quote the URL, which may hold a secret.
func NewHTTP(config HTTPConfig, spec route.Spec) (Target, error) {
	address, err := url.Parse(config.URL)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New("the url must start with http:// or https:// and name a host")
	}
	if config.TLS != nil && address.Scheme != "https" {
		return nil, errors.New("tls has no effect on an http:// url: use https://, or remove tls")
	}
	t := &httpTarget{success: config.Success}
	if config.Auth != nil {
		t.credentials = newCredentials(config.Auth)
	}
	if t.heads, err = newHeadWriter(address, config); err != nil {
		return nil, err
	}
	if t.client, err = newHTTPClient(address, config.TLS, spec.WithDefaults()); err != nil {
		return nil, err
	}
	return t, nil
}

// headBufferSize has room for a usual head, and a small body behind it.
const headBufferSize = 4 << 10

var headBuffers = sync.Pool{New: func() any { return new([headBufferSize]byte) }}

// Deliver heeds ctx's deadline. It may not notice an earlier cancellation.
func (t *httpTarget) Deliver(ctx context.Context, d *Delivery) error {
	a, err := t.postAuthorized(ctx, d)
	if err != nil {
		return err
	}
	if a.status/100 == 2 {
		return t.success.judge(a)
	}
	return refusal(a, "")
}

// postAuthorized posts once more if the target refuses the credential and there is a newer one.
func (t *httpTarget) postAuthorized(ctx context.Context, d *Delivery) (a answer, err error) {
	if t.credentials == nil {
		return t.post(ctx, d, nil)
	}
	var used *issued
	for range 2 {
		credential, err := t.credentials.get(ctx)
		if err != nil || credential == used {
			return a, err
		}
		used = credential
		if a, err = t.post(ctx, d, &used.Credential); err != nil {
			return a, err
		}
		if a.status == http.StatusForbidden {
			used.doubted.Store(true)
		}
		if !a.refusesCredentials() {
			break
		}
		used.refused.Store(true)
	}
	return a, nil
}

func (t *httpTarget) post(ctx context.Context, d *Delivery, credential *Credential) (answer, error) {
	var (
		proof   http.Header
		secrets = t.heads.secrets
		err     error
	)
	if credential != nil {
		if proof, err = credential.Headers(d.Message.Body); err != nil {
			return answer{}, notSent("no credential: ", err)
		}
		secrets = slices.Concat(secrets, credential.Secrets)
	}
	buffer := headBuffers.Get().(*[headBufferSize]byte)
	defer headBuffers.Put(buffer)
	head, err := t.heads.write(buffer[:0], d, proof)
	if err != nil {
		return answer{}, err
	}
	a, err := t.client.post(ctx, head, d.Message.Body)
	a.secrets = secrets
	return a, err
}

// refusal is the error for an answer that reports a failure. sign is what shows that a 2xx does.
func refusal(a answer, sign string) error {
	text, _ := a.text() // A body that cannot be decoded only makes the error less telling.
	err := errors.New(describeAnswer(a.status, withoutSecrets(sign, a.secrets), withoutSecrets(string(text), a.secrets)))
	wait := retryAfter(a.retryAfter)
	var kinds []error
	switch a.status {
	case http.StatusUnprocessableEntity:
		return reprise.Permanent(err)
	case http.StatusTooManyRequests:
		kinds = []error{ErrThrottled}
	case http.StatusServiceUnavailable:
		// Functions also answer so for one message, but then seldom say when to come back.
		kinds = []error{ErrUnreachable}
		if wait > 0 {
			kinds = []error{ErrThrottled}
		}
	case http.StatusUnauthorized, http.StatusProxyAuthRequired:
		kinds = []error{ErrUnauthorized}
	case http.StatusForbidden:
		// It can be about the credentials or about the message, and only AWS says which.
		kinds = []error{ErrUnreachable}
		if a.refusesCredentials() {
			kinds = []error{ErrUnauthorized}
		}
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		kinds = []error{ErrUncertain}
		// A platform that names the function's error has reached the function.
		if a.functionError == "" {
			kinds = append(kinds, ErrUnreachable)
		}
	}
	if wait > 0 {
		kinds = append(kinds, reprise.RetryAfter(wait))
	}
	return Mark(err, kinds...)
}

func retryAfter(value string) time.Duration {
	if value == "" {
		return 0
	}
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return 0
}
