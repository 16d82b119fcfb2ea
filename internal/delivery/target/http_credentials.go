package target

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// Credential is what requests prove their sender with, for a while.
type Credential struct {
	// Headers returns the headers for one request, whose values HTTP allows.
	Headers func(body []byte) (http.Header, error)
	// Secrets are cut from what the target answers, since a refusal often quotes them.
	Secrets []string
	// RenewAt is when to get the next one, unless this one is refused before that.
	RenewAt time.Time
}

// Issuer gets a new Credential. Its errors quote no secret.
type Issuer func(context.Context) (Credential, error)

const (
	// issueGap is the least time between two calls of an Issuer.
	issueGap = time.Second
	// doubtedLife is how long a credential is kept that may be why a call was forbidden. Tokens can cost money.
	doubtedLife = time.Minute
)

// issued is the result of one call of an Issuer.
type issued struct {
	Credential
	err error
	at  time.Time
	// refused is set once the target has turned the credential down, and doubted once it has answered 403.
	refused, doubted atomic.Bool
}

func (i *issued) isCurrent() bool {
	if i == nil {
		return false
	}
	switch age := time.Since(i.at); {
	case age < issueGap:
		return true
	case i.err != nil, i.refused.Load(), i.doubted.Load() && age > doubtedLife:
		return false
	}
	return time.Now().Before(i.RenewAt)
}

// credentials shares one Credential among a route's calls, and has one of them renew it.
type credentials struct {
	issue    Issuer
	renewing *semaphore.Weighted
	latest   atomic.Pointer[issued]
}

func newCredentials(issue Issuer) *credentials {
	return &credentials{issue: issue, renewing: semaphore.NewWeighted(1)}
}

// get fails with ErrDown, so that the route is held and no message is blamed.
func (c *credentials) get(ctx context.Context) (*issued, error) {
	latest := c.latest.Load()
	if !latest.isCurrent() {
		if c.renewing.Acquire(ctx, 1) != nil {
			return nil, notSent("no credential: ", errors.New("timed out"))
		}
		defer c.renewing.Release(1)
		if latest = c.latest.Load(); !latest.isCurrent() {
			latest = &issued{}
			latest.Credential, latest.err = c.issue(ctx)
			latest.at = time.Now()
			c.latest.Store(latest)
		}
	}
	if latest.err != nil {
		return nil, notSent("no credential: ", latest.err)
	}
	return latest, nil
}

// headerBytes is what to allow for the headers of the next credential, which may not have been issued yet.
func (c *credentials) headerBytes() int {
	const usual, besidesSecrets = 4 << 10, 1 << 10
	size := besidesSecrets
	if latest := c.latest.Load(); latest != nil {
		for _, secret := range latest.Secrets {
			size += len(secret)
		}
	}
	return max(size, usual)
}

// awsRefusal matches the X-Amzn-Errortype of a 403 that is about the signature or its owner, and so not about the message.
var awsRefusal = regexp.MustCompile(
	`^(ExpiredToken|UnrecognizedClient|InvalidClientTokenId|InvalidSignature|IncompleteSignature|MissingAuthenticationToken|AccessDenied)`)

func (a answer) refusesCredentials() bool {
	return a.status == http.StatusUnauthorized || a.status == http.StatusForbidden && awsRefusal.MatchString(a.awsError)
}

// secretHeader matches the names of headers that are likely to hold a secret.
var secretHeader = regexp.MustCompile(`(?i)auth|key|token|secret|passw|cookie`)

// secretsIn returns the values of such headers, less any scheme like "Bearer".
func secretsIn(headers map[string]string) (secrets []string) {
	for name, value := range headers {
		if secretHeader.MatchString(name) {
			secrets = append(secrets, value[strings.LastIndexByte(value, ' ')+1:])
		}
	}
	return secrets
}

// shortestSecret keeps an ordinary word or number from being taken out of every error.
const shortestSecret = 8

// withoutSecrets also finds a secret in the spellings that JSON encoders give it.
func withoutSecrets(text string, secrets []string) string {
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = regexp.MustCompile(anySpelling.Replace(regexp.QuoteMeta(strings.ToValidUTF8(secret, "")))).
				ReplaceAllLiteralString(text, "[secret]")
		}
	}
	return text
}

// anySpelling works on a pattern. Of the characters in base64, PHP escapes the slash, .NET the plus and Gson the equals sign.
var anySpelling = strings.NewReplacer(`/`, `\\?/`, `\+`, `(?:\+|\\u002[bB])`, `=`, `(?:=|\\u003[dD])`)
