package api

import (
	"crypto/tls"
	"errors"
	"slices"

	"github.com/reprise-mq/reprise/internal/alerts"
	"github.com/reprise-mq/reprise/internal/signin"
)

// Settings are what can change while a Server runs.
type Settings struct {
	// Tokens and OIDC are who may call. With neither, anyone on this machine may do anything.
	Tokens []Token
	OIDC   *signin.Config
	// TemporalUI is the base URL that links to workflows start with.
	TemporalUI string
	// Alerts has the webhooks that a test alert goes to.
	Alerts alerts.Config
	// Certificate, if set, has the server speak only TLS.
	Certificate *tls.Certificate
}

// checkedSettings are Settings ready for use.
type checkedSettings struct {
	Settings
	keys     []key
	provider *signin.Provider
}

func (s *Server) current() *checkedSettings { return s.settings.Load() }

func (s Settings) asksWho() bool { return len(s.Tokens) > 0 || s.OIDC != nil }

// hasTeams reports whether anyone is limited to some routes.
func (s Settings) hasTeams() bool {
	if s.OIDC != nil {
		for _, grant := range s.OIDC.Groups {
			if grant.Routes != nil {
				return true
			}
		}
	}
	return slices.ContainsFunc(s.Tokens, func(t Token) bool { return t.Routes != nil })
}

// Prepare checks new settings, and returns the function that puts them in force.
func (s *Server) Prepare(settings Settings) (apply func(), err error) {
	keys, err := newKeys(settings.Tokens)
	if err != nil {
		return nil, err
	}
	switch old := s.current(); {
	case old == nil:
	case old.asksWho() && !settings.asksWho():
		return nil, errors.New("it has no tokens, which would let anyone in: restart the process if that is meant")
	case (old.Certificate == nil) != (settings.Certificate == nil):
		return nil, errors.New("turning tls on or off takes a restart")
	}
	checked := &checkedSettings{Settings: settings, keys: keys}
	if settings.OIDC != nil {
		checked.provider = signin.New(*settings.OIDC)
	}
	return func() { s.settings.Store(checked) }, nil
}
