// Package signin learns who a person is, and what they may do, from an OpenID Connect provider.
// The provider's ID token is the credential, so no session is stored and any replica can check it.
package signin

import (
	"errors"
	"net"
	"net/url"

	"github.com/reprise-mq/reprise/internal/route"
	"github.com/reprise-mq/reprise/internal/wire"
)

// Config is the "oidc" section of the configuration.
type Config struct {
	Issuer       string `yaml:"issuer"`
	ClientID     string `yaml:"client_id"`
	ClientSecret string `yaml:"client_secret"`
	// ConsoleURL is where people reach the console. The provider sends them back to ReturnPath under it.
	ConsoleURL string `yaml:"console_url"`
	// Scopes are asked for besides openid. The default is email and profile.
	Scopes []string `yaml:"scopes"`
	// GroupsClaim is the ID token's list of the person's groups. The default is groups.
	GroupsClaim string           `yaml:"groups_claim"`
	Groups      map[string]Grant `yaml:"groups"`
}

// ReturnPath is the console's page that ends a sign-in.
const ReturnPath = "/signed-in"

// Grant is a role on some routes or, with nil, on all.
type Grant struct {
	Role   wire.Role      `yaml:"role"`
	Routes route.Patterns `yaml:"routes" blank:"refuse"`
}

// Validate refuses a role that is not for people.
func (g Grant) Validate() error {
	if g.Role != wire.RoleMonitor && g.Role != wire.RoleRead && g.Role != wire.RoleOperate {
		return errors.New("role must be monitor, read or operate")
	}
	return g.Routes.Validate()
}

// Validate reports the first setting that cannot work. It makes no connection.
func (c Config) Validate() error {
	switch {
	case !isPrivate(c.Issuer):
		return errors.New("issuer must be the provider's https:// URL")
	case !isPrivate(c.ConsoleURL):
		return errors.New("console_url must be the https:// URL at which people reach the console")
	case c.ClientID == "":
		return errors.New("give the client_id that the provider has for Reprise")
	case len(c.Groups) == 0:
		return errors.New("nobody could sign in: give a group a role, as in groups: {oncall: {role: operate}}")
	}
	return nil
}

// isPrivate reports whether what is sent to a URL stays off the network or is encrypted.
func isPrivate(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return false
	}
	return u.Scheme == "https" || u.Scheme == "http" && (u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback())
}
