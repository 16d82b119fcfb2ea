// Package auth gets the credentials for an HTTP target. It is apart from
// package target so that a Go program with its own handlers does not link AWS's SDK.
package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/reprise-mq/reprise/internal/delivery/target"
)

// fileInterval is how soon a token's file is read again.
const fileInterval = time.Second

var oneWord = regexp.MustCompile(`^[!-~]+$`)

func bearer(token string, renewAt time.Time) (target.Credential, error) {
	if !oneWord.MatchString(token) {
		return target.Credential{}, errors.New("the token is empty, or is not one word of ASCII")
	}
	header := http.Header{"Authorization": {"Bearer " + token}}
	return target.Credential{
		Headers: func([]byte) (http.Header, error) { return header, nil },
		Secrets: []string{token}, RenewAt: renewAt,
	}, nil
}

// TokenFile sends the bearer token that a file holds, such as one that Kubernetes projects and replaces.
func TokenFile(path string) target.Issuer {
	return func(context.Context) (target.Credential, error) {
		content, err := os.ReadFile(path)
		if err != nil {
			// Without the path, in case the setting holds the token itself.
			return target.Credential{}, fmt.Errorf("cannot read token_file: %w", errors.Unwrap(err))
		}
		token := strings.TrimSpace(strings.TrimPrefix(string(content), "\uFEFF"))
		credential, err := bearer(token, time.Now().Add(fileInterval))
		if err != nil {
			return credential, fmt.Errorf("token_file: %w", err)
		}
		return credential, nil
	}
}
