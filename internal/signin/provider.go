package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// ErrUnavailable means that the provider could not be asked.
var ErrUnavailable = errors.New("the sign-in provider does not answer")

var httpClient = &http.Client{Timeout: 10 * time.Second}

// Provider is safe for concurrent use. It connects when it is first needed, so tokens work while it is down.
type Provider struct {
	config     Config
	discovered atomic.Pointer[oidc.Provider]
}

// New takes a Config that is valid.
func New(config Config) *Provider { return &Provider{config: config} }

func (p *Provider) discover(ctx context.Context) (*oidc.Provider, error) {
	if known := p.discovered.Load(); known != nil {
		return known, nil
	}
	found, err := oidc.NewProvider(oidc.ClientContext(ctx, httpClient), p.config.Issuer)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	p.discovered.Store(found)
	return found, nil
}

func (p *Provider) client(ctx context.Context) (*oauth2.Config, error) {
	found, err := p.discover(ctx)
	if err != nil {
		return nil, err
	}
	scopes := p.config.Scopes
	if scopes == nil {
		scopes = []string{"email", "profile"}
	}
	return &oauth2.Config{ClientID: p.config.ClientID, ClientSecret: p.config.ClientSecret, Endpoint: found.Endpoint(),
		RedirectURL: strings.TrimRight(p.config.ConsoleURL, "/") + ReturnPath, Scopes: append([]string{oidc.ScopeOpenID}, scopes...)}, nil
}

// Attempt is a sign-in that has begun. The browser keeps it, goes to URL, and must come back with the same State.
type Attempt struct {
	URL      string `json:"url"`
	State    string `json:"state"`
	Verifier string `json:"verifier"`
}

// Begin starts the authorization code flow, with PKCE.
func (p *Provider) Begin(ctx context.Context) (Attempt, error) {
	client, err := p.client(ctx)
	if err != nil {
		return Attempt{}, err
	}
	attempt := Attempt{State: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	attempt.URL = client.AuthCodeURL(attempt.State, oauth2.S256ChallengeOption(attempt.Verifier))
	return attempt, nil
}

// Finish trades the code that the browser came back with for the person's ID token.
func (p *Provider) Finish(ctx context.Context, code, verifier string) (idToken string, err error) {
	client, err := p.client(ctx)
	if err != nil {
		return "", err
	}
	token, err := client.Exchange(oidc.ClientContext(ctx, httpClient), code, oauth2.VerifierOption(verifier))
	if refusal, isRefusal := errors.AsType[*oauth2.RetrieveError](err); isRefusal {
		return "", fmt.Errorf("the provider refused the sign-in: %s", cmp.Or(refusal.ErrorCode, refusal.Response.Status))
	}
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	if idToken, _ = token.Extra("id_token").(string); idToken == "" {
		return "", errors.New("the provider gave no ID token")
	}
	return idToken, nil
}

// Person is who an ID token is of, with a grant for each of their groups that has one.
type Person struct {
	Name   string
	Grants []Grant
}

// Identify checks an ID token's signature, issuer, audience and expiry.
func (p *Provider) Identify(ctx context.Context, idToken string) (Person, error) {
	found, err := p.discover(ctx)
	if err != nil {
		return Person{}, err
	}
	token, err := found.Verifier(&oidc.Config{ClientID: p.config.ClientID}).Verify(ctx, idToken)
	if err != nil {
		return Person{}, err
	}
	var (
		names struct {
			Email    string `json:"email"`
			Username string `json:"preferred_username"`
		}
		claims map[string]json.RawMessage
		groups []string
	)
	if err := errors.Join(token.Claims(&names), token.Claims(&claims)); err != nil {
		return Person{}, err
	}
	claim := cmp.Or(p.config.GroupsClaim, "groups")
	if list, present := claims[claim]; present && json.Unmarshal(list, &groups) != nil {
		return Person{}, fmt.Errorf("its claim %s is not a list of names", claim)
	}
	person := Person{Name: cmp.Or(names.Email, names.Username, token.Subject)}
	for _, group := range groups {
		if grant, granted := p.config.Groups[group]; granted {
			person.Grants = append(person.Grants, grant)
		}
	}
	return person, nil
}
