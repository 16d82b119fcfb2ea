package api

import (
	"crypto/tls"
	"errors"

	"github.com/reprise-mq/reprise/internal/alerts"
)

// Settings are what can change while a Server runs.
type Settings struct {
	// Tokens are who may call. With none, anyone on this machine may do anything.
	Tokens []Token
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
	keys []key
}

func (s *Server) current() *checkedSettings { return s.settings.Load() }

func (s *Server) hasTokens() bool { return len(s.current().keys) > 0 }

// Prepare checks new settings, and returns the function that puts them in force.
func (s *Server) Prepare(settings Settings) (apply func(), err error) {
	keys, err := newKeys(settings.Tokens)
	if err != nil {
		return nil, err
	}
	switch old := s.current(); {
	case old == nil:
	case len(old.keys) > 0 && len(keys) == 0:
		return nil, errors.New("it has no tokens, which would let anyone in: restart the process if that is meant")
	case (old.Certificate == nil) != (settings.Certificate == nil):
		return nil, errors.New("turning tls on or off takes a restart")
	}
	return func() { s.settings.Store(&checkedSettings{settings, keys}) }, nil
}
